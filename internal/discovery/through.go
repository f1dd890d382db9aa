package discovery

import (
	"slices"

	"github.com/probe/probe/internal/callgraph"
)

// Spawns is the pairs of a function and the first function of a goroutine that it
// was seen to wait for.
type Spawns map[[2]string]bool

// Through returns p with each wait for another goroutine continued into that one,
// as if the waiting function had called it. The library calls between the two are
// left out. An idle wait stays as it is, such as main's for its workers.
func Through(p *callgraph.Profile, own Own) (*callgraph.Profile, Spawns) {
	if !slices.ContainsFunc(p.Samples, func(s callgraph.Sample) bool { return s.Awaited.State != "" }) {
		return p, nil
	}
	classes, out, spawns := own.classify(p), p.Followed(), Spawns{}
	isOwn := make([]bool, len(out.Frames))
	for i, f := range out.Frames {
		isOwn[i] = own.Frame(f)
	}
	for i, s := range p.Samples {
		if s.Awaited.State == "" {
			continue
		}
		var joined []int32
		lastOwn, crossed, linked := -1, false, false
		for _, id := range out.Stacks[out.Samples[i].Stack] {
			crossed = crossed || out.Frames[id].Function == callgraph.GoFrame
			if isOwn[id] && crossed && lastOwn >= 0 {
				joined, crossed, linked = joined[:lastOwn+1], false, true
				spawns[[2]string{out.Frames[joined[lastOwn]].Function, out.Frames[id].Function}] = true
			}
			if isOwn[id] {
				lastOwn = len(joined)
			}
			if !crossed {
				joined = append(joined, id)
			}
		}
		if linked && classes.Activity(s.Stack, s.State) >= callgraph.Work {
			out.Samples[i].Stack, out.Stacks = int32(len(out.Stacks)), append(out.Stacks, joined)
		} else {
			out.Samples[i] = s
		}
	}
	return out, spawns
}
