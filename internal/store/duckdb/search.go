package duckdb

import (
	"database/sql/driver"
	"encoding/json"
	"maps"
	"slices"

	"github.com/probe/probe/internal/store"
)

// searchChunkBytes is the size of the rows that a search index is cut into, so that a
// row group of them fits in a writer's memory.
const searchChunkBytes = 512

func (tx *Tx) PutSearchIndex(buildID string, content []byte) error {
	key, _ := tx.findBuild(buildID)
	parts := slices.Collect(slices.Chunk(content, searchChunkBytes))
	tx.appendRows("build_search", len(parts), func(i int, buf []driver.Value) []driver.Value { return append(buf, key, parts[i]) })
	return tx.err()
}

func (tx *Tx) SearchIndex(buildID string) ([]byte, error) {
	var parts [][]byte
	tx.each("SELECT content FROM build_search WHERE build_key = (SELECT build_key FROM builds WHERE build_id = ?)", []any{buildID},
		func(r *row) { parts = append(parts, next[[]byte](r)) })
	return slices.Concat(parts...), tx.err()
}

// putBusy replaces a measurement's busiest functions, given with their shares of
// its working time.
func (tx *Tx) putBusy(id int64, shares map[string]float64) {
	if len(shares) == 0 {
		return
	}
	tx.exec("DELETE FROM busy_functions WHERE measurement_id = ?", id)
	names := slices.Sorted(maps.Keys(shares))
	tx.appendRows("busy_functions", len(names), func(i int, buf []driver.Value) []driver.Value {
		return append(buf, id, names[i], shares[names[i]])
	})
}

func (tx *Tx) Activity(scope store.Scope) (map[string]store.Activity, error) {
	activity := map[string]store.Activity{}
	tx.each(`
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
	return activity, tx.err()
}

func (tx *Tx) PutDocuments(buildID string, documents []store.Document) error {
	key, _ := tx.findBuild(buildID)
	tx.exec("DELETE FROM build_documents WHERE build_key = ?", key)
	tx.appendRows("build_documents", len(documents), func(i int, buf []driver.Value) []driver.Value {
		return append(buf, key, documents[i].Function, documents[i].Hash)
	})
	return tx.err()
}

func (tx *Tx) Embedded(model string) (map[int64]bool, error) {
	hashes := map[int64]bool{}
	tx.each("SELECT text_hash FROM embeddings WHERE model = ?", []any{model}, func(r *row) { hashes[r.int()] = true })
	return hashes, tx.err()
}

func (tx *Tx) AddEmbeddings(model string, embeddings []store.Embedding) error {
	stored, err := tx.Embedded(model)
	if err != nil {
		return err
	}
	var fresh []store.Embedding
	for _, e := range embeddings {
		if !stored[e.Hash] {
			fresh, stored[e.Hash] = append(fresh, e), true
		}
	}
	tx.limitMemory(querying) // a row group of vectors is large
	tx.appendRows("embeddings", len(fresh), func(i int, buf []driver.Value) []driver.Value {
		return append(buf, model, fresh[i].Hash, fresh[i].Vector)
	})
	return tx.err()
}

func (tx *Tx) Coverage(buildID, model string) (documents, embedded int, err error) {
	tx.each(`SELECT count(*), count(e.text_hash) FROM build_documents JOIN builds USING (build_key)
		LEFT JOIN (SELECT text_hash FROM embeddings WHERE model = ?) e USING (text_hash) WHERE build_id = ?`,
		[]any{model, buildID}, func(r *row) { documents, embedded = int(r.int()), int(r.int()) })
	return documents, embedded, tx.err()
}

func (tx *Tx) Nearest(buildID, model string, vector []float32, limit int) (nearest []store.Neighbour, err error) {
	text, err := json.Marshal(vector)
	if err != nil {
		return nil, err
	}
	tx.each(`SELECT function_key, similarity FROM build_documents JOIN builds USING (build_key)
		JOIN (SELECT text_hash, list_cosine_similarity(vector, $1::VARCHAR::FLOAT[])::DOUBLE AS similarity
		      FROM embeddings WHERE model = $2) USING (text_hash)
		WHERE build_id = $3 AND similarity > 0 ORDER BY similarity DESC, function_key LIMIT $4`,
		[]any{string(text), model, buildID, limit}, func(r *row) {
			nearest = append(nearest, store.Neighbour{Function: next[int32](r), Similarity: next[float64](r)})
		})
	return nearest, tx.err()
}
