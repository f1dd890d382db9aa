package duckdb

import (
	"database/sql/driver"
	"maps"
	"slices"

	"github.com/probe/probe/internal/store"
)

// searchChunkBytes is the size of the rows that a search index is cut into, so that a
// row group of them fits in a writer's memory.
const searchChunkBytes = 512

func (tx *Tx) PutSearchIndex(buildID string, content []byte) error {
	key, _, err := tx.findBuild(buildID)
	if err != nil {
		return err
	}
	parts := slices.Collect(slices.Chunk(content, searchChunkBytes))
	return tx.appendRows("build_search", len(parts), func(i int, buf []driver.Value) []driver.Value { return append(buf, key, parts[i]) })
}

func (tx *Tx) SearchIndex(buildID string) ([]byte, error) {
	var parts [][]byte
	err := tx.each("SELECT content FROM build_search WHERE build_key = (SELECT build_key FROM builds WHERE build_id = ?)", []any{buildID},
		func(r *row) { parts = append(parts, next[[]byte](r)) })
	return slices.Concat(parts...), err
}

// PutBusy replaces a measurement's busiest functions, given with their shares of
// its working time.
func (tx *Tx) PutBusy(id int64, shares map[string]float64) error {
	if len(shares) == 0 {
		return nil
	}
	if err := tx.exec("DELETE FROM busy_functions WHERE measurement_id = ?", id); err != nil {
		return err
	}
	names := slices.Sorted(maps.Keys(shares))
	return tx.appendRows("busy_functions", len(names), func(i int, buf []driver.Value) []driver.Value {
		return append(buf, id, names[i], shares[names[i]])
	})
}

func (tx *Tx) Activity(scope store.Scope) (map[string]store.Activity, error) {
	activity := map[string]store.Activity{}
	err := tx.each(`
		WITH latest AS (
			SELECT measurement_id FROM measurements JOIN builds USING (build_key)
			WHERE service_name = $1 AND build_id = $2 AND to_time >= $3 ORDER BY to_time DESC LIMIT $4)
		SELECT function_name, share, 0::DOUBLE FROM busy_functions SEMI JOIN latest USING (measurement_id)
		UNION ALL
		SELECT function_name, 0::DOUBLE, sum(errors) / sum(checked) FROM timings SEMI JOIN latest USING (measurement_id)
		WHERE to_time >= $3 GROUP BY measurement_id, function_name HAVING sum(errors) > 0`,
		[]any{scope.Service, scope.BuildID, scope.From, store.RecentMeasurements}, func(r *row) {
			name := r.text()
			old := activity[name]
			activity[name] = store.Activity{Share: max(old.Share, next[float64](r)), ErrorRate: max(old.ErrorRate, next[float64](r))}
		})
	return activity, err
}
