package clickhouse

import (
	"fmt"
	"slices"
	"time"
)

const (
	// sweepEvery is how often single rows are deleted, which rewrites their parts.
	sweepEvery = time.Hour
	// sweepIDs is how many IDs one deletion names. The server parses it again later,
	// with its own limits, and a replicated table takes no subquery.
	sweepIDs = 5000
)

// sweep deletes what nothing reads from the tables that have no partitions. It
// spares what was written since limit, which may be unfinished. The server carries
// the deletions out in the background.
func (s *session) sweep(now, cutoff time.Time, limit int64) error {
	if now.Sub(s.lastSweep).Abs() < sweepEvery {
		return nil
	}
	for _, of := range []struct{ table, key, kept, from string }{
		{"snapshots", "measurement", fmt.Sprintf("max(to_time) >= %d", cutoff.UnixMicro()), "measurements"},
		{"measurements", "measurement", fmt.Sprintf("max(to_time) >= %d", cutoff.UnixMicro()), "measurements"},
		{"builds", "build", "argMax(is_gone, version) = 0", "builds"},
		{"service_builds", "build", "argMax(is_gone, version) = 0", "builds"},
	} {
		dead, err := s.numbers(fmt.Sprintf("SELECT DISTINCT %[1]s FROM %[2]s WHERE %[1]s NOT IN (SELECT %[1]s FROM %[3]s GROUP BY %[1]s HAVING %[4]s OR max(version) >= %[5]d)",
			of.key, of.table, of.from, of.kept, limit))
		if err != nil {
			return err
		}
		if err := s.delete(of.table, of.key, dead, fmt.Sprintf("version < %d", limit)); err != nil {
			return err
		}
	}
	if err := s.sweepStatic(limit); err != nil {
		return err
	}
	s.lastSweep = now
	return nil
}

// sweepStatic deletes the attempts that no build names, and the vectors that only they used.
func (s *session) sweepStatic(limit int64) error {
	const named = `(SELECT arrayJoin(attempts) FROM (
		SELECT argMax([index_attempt, search_attempt, documents_attempt], version) AS attempts FROM builds GROUP BY build))`
	dead, err := s.numbers(fmt.Sprintf("SELECT attempt FROM build_attempts WHERE attempt < %d AND attempt NOT IN %s", limit, named))
	if err != nil || len(dead) == 0 {
		return err
	}
	unused, err := s.numbers(fmt.Sprintf("SELECT DISTINCT text_hash FROM embeddings WHERE text_hash NOT IN (SELECT text_hash FROM build_documents WHERE attempt >= %d OR attempt IN %s)", limit, named))
	if err != nil {
		return err
	}
	if err := s.delete("embeddings", "text_hash", unused, "1"); err != nil {
		return err
	}
	for _, table := range append(slices.Clone(staticTables), "build_attempts") {
		if err := s.delete(table, "attempt", dead, "1"); err != nil {
			return err
		}
	}
	return nil
}

// delete deletes the rows that have one of some IDs in a column and meet a condition.
func (s *session) delete(table, column string, ids []int64, where string) error {
	for some := range slices.Chunk(ids, sweepIDs) {
		if err := s.exec(fmt.Sprintf("ALTER TABLE %s DELETE WHERE %s IN (%s) AND %s", table, column, commaList(some), where)); err != nil {
			return err
		}
	}
	return nil
}
