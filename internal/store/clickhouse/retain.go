package clickhouse

import (
	"cmp"
	"errors"
	"fmt"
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
	err := s.insert((&rows{table: "cutoffs"}).byte(0).int(s.ids.next()).time(cutoff, linksCutoff))
	if err == nil {
		err = s.expireBuilds(cutoff)
	}
	if errors.Is(err, ErrUnavailable) {
		return err
	}
	limit := s.closeBatches(now)

	s.unlock()
	if err := s.retaining.Acquire(s.ctx, 1); err != nil {
		return err
	}
	// No failure stops the next step: with a full disk, only dropDays can work.
	s.watermarks = nil
	err = cmp.Or(err, s.dropDays(cutoff, linksCutoff), s.rollUp(limit), s.sweep(now, cutoff, limit))
	s.watermarks = nil
	s.retaining.Release(1)
	return cmp.Or(err, s.lock())
}

// expireBuilds forgets that a service had a build, if it was last seen with it
// before cutoff and no measurement of it is left. A build is deleted once no service
// has it, and a service's owner once the service has no build.
func (s *session) expireBuilds(cutoff time.Time) error {
	uses, err := s.serviceBuilds("1")
	if err != nil {
		return err
	}
	measured := map[serviceBuildKey]bool{}
	err = s.each(fmt.Sprintf("SELECT DISTINCT service, build FROM measurements WHERE to_time >= %d", cutoff.UnixMicro()),
		func(r *row) { measured[serviceBuildKey{r.int(), r.int()}] = true })
	if err != nil {
		return err
	}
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
	if err := s.insert(buildRows, ownerRows); err != nil {
		return err
	}
	return s.insert(serviceRows)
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
	dropped := []int64{firstKept}
	for {
		// A replica may still show one that has been dropped.
		found, err := s.numbers(fmt.Sprintf("SELECT intDiv(%[2]s, %[3]d) AS number FROM %[1]s WHERE %[2]s < %[4]d AND number NOT IN (%[5]s) LIMIT 1",
			table, column, size, firstKept*size, commaList(dropped)))
		if err != nil || len(found) == 0 {
			return err
		}
		if err := s.exec(fmt.Sprintf("ALTER TABLE %s DROP PARTITION %d", table, found[0])); err != nil {
			return err
		}
		dropped = append(dropped, found[0])
	}
}
