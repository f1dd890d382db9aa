package clickhouse

import (
	"fmt"
	"math"
	"slices"

	"github.com/probe/probe/internal/store"
)

const (
	minuteMicros = 60_000_000
	slotMinutes  = 10 // a slot is the coarser step of the roll-up
	// minuteOfRow numbers the minute in which a period began.
	minuteOfRow = "intDiv(from_time, 60000000)"
)

// watermarks says how far retention and the roll-up have come.
type watermarks struct {
	dataBefore, linksBefore int64 // data and links that ended before these are not read
	rolledBefore            int64 // the flushes with lower IDs are rolled up
}

func (s *session) readWatermarks() *watermarks {
	if s.watermarks != nil {
		return s.watermarks
	}
	h := &watermarks{dataBefore: -math.MaxInt64, linksBefore: -math.MaxInt64}
	concurrently(func() {
		s.each("SELECT data_before, links_before FROM cutoffs ORDER BY version DESC LIMIT 1",
			func(r *row) { h.dataBefore, h.linksBefore = r.int(), r.int() })
	}, func() {
		s.each("SELECT batch FROM rollups ORDER BY batch DESC LIMIT 1", func(r *row) { h.rolledBefore = r.int() + batchIDs })
	})
	s.watermarks = h
	return h
}

// bounds are the times of a scope, and the cutoff of retention.
type bounds struct{ from, to, kept int64 }

func (s *session) boundsOf(scope store.Scope) bounds {
	b := bounds{from: -math.MaxInt64, to: math.MaxInt64, kept: s.readWatermarks().dataBefore}
	if !scope.From.IsZero() {
		b.from = scope.From.UnixMicro()
	}
	if !scope.To.IsZero() {
		b.to = scope.To.UnixMicro()
	}
	return b
}

// admit reports whether a period, which may have zero length, is in scope.
func (b bounds) admit(from, to int64) bool {
	return (to > b.from || from >= b.from) && from < b.to && to >= b.kept
}

// where is admit in SQL.
func (b bounds) where() string {
	return fmt.Sprintf("(to_time > %[1]d OR from_time >= %[1]d) AND from_time < %d AND to_time >= %d", b.from, b.to, b.kept)
}

// overlapping returns a condition that holds for every row whose times enclose a period that is admitted.
func (b bounds) overlapping() string {
	return fmt.Sprintf("to_time >= %d AND from_time < %d", max(b.from, b.kept), b.to)
}

// minute describes the rolled-up periods that began in one minute.
type minute struct {
	number                int64
	whole                 bool // all of them are in scope
	count, lastFrom       int64
	firstFlush, lastFlush int64
}

// selection says which rows of a series make up a scope: rolled ones for the
// minutes that lie wholly in it, and raw ones for the other minutes and for flushes
// that are not yet rolled up.
type selection struct {
	bounds
	owner        string // the condition on service and build
	source       string // terms on host and measurement, which rolled rows cannot answer
	rolledBefore int64
	minutes      []minute // ascending; with those out of scope that share a slot with one in it

	count    int64 // of periods in scope
	lastFrom int64
	// lastFlush keeps a flush that is committed between two queries out of both.
	lastFlush int64
	// Rolled rows by slot are used before this minute, and those by minute from it on.
	fineFrom int64
}

// selectPeriods finds the periods of a kind in a scope that names its service.
func (s *session) selectPeriods(scope store.Scope, kind uint8) *selection {
	b := s.boundsOf(scope)
	sel := &selection{
		bounds: b, owner: serviceCondition(scope), source: sourceTerms(scope), rolledBefore: s.watermarks.rolledBefore,
		lastFrom: math.MinInt64, lastFlush: math.MaxInt64, fineFrom: math.MaxInt64,
	}
	rolled := fmt.Sprintf("%s AND %s AND kind = %d", sel.owner, sel.committedRuns(), kind)
	s.each(fmt.Sprintf(`SELECT step, min(from_time), max(last_from), min(first_to), max(to_time), sum(period_count), min(first_flush), max(last_flush)
		FROM rolled_periods WHERE minutes = 1 AND %[1]s
		AND intDiv(step, %[2]d) IN (SELECT step FROM rolled_periods WHERE minutes = %[2]d AND %[1]s AND %[3]s) GROUP BY step ORDER BY step`,
		rolled, slotMinutes, b.overlapping()), func(r *row) {
		number, firstFrom, lastFrom, firstTo, lastTo := r.int(), r.int(), r.int(), r.int(), r.int()
		m := minute{number: number, lastFrom: lastFrom, count: r.int(), firstFlush: r.int(), lastFlush: r.int()}
		if lastTo < max(b.from, b.kept) || firstFrom >= b.to {
			m.count = 0
		} else if sel.source == "" && b.admit(firstFrom, firstTo) && lastFrom < b.to {
			m.whole = true
			sel.count, sel.lastFrom = sel.count+m.count, lastFrom
		}
		sel.minutes = append(sel.minutes, m)
	})
	lastFlush := sel.rolledBefore
	s.each(fmt.Sprintf("SELECT toInt64(count()), max(from_time), max(flush) FROM periods WHERE kind = %d AND %s GROUP BY kind", kind, sel.raw()), func(r *row) {
		sel.count, sel.lastFrom, lastFlush = sel.count+r.int(), max(sel.lastFrom, r.int()), max(lastFlush, r.int())
	})
	sel.lastFlush = lastFlush
	return sel
}

