package duckdb

import (
	"fmt"
	"slices"
	"time"

	"github.com/probe/probe/internal/store"
)

// The sizes of Retain's steps, which keep each within a writer's memory.
const (
	deleteRows = 500_000 // samples deleted in one commit
	sweepIDs   = 100_000 // distinct IDs that one statement holds
)

func (tx *Tx) Retain(now time.Time, keep time.Duration) error {
	if keep <= 0 {
		return tx.fail(fmt.Errorf("a retention of %v would delete everything; give a positive one", keep))
	}
	// This much work fragments the memory of an instance, and only closing it undoes that.
	tx.usesLeft = 0
	cutoff := now.Add(-keep)
	tx.expireSamples(cutoff)
	tx.expireMeasurements(cutoff)
	tx.expireBuilds(cutoff)
	tx.exec("DELETE FROM links WHERE end_time < ?", now.Add(-store.KeepLinks))
	tx.rollUp(now)
	if tx.staleStacks { // then some stacks and frames may have no use any longer
		tx.sweep("stacks", "stack_id",
			"SELECT stack_id FROM samples UNION ALL SELECT awaited_id FROM samples WHERE awaited_id <> 0 UNION ALL SELECT stack_id FROM waits")
		tx.sweep("frames", "frame_key", "SELECT unnest(frame_keys) FROM stacks")
	}
	return tx.err()
}

// commitStep stores the writes so far, and frees the memory that they hold.
func (tx *Tx) commitStep() {
	tx.exec("COMMIT; CHECKPOINT; " + releaseMemory + "; BEGIN")
	if tx.err() == nil {
		tx.check(createLog(tx.path)) // the checkpoint has removed it
	}
}

func (tx *Tx) expireSamples(cutoff time.Time) {
	var batches [][]int64
	var rows int64
	tx.each("SELECT flush_id, sample_rows FROM flushes WHERE to_time < ? ORDER BY flush_id", []any{cutoff}, func(r *row) {
		if batches == nil || rows >= deleteRows {
			batches, rows = append(batches, nil), 0
		}
		batches[len(batches)-1] = append(batches[len(batches)-1], r.int())
		rows += r.int()
	})
	for _, batch := range batches {
		tx.deleteFrom([]string{"samples", "waits", "flushes"}, "flush_id IN "+unnested("?"), store.CommaList(slices.Values(batch)))
		tx.commitStep()
		tx.staleStacks = true
	}
}

// sweep deletes the rows of a table whose key the query used does not
// return. It takes a part of the keys at a time.
func (tx *Tx) sweep(table, key, used string) {
	parts := tx.number("SELECT count(*) FROM "+table)/sweepIDs + 1
	for part := range parts {
		tx.exec(fmt.Sprintf("DELETE FROM %s WHERE %s AND %s NOT IN (SELECT DISTINCT id FROM (%s) AS used(id) WHERE %s)",
			table, inPartition(key, part, parts), key, used, inPartition("id", part, parts)))
	}
	tx.commitStep()
}

// inPartition is the condition that a key falls into one of some equal parts.
func inPartition(hash string, part, parts int64) string {
	return fmt.Sprintf("abs(%s %% %d) = %d", hash, parts, part)
}

func (tx *Tx) deleteFrom(tables []string, where string, args ...any) {
	for _, table := range tables {
		tx.exec("DELETE FROM "+table+" WHERE "+where, args...)
	}
}

func (tx *Tx) expireMeasurements(cutoff time.Time) {
	tx.deleteTimings("to_time < ?", cutoff)
	tx.deleteTraffic("to_time < ?", cutoff)
	tx.exec("DELETE FROM links WHERE end_time < ?", cutoff)
	tx.exec("DELETE FROM slow_calls WHERE start_time < ?", cutoff)
	tx.deleteFrom([]string{"busy_functions", "slow_calls", "measurements"}, `measurement_id IN (
		SELECT measurement_id FROM measurements WHERE to_time < ?
		EXCEPT SELECT measurement_id FROM flushes
		EXCEPT SELECT measurement_id FROM timings
		EXCEPT SELECT measurement_id FROM links
		EXCEPT SELECT measurement_id FROM traffic)`, cutoff)
}

func (tx *Tx) deleteTraffic(where string, args ...any) {
	tx.deleteFrom([]string{"endpoint_traffic", "traffic"}, "traffic_id IN (SELECT traffic_id FROM traffic WHERE "+where+")", args...)
}

// expireBuilds forgets that a service had a build, if it was last seen with it
// before cutoff and no measurement of it is left. A build is deleted once no service
// has it, and a service once it has no build.
func (tx *Tx) expireBuilds(cutoff time.Time) {
	const stale = `service_builds s WHERE last_seen < ? AND NOT EXISTS (
		FROM measurements m WHERE m.service_name = s.service_name AND m.build_key = s.build_key)`
	keys := tx.numbers("SELECT DISTINCT build_key::BIGINT FROM "+stale, cutoff)
	if keys == nil {
		return
	}
	for _, key := range keys {
		tx.exec("DELETE FROM "+stale+" AND build_key = ?", cutoff, key)
		tx.exec("DELETE FROM service_owners WHERE service_name NOT IN (SELECT service_name FROM service_builds)")
		users := tx.number(`SELECT count(*) FROM (SELECT build_key FROM service_builds UNION ALL SELECT build_key FROM measurements)
			WHERE build_key = ?`, key)
		if users == 0 {
			tx.deleteFrom(append([]string{"builds", "stacks", "frames"}, indexTables...), "build_key = ?", key)
		}
		tx.commitStep()
	}
	tx.sweepVectors()
}

func (tx *Tx) sweepVectors() {
	if tx.number("SELECT count(*) FROM embeddings") == 0 {
		return
	}
	// The checkpoint merges row groups of vectors, which are large.
	tx.limitMemory(exporting)
	tx.sweep("embeddings", "text_hash", "SELECT text_hash FROM build_documents")
	tx.limitMemory(writing)
}
