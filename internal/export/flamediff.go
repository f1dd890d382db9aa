package export

import (
	"strconv"

	"github.com/probe/probe/internal/callgraph"
)

// compare gives each box the time that its path has in a baseline.
func (b *box) compare(baseline *callgraph.Profile, kind callgraph.Kind) {
	names := make([]string, len(baseline.Frames))
	for i := range baseline.Frames {
		names[i] = functionName(&baseline.Frames[i])
	}
	type step struct {
		parent *box
		name   string
	}
	below := map[step]*box{}
	var index func(*box)
	index = func(parent *box) {
		for _, child := range parent.children {
			below[step{parent, child.name}] = child
			index(child)
		}
	}
	index(b)
	for i := range baseline.Samples {
		s := &baseline.Samples[i]
		if s.Kind != kind {
			continue
		}
		at, stack := b, baseline.Stacks[s.Stack]
		for depth := 0; at != nil; depth++ {
			at.before += s.Nanos.Total()
			switch {
			case depth < len(stack):
				at = below[step{at, names[stack[depth]]}]
			case depth == len(stack):
				at = below[step{at, waitReason(s)}]
			default:
				at = nil
			}
		}
	}
}

// changeClass colours a box by the part of its time that is new, or that has gone.
// A change within twice the counting noise of its samples gets no colour.
func changeClass(b *box) string {
	change := float64(b.nanos-b.before) / float64(max(b.nanos, b.before))
	class := "more"
	if change < 0 {
		class, change = "less", -change
	}
	if change < 0.03 || change*change*float64(b.count) < 8 {
		return "same"
	}
	return class + strconv.Itoa(min(int(change*5), shades-1))
}

func formatChange(b *box) string {
	switch {
	case b.before == 0:
		return "not sampled before"
	case b.nanos >= b.before:
		return formatShare(b.nanos-b.before, b.nanos) + " of it is new"
	}
	return formatShare(b.before-b.nanos, b.before) + " less than before"
}