func serviceCondition(scope store.Scope) string {
	where := "1"
	if scope.Service != "" {
		where = fmt.Sprintf("service = %d", keyOf(scope.Service))
	}
	if scope.BuildID != "" {
		where += fmt.Sprintf(" AND build = %d", keyOf(scope.BuildID))
	}
	return where
}

// sourceTerms returns further terms for a condition, or none.
func sourceTerms(scope store.Scope) (terms string) {
	if scope.Host != "" {
		terms += " AND host = " + quote(scope.Host)
	}
	if scope.Measurement != 0 {
		terms += fmt.Sprintf(" AND measurement = %d", scope.Measurement)
	}
	if ids := scope.Among.String(); ids != "" {
		terms += " AND measurement IN (" + ids + ")"
	}
	return terms
}

// forEachStretch calls fn with each longest stretch of consecutive elements that pass a test.
func forEachStretch(minutes []minute, test func(minute) bool, fn func([]minute)) {
	for start, i := 0, 0; i <= len(minutes); i++ {
		if i == len(minutes) || !test(minutes[i]) {
			if start < i {
				fn(minutes[start:i])
			}
			start = i + 1
		}
	}
}

// forEachRawStretch calls fn with the flushes and the minutes of each stretch that is
// rolled up but must be read raw.
func (sel *selection) forEachRawStretch(fn func(firstFlush, lastFlush, firstMinute, lastMinute int64)) {
	forEachStretch(sel.minutes, func(m minute) bool { return m.count > 0 && !m.whole }, func(some []minute) {
		first, last := some[0].firstFlush, some[0].lastFlush
		for _, m := range some {
			first, last = min(first, m.firstFlush), max(last, m.lastFlush)
		}
		fn(first, last, some[0].number, some[len(some)-1].number)
	})
}

// raw returns the condition on the raw rows of a series.
func (sel *selection) raw() string {
	ranges := []string{fmt.Sprintf("flush >= %d", sel.rolledBefore)}
	sel.forEachRawStretch(func(firstFlush, lastFlush, firstMinute, lastMinute int64) {
		ranges = append(ranges, fmt.Sprintf("flush BETWEEN %d AND %d AND %s BETWEEN %d AND %d", firstFlush, lastFlush, minuteOfRow, firstMinute, lastMinute))
	})
	return fmt.Sprintf("%s AND %s AND flush <= %d AND %s AND %s", sel.owner, anyOf(ranges), sel.lastFlush, sel.where(), committedFlushes(sel.flushes()))
}

// flushes returns a condition on the table flushes that holds for those that raw
// reads, and for their duplicates.
func (sel *selection) flushes() string {
	ranges := []string{fmt.Sprintf("flush >= %d", sel.rolledBefore-duplicateSpan)}
	sel.forEachRawStretch(func(firstFlush, lastFlush, _, _ int64) {
		ranges = append(ranges, fmt.Sprintf("flush BETWEEN %d AND %d", firstFlush-duplicateSpan, lastFlush))
	})
	return sel.owner + sel.source + " AND " + anyOf(ranges) + " AND " + sel.overlapping()
}

// committedFlushes is the condition that a row belongs to the first committed
// attempt at its flush, among the rows of flushes that meet a condition.
func committedFlushes(where string) string {
	return "flush IN (SELECT min(flush) FROM flushes WHERE " + where + " GROUP BY measurement, sequence)"
}

func (sel *selection) committedRuns() string {
	return fmt.Sprintf("run IN (SELECT min(run) FROM rollups WHERE batch < %d GROUP BY batch)", sel.rolledBefore)
}

// rolled returns the condition on the rolled rows of a series.
func (sel *selection) rolled() string {
	broken := map[int64]bool{} // slots that must be read by minute
	for _, m := range sel.minutes {
		if !m.whole || m.number >= sel.fineFrom {
			broken[m.number/slotMinutes] = true
		}
	}
	var steps []string
	for _, size := range []int64{1, slotMinutes} {
		forEachStretch(sel.minutes, func(m minute) bool { return m.whole && broken[m.number/slotMinutes] == (size == 1) }, func(some []minute) {
			steps = append(steps, fmt.Sprintf("minutes = %d AND step BETWEEN %d AND %d", size, some[0].number/size, some[len(some)-1].number/size))
		})
	}
	// A stretch may pass over slots that are out of scope, after one with a long period.
	return sel.owner + " AND " + anyOf(steps) + " AND " + sel.overlapping() + " AND " + sel.committedRuns()
}

// rowsOf returns a subquery with the build and the columns of a series.
func (sel *selection) rowsOf(of *series) string {
	query := "SELECT build, " + of.columns() + " FROM " + of.table + " WHERE " + sel.raw()
	if slices.ContainsFunc(sel.minutes, func(m minute) bool { return m.whole }) {
		query += " UNION ALL SELECT build, " + of.columns() + " FROM " + of.rolled() + " WHERE " + sel.rolled()
	}
	return "(" + query + ")"
}
