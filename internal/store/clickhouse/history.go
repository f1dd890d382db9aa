package clickhouse

import (
	"fmt"
	"time"

	"github.com/probe/probe/internal/store"
)

const (
	// maxPeriods is how many periods are returned as they were stored. More are
	// merged over hosts: by minute for the last fineMinutes or a little more, and by
	// slot before that.
	maxPeriods  = 1000
	fineMinutes = 30
)

// history reads series period by period.
type history struct {
	*session
	sel     *selection
	merged  bool
	builds  map[int64]string
	sources map[int64]store.Origin // by flush, unless merged
}

// periodKey tells the periods of a history apart, and orders those that begin together.
type periodKey struct {
	build int64
	// The flush and the ordinal, or if merged the first minute and 0.
	major, minor int64
}

// openHistory returns nil if no period of the kind is in scope.
func (s *session) openHistory(scope store.Scope, kind uint8) *history {
	sel := s.selectPeriods(scope, kind)
	if sel.count == 0 {
		return nil
	}
	h := &history{session: s, sel: sel, merged: sel.count > maxPeriods, builds: map[int64]string{}, sources: map[int64]store.Origin{}}
	sel.fineFrom = (sel.lastFrom/minuteMicros - fineMinutes) / slotMinutes * slotMinutes
	if !h.merged {
		for i := range sel.minutes {
			sel.minutes[i].whole = false
		}
	}
	concurrently(func() {
		s.each("SELECT DISTINCT build, build_id FROM service_builds WHERE "+sel.owner, func(r *row) {
			key := r.int()
			h.builds[key] = r.text()
		})
	}, func() {
		if h.merged {
			return
		}
		s.each(fmt.Sprintf("SELECT flush, measurement, host, pid FROM flushes WHERE %s AND flush IN (SELECT flush FROM periods WHERE kind = %d AND %s)",
			sel.flushes(), kind, sel.raw()), func(r *row) {
			flush := r.int()
			h.sources[flush] = store.Origin{Measurement: r.int(), Host: r.text(), PID: int(r.int())}
		})
	})
	return h
}

// read calls fn with the rows of a series that meet a condition, in an order. The
// row is left at its first key.
func (h *history) read(of *series, where, order string, fn func(key periodKey, from, to time.Time, r *row)) {
	query := fmt.Sprintf("SELECT build, flush, toInt64(ordinal), %s FROM %s WHERE %s AND %s", of.columns(), of.table, where, h.sel.raw())
	if h.merged {
		query = fmt.Sprintf(`SELECT build, if(%[1]s >= %[2]d, %[1]s, intDiv(%[1]s, %[3]d) * %[3]d) AS first_minute, toInt64(0), %[4]s
			FROM %[5]s WHERE %[6]s GROUP BY build, first_minute, %[7]s`,
			minuteOfRow, h.sel.fineFrom, slotMinutes, of.sums(), h.sel.rowsOf(of), where, of.keyNames())
	}
	if order != "" {
		if h.merged {
			order = "min(" + order + "), " + of.keyNames()
		}
		query += " ORDER BY " + order
	}
	h.each(query, func(r *row) { fn(periodKey{r.int(), r.int(), r.int()}, r.time(), r.time(), r) })
}

func (h *history) origin(key periodKey, spanned time.Duration) store.Origin {
	origin := store.Origin{Spanned: spanned}
	if !h.merged {
		origin = h.sources[key.major]
	}
	origin.BuildID = h.builds[key.build]
	return origin
}
