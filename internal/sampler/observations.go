package sampler

import (
	"math/rand/v2"
	"slices"

	"github.com/probe/probe/internal/callgraph"
)

// maxObservations bounds the observations kept between two flushes, to 4 MB.
const maxObservations = 32 << 10

// observation is a sample that is kept on its own until the flush, when its label and the child that
// it waited for are known. After a merge it stands for count samples.
type observation struct {
	entry *stackEntry
	group startGroup // if entry is nil
	fold  uint8
	count int64
	nanos int64

	lineage lineage
	// awaited is nil where no child can end the wait, and &unfollowed where the
	// pass did not find out.
	awaited *awaited
}

// addToSums adds an observation to the totals by stack, giving up its label and its child.
func (agg *aggregator) addToSums(o *observation) {
	if o.entry != nil {
		agg.add(o.entry, int(o.fold), float64(o.nanos))
		o.entry.count += o.count - 1
	} else {
		agg.addRunning(o.group, int(o.fold), float64(o.nanos))
		agg.runningTime[o.group].count += o.count - 1
	}
}

// keep stores an observation until the flush.
func (agg *aggregator) keep(o observation) {
	if len(agg.observations) >= maxObservations {
		agg.thin()
	}
	agg.observations = append(agg.observations, o)
}

// thin frees a quarter of the room for observations. It merges no more than that takes, so that
// a few heavy observations do not come to stand for all.
func (agg *aggregator) thin() {
	const goal = maxObservations * 3 / 4
	agg.maxMerged = max(agg.maxMerged, 2)
	for agg.merge() && len(agg.observations) > goal {
		agg.maxMerged *= 2
	}
	// If nearly every stack differs, some must do without their labels.
	for n := len(agg.observations); n > goal; n-- {
		i := rand.N(n)
		agg.addToSums(&agg.observations[i])
		agg.observations[i], agg.observations = agg.observations[n-1], agg.observations[:n-1]
	}
}

// merge combines observations of the same stack, and reports whether maxMerged kept any apart. A
// merged pair takes the lineage and child of one of the two, chosen in proportion to their time. So
// every stack keeps its total, and no label or child is favoured.
func (agg *aggregator) merge() (more bool) {
	type mergeKey struct {
		entry      *stackEntry
		group      startGroup
		fold       uint8
		unfollowed bool
	}
	lightest, kept := map[mergeKey]int{}, agg.observations[:0]
	for _, o := range agg.observations {
		key := mergeKey{o.entry, o.group, o.fold, o.awaited == &unfollowed}
		i, ok := lightest[key]
		if !ok || kept[i].count+o.count > agg.maxMerged {
			more = more || ok
			if !ok || o.count < kept[i].count {
				lightest[key] = len(kept)
			}
			kept = append(kept, o)
			continue
		}
		first := &kept[i]
		first.count, first.nanos = first.count+o.count, first.nanos+o.nanos
		if rand.Float64()*float64(first.nanos) < float64(o.nanos) {
			first.lineage, first.awaited = o.lineage, o.awaited
		}
	}
	agg.observations = kept
	return more
}

// label looks up each observation's label, for the flush that follows.
func (agg *aggregator) label(ask Labeller) {
	agg.labels = make([]callgraph.Label, len(agg.observations))
	for i := range agg.observations {
		agg.labels[i] = agg.observations[i].lineage.label(ask)
	}
}

// weightedChoice draws items in proportion to their time.
type weightedChoice[T any] struct {
	items      []T
	cumulative []int64
}

func (c *weightedChoice[T]) add(item T, nanos int64) {
	if n := len(c.cumulative); n > 0 {
		nanos += c.cumulative[n-1]
	}
	c.items, c.cumulative = append(c.items, item), append(c.cumulative, nanos)
}

// draw returns the zero item if there is none.
func (c *weightedChoice[T]) draw() (item T) {
	if len(c.items) > 0 {
		i, _ := slices.BinarySearch(c.cumulative, 1+rand.N(max(c.cumulative[len(c.cumulative)-1], 1)))
		item = c.items[min(i, len(c.items)-1)]
	}
	return item
}
