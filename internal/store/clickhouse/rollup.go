package clickhouse

import (
	"fmt"
	"time"
)

const (
	// batchIDs is the span of flush IDs that are rolled up together. Batches have
	// fixed bounds, so two runs over one give the same rows, and readers take the
	// first run that was committed.
	batchIDs = 300 * idSecond
	// statementRows is about how many raw rows one statement sums, unless they are
	// all of one service.
	statementRows = 2_000_000
)

// closeBatches returns the ID before which all batches are complete. The caller
// holds the writer's lock, so no attempt of this process is under way.
func (s *session) closeBatches(now time.Time) int64 {
	limit := min(idAt(now.Add(-settleTime))/batchIDs, s.ids.next()/batchIDs+1) * batchIDs
	s.ids.advancePast(limit)
	return limit
}

// rollUp sums the batches before limit that are not yet rolled up, the oldest first.
func (s *session) rollUp(limit int64) error {
	batches := s.numbers(fmt.Sprintf("SELECT DISTINCT intDiv(flush, %[1]d) * %[1]d AS first_id FROM flushes WHERE flush >= %d AND flush < %d ORDER BY first_id",
		batchIDs, s.readWatermarks().rolledBefore, limit))
	for _, batch := range batches {
		s.rollBatch(batch)
	}
	return s.err()
}

func (s *session) rollBatch(batch int64) {
	var groups [][]int64
	var size int64
	s.each(fmt.Sprintf("SELECT service, sum(row_count) FROM flushes WHERE flush >= %d AND flush < %d GROUP BY service ORDER BY service", batch, batch+batchIDs), func(r *row) {
		service, n := r.int(), r.int()
		size += n
		if groups == nil || size > statementRows {
			groups, size = append(groups, nil), n
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], service)
	})
	run := s.ids.next()
	for _, group := range groups {
		services := fmt.Sprintf("service BETWEEN %d AND %d AND ", group[0], group[len(group)-1])
		before := fmt.Sprintf("flush < %d AND flush >= ", batch+batchIDs)
		raw := fmt.Sprint(services, before, batch, " AND ", committedFlushes(fmt.Sprint(services, before, batch-duplicateSpan)))
		byMinute := fmt.Sprintf("%s minutes = 1 AND batch = %d AND run = %d", services, batch, run)
		for _, of := range allSeries {
			sum := func(minutes int, table, where string) {
				s.exec(fmt.Sprintf(`%s SELECT service, build, toInt64(%d) AS its_batch, toInt64(%d) AS its_run, toUInt8(%d) AS its_minutes,
					intDiv(from_time, %d) AS its_step, %s FROM %s WHERE %s GROUP BY service, build, its_step, %s`,
					insertInto(of.rolled()), batch, run, minutes, minutes*minuteMicros, of.sums(), table, where, of.keyNames()))
			}
			sum(1, of.table, raw)
			sum(slotMinutes, of.rolled(), byMinute)
		}
	}
	s.insert((&rows{table: "rollups"}).int(batch, run))
}
