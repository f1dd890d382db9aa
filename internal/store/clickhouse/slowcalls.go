package clickhouse

import (
	"cmp"
	"slices"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
)

func (b *batch) putSlowCalls(f *attempt) {
	if len(f.SlowCalls) == 0 {
		return
	}
	content, last := new(rows).length(len(f.SlowCalls)), f.Measurement.To
	for _, c := range f.SlowCalls {
		content.text(c.Function).time(c.Start).int(int64(c.Duration), int64(c.Goroutine)).text(c.ErrorType).length(len(c.Callers))
		for _, site := range c.Callers {
			content.text(site.Function, site.File).int(int64(site.Line))
		}
		content.length(len(c.Callees))
		for _, callee := range c.Callees {
			content.text(callee.Function).bool(callee.Inlined).int(callee.Calls, int64(callee.Duration))
		}
		last = callgraph.Later(last, c.Start)
	}
	b.putSnapshot(f, slowCallsSnapshot, "", f.Measurement.From, last, content)
}

func (r *row) slowCall() store.SlowCall {
	return store.SlowCall{
		Function: r.text(), Start: r.time(), Duration: r.duration(), Goroutine: uint64(r.int()), ErrorType: r.text(),
		Callers: array(r, func() store.CallSite { return store.CallSite{Function: r.text(), File: r.text(), Line: int(r.int())} }),
		Callees: array(r, func() store.CalleeTime {
			return store.CalleeTime{Function: r.text(), Inlined: r.bool(), Calls: r.int(), Duration: r.duration()}
		}),
	}
}

func (s *session) SlowCalls(scope store.Scope, function string, limit int) (calls []store.SlowCall, err error) {
	scope, found := s.narrow(scope)
	if !found {
		return nil, s.err()
	}
	b := s.boundsOf(scope)
	snapshots := s.snapshots(scope, slowCallsSnapshot)
	stored := store.Storable(function)
	for _, snap := range snapshots {
		for _, c := range array(&snap.row, snap.slowCall) {
			if start := c.Start.UnixMicro(); c.Function == stored && b.admit(start, start) {
				c.Function = function
				calls = append(calls, c)
			}
		}
	}
	slices.SortStableFunc(calls, func(a, b store.SlowCall) int {
		return cmp.Or(cmp.Compare(b.Duration, a.Duration), a.Start.Compare(b.Start))
	})
	s.checkSnapshots(snapshots)
	return calls[:min(len(calls), max(limit, 0))], s.err()
}
