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

// setEarlier says of each box whether it came before its baseline.
func (b *box) setEarlier(earlier bool) {
	b.earlier = earlier
	for _, child := range b.children {
		child.setEarlier(earlier)
	}
}

// times returns a box's earlier and later time.
func (b *box) times() (old, now int64) {
	if b.earlier {
		return b.nanos, b.before
	}
	return b.before, b.nanos
}

// changeClass colours a box by the part of its time that is new, or that has gone.
// A change within twice the counting noise of its samples gets no colour.
func changeClass(b *box) string {
	// The difference of two counts of n has a relative variance of 2/n.
	const leastChange, twiceNoiseSquared, shadesPerWhole = 0.03, 2 * 2 * 2, 5
	old, now := b.times()
	change := float64(now-old) / float64(max(old, now))
	class := "more"
	if change < 0 {
		class, change = "less", -change
	}
	if change < leastChange || change*change*float64(b.count) < twiceNoiseSquared {
		return "same"
	}
	return class + strconv.Itoa(min(int(change*shadesPerWhole), shades-1))
}

func formatChange(b *box) string {
	old, now := b.times()
	switch {
	case old == 0:
		return "not sampled before"
	case now == 0:
		return "no longer sampled"
	case now >= old:
		return formatShare(now-old, now) + " of it is new"
	}
	return formatShare(old-now, old) + " less than before"
}
