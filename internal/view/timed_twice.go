package view

import (
	"cmp"
	"slices"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
)

// countedOnce takes out of each period the calls that another measurement also timed,
// in the same process and function. The periods are given oldest first.
//
// Of two that overlap, the one with callees stays whole, or else the shorter. The other
// gives up as many calls as that one counted in their common time. This is exact if
// one measurement spans the other. The view function_metrics subtracts in the same way.
func countedOnce(periods []store.TimingPeriod) []store.TimingPeriod {
	length := func(i int) time.Duration { return periods[i].To.Sub(periods[i].From) }
	detail := func(i int) int { return min(len(periods[i].Time), 1) }
	type subject struct {
		host, function string
		pid            int
	}
	open, yieldsTo := map[subject][]int{}, map[int][]int{}
	for i := range periods {
		p := &periods[i]
		s := subject{p.Host, p.Function, p.PID}
		open[s] = slices.DeleteFunc(open[s], func(j int) bool { return !periods[j].To.After(p.From) })
		for _, j := range open[s] {
			switch {
			case periods[j].Measurement == p.Measurement || length(i) <= 0:
			case cmp.Or(cmp.Compare(detail(j), detail(i)), cmp.Compare(length(i), length(j))) >= 0:
				yieldsTo[i] = append(yieldsTo[i], j)
			default:
				yieldsTo[j] = append(yieldsTo[j], i)
			}
		}
		open[s] = append(open[s], i)
	}
	if len(yieldsTo) == 0 {
		return periods
	}

	var left []store.TimingPeriod
	for i, p := range periods {
		var common time.Duration
		var calls float64
		reached := p.From
		for _, j := range yieldsTo[i] { // which are oldest first too
			other := &periods[j]
			if part := callgraph.Earlier(p.To, other.To).Sub(callgraph.Later(reached, other.From)); part > 0 {
				common, calls = common+part, calls+float64(other.Calls)*float64(part)/float64(length(j))
				reached = other.To
			}
		}
		if common > 0 {
			if common >= length(i) {
				continue
			}
			p.Timing = p.Scaled(max(1-calls/float64(max(p.Calls, 1)), 0))
			p.Measured = max(p.Measured-common, 0)
		}
		left = append(left, p)
	}
	return left
}
