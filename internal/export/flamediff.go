package export

import (
	"strconv"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/present"
)

// compare gives each box the time that its path has in a baseline, and says whether
// the boxes came before that.
func (b *box) compare(baseline *callgraph.Profile, kind callgraph.Kind, earlier bool) {
	boxes := map[pathID]*box{}
	var index func(*box, pathID)
	index = func(parent *box, id pathID) {
		boxes[id], parent.earlier = parent, earlier
		for _, child := range parent.children {
			index(child, id.child(nameHash(child.kind, child.name)))
		}
	}
	index(b, 0)
	pathOf := paths(baseline)
	for i := range baseline.Samples {
		s := &baseline.Samples[i]
		if s.Kind != kind {
			continue
		}
		b.before += s.Nanos.Total()
		for _, id := range pathOf(s) {
			if at := boxes[id]; at != nil {
				at.before += s.Nanos.Total()
			}
		}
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
		return present.Share(now-old, now) + " of it is new"
	}
	return present.Share(old-now, old) + " less than before"
}
