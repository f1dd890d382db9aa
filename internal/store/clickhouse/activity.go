package clickhouse

import (
	"fmt"
	"math"
	"time"

	"github.com/probe/probe/internal/store"
)

func (b *batch) putBusy(f *attempt) {
	if len(f.Busy) == 0 {
		return
	}
	content := new(rows).length(len(f.Busy))
	for name, share := range f.Busy {
		content.text(name).int(int64(math.Float64bits(share)))
	}
	b.putSnapshot(f, busySnapshot, "", f.Measurement.From, f.Measurement.To, content)
}

func (s *session) Activity(scope store.Scope) (map[string]store.Activity, error) {
	activity := map[string]store.Activity{}
	if scope.Service == "" || scope.BuildID == "" {
		return activity, s.err()
	}
	// Here a period that ends exactly at From counts.
	scope = store.Scope{Service: scope.Service, BuildID: scope.BuildID, From: scope.From.Add(-time.Microsecond)}
	b := s.boundsOf(scope)
	latest := s.numbers(fmt.Sprintf("SELECT measurement FROM measurements WHERE %s AND to_time > %d AND to_time >= %d GROUP BY measurement ORDER BY max(to_time) DESC, measurement LIMIT %d",
		serviceCondition(scope), b.from, b.kept, store.RecentMeasurements))
	if len(latest) == 0 {
		return activity, s.err()
	}
	scope.Among = store.NewIDSet(latest...)
	raise := func(name string, share, errorRate float64) {
		old := activity[name]
		activity[name] = store.Activity{Share: max(old.Share, share), ErrorRate: max(old.ErrorRate, errorRate)}
	}

	busy := s.snapshots(store.Scope{Service: scope.Service, BuildID: scope.BuildID, Among: scope.Among}, busySnapshot)
	for _, snap := range busy {
		for range snap.length() {
			raise(snap.text(), snap.float(), 0)
		}
	}
	cumulative := s.snapshots(scope, timingSnapshot)
	for _, snap := range cumulative {
		if t, _ := snap.timing(snap.from, snap.to); snap.inScope && t.Errors > 0 && t.Checked > 0 {
			raise(t.Function, 0, float64(t.Errors)/float64(t.Checked))
		}
	}
	s.checkSnapshots(append(busy, cumulative...))
	sel := s.selectPeriods(scope, timingPeriod)
	if sel.count == 0 {
		return activity, s.err()
	}
	s.each(fmt.Sprintf(`SELECT function_name, sum(errors) / sum(checked)
		FROM (SELECT flush, function_name, errors, checked FROM timings WHERE %s) AS t
		ALL INNER JOIN (SELECT flush, measurement FROM flushes WHERE %s) AS f USING (flush)
		GROUP BY measurement, function_name HAVING sum(errors) > 0 AND sum(checked) > 0`, sel.raw(), sel.flushes()),
		func(r *row) { raise(r.text(), 0, r.float()) })
	return activity, s.err()
}
