package clickhouse

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/probe/probe/internal/store"
)

// Retain hides at once what ended more than keep before now, frees its space
// later, and rolls up recent flushes. Other writers wait only for the first step.
func (s *session) Retain(now time.Time, keep time.Duration) error {
	if keep <= 0 {
		return s.fail(fmt.Errorf("a retention of %v would delete everything; give a positive one", keep))
	}
	cutoff, linksCutoff := now.Add(-keep), now.Add(-min(keep, store.KeepLinks))
	hiding := s.fork()
	hiding.insert((&rows{table: "cutoffs"}).byte(0).int(s.ids.next()).time(cutoff, linksCutoff))
	hiding.expireBuilds(cutoff)
	err := hiding.err()
	if errors.Is(err, ErrUnavailable) {
		return err
	}
	limit := s.closeBatches(now)

	s.unlock()
	if err := s.retaining.Acquire(s.ctx, 1); err != nil {
		return err
	}
	// No failure stops the next step: with a full disk, only dropDays can work.
	err = cmp.Or(err, s.dropDays(cutoff, linksCutoff), s.fork().rollUp(limit), s.fork().sweep(now, cutoff, limit))
	s.watermarks = nil
	s.retaining.Release(1)
	return cmp.Or(err, s.lock())
}

// expireBuilds forgets that a service had a build, if it was last seen with it
// before cutoff and no measurement of it is left. A build is deleted once no service
// has it, and a service's owner once the service has no build.
func (s *session) expireBuilds(cutoff time.Time) {
	uses := s.serviceBuilds("1")
	measured := map[serviceBuildKey]bool{}
	s.each(fmt.Sprintf("SELECT DISTINCT service, build FROM measurements WHERE to_time >= %d", cutoff.UnixMicro()),
		func(r *row) { measured[serviceBuildKey{r.int(), r.int()}] = true })
	var stale []serviceBuild
	services, builds := map[int64]bool{}, map[int64]bool{} // that stay
	for key := range measured {
		builds[key.build] = true
	}
	for _, u := range uses {
		if u.last.Before(cutoff) && !measured[u.serviceBuildKey] {
			stale = append(stale, u)
		} else {
			services[u.service], builds[u.build] = true, true
		}
	}
	serviceRows, buildRows, ownerRows := &rows{table: "service_builds"}, &rows{table: "builds"}, &rows{table: "service_owners"}
	for _, u := range stale {
		u.version = s.ids.next()
		serviceRows.serviceBuild(&u, true)
		if !builds[u.build] {
			gone := new(build)
			gone.ID = u.buildID
			buildRows.build(gone, u.version, true)
		}
		if !services[u.service] {
			ownerRows.int(u.service, u.version, -1)
		}
	}
	// The rows of service_builds are written last, so that the next call finds what a failure leaves.
	s.insert(buildRows, ownerRows)
	s.insert(serviceRows)
}

// dropDays drops the partitions that hold only what is hidden. Rows are partitioned
// by the time of storing, which is after the end of a period unless an agent's clock is ahead.
func (s *session) dropDays(cutoff, linksCutoff time.Time) error {
	const ahead = time.Hour
	dayOf := func(t time.Time) int64 { return min(idAt(t.Add(-ahead)), s.ids.next()) / idDay }
	day := dayOf(cutoff)
	// A batch that began in one week may end in the next.
	week := (day - 1) / 7
	// Commits are dropped before the rows that they commit.
	if err := cmp.Or(s.dropBefore("flushes", "flush", idDay, day), s.dropBefore("rollups", "batch", idDay, day)); err != nil {
		return err
	}
	var err error
	for _, of := range allSeries {
		err = cmp.Or(err, s.dropBefore(of.table, "flush", idDay, day), s.dropBefore(of.rolled(), "batch", idDay, day))
	}
	return cmp.Or(err, s.dropBefore("links", "flush", idDay, dayOf(linksCutoff)),
		s.dropBefore("stacks", "week", 1, week), s.dropBefore("frames", "week", 1, week))
}

// dropBefore drops a table's partitions before the first that is kept. A partition is a
// column divided by a size. They are found by a row of each, because system.parts would
// need a grant of its own.
func (s *session) dropBefore(table, column string, size, firstKept int64) error {
	s = s.fork()
	dropped := []int64{firstKept}
	for {
		// A replica may still show one that has been dropped.
		found := s.numbers(fmt.Sprintf("SELECT intDiv(%[2]s, %[3]d) AS number FROM %[1]s WHERE %[2]s < %[4]d AND number NOT IN (%[5]s) LIMIT 1",
			table, column, size, firstKept*size, store.CommaList(slices.Values(dropped))))
		if len(found) == 0 {
			return s.err()
		}
		s.exec(fmt.Sprintf("ALTER TABLE %s DROP PARTITION %d", table, found[0]))
		dropped = append(dropped, found[0])
	}
}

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
		return s.err()
	}
	for _, of := range []struct{ table, key, kept, from string }{
		{"snapshots", "measurement", fmt.Sprintf("max(to_time) >= %d", cutoff.UnixMicro()), "measurements"},
		{"measurements", "measurement", fmt.Sprintf("max(to_time) >= %d", cutoff.UnixMicro()), "measurements"},
		{"builds", "build", "argMax(is_gone, version) = 0", "builds"},
		{"service_builds", "build", "argMax(is_gone, version) = 0", "builds"},
	} {
		dead := s.numbers(fmt.Sprintf("SELECT DISTINCT %[1]s FROM %[2]s WHERE %[1]s NOT IN (SELECT %[1]s FROM %[3]s GROUP BY %[1]s HAVING %[4]s OR max(version) >= %[5]d)",
			of.key, of.table, of.from, of.kept, limit))
		s.delete(of.table, of.key, dead, fmt.Sprintf("version < %d", limit))
	}
	s.sweepStatic(limit)
	if s.err() == nil {
		s.lastSweep = now
	}
	return s.err()
}

// sweepStatic deletes the attempts that no build names, and the vectors that only they used.
func (s *session) sweepStatic(limit int64) {
	const named = `(SELECT arrayJoin(attempts) FROM (
		SELECT argMax([index_attempt, search_attempt, documents_attempt], version) AS attempts FROM builds GROUP BY build))`
	dead := s.numbers(fmt.Sprintf("SELECT attempt FROM build_attempts WHERE attempt < %d AND attempt NOT IN %s", limit, named))
	if len(dead) == 0 {
		return
	}
	unused := s.numbers(fmt.Sprintf("SELECT DISTINCT text_hash FROM embeddings WHERE text_hash NOT IN (SELECT text_hash FROM build_documents WHERE attempt >= %d OR attempt IN %s)", limit, named))
	s.delete("embeddings", "text_hash", unused, "1")
	for _, table := range append(slices.Clone(staticTables), "build_attempts") {
		s.delete(table, "attempt", dead, "1")
	}
}

// delete deletes the rows that have one of some IDs in a column and meet a condition.
func (s *session) delete(table, column string, ids []int64, where string) {
	for some := range slices.Chunk(ids, sweepIDs) {
		s.exec(fmt.Sprintf("ALTER TABLE %s DELETE WHERE %s IN (%s) AND %s", table, column, store.CommaList(slices.Values(some)), where))
	}
}
