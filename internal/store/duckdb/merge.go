package duckdb

import (
	"cmp"
	"maps"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
)

// How many sums of samples one statement may make, in a writer's memory and in a reader's.
// Spilling to disk would not help, because the driver holds a whole result in memory.
const mergeRows, readGroups = 25_000, 120_000

// mergedSamples adds up the samples of the flushes that a condition selects. rows is
// the number of those samples. It makes about atOnce sums at a time, and thins them if
// they would take over ProfileBytes.
func (tx *Tx) mergedSamples(flushes string, args []any, rows, atOnce int64) (items []callgraph.Item, thinned bool) {
	sums := rows
	if rows > atOnce {
		sums = tx.number("SELECT approx_count_distinct(hash("+sampleKey+")) FROM samples WHERE "+flushes, args...)
	}
	thinner := callgraph.Thinner{Budget: store.ProfileBytes}
	for part, parts := int64(0), sums/atOnce+1; part < parts; part++ {
		where := flushes
		if parts > 1 {
			where += " AND " + inPartition("xor(stack_id, awaited_id // 2)", part, parts)
		}
		items = tx.appendSums(items[:0], where, args)
		tx.describeStacks(items)
		for _, it := range items {
			thinner.Add(it)
		}
	}
	items = thinner.Items()
	return items, thinner.Thinned
}

// appendSums appends the sums of the samples that a condition selects, in a fixed order.
func (tx *Tx) appendSums(items []callgraph.Item, where string, args []any) []callgraph.Item {
	texts := map[string]string{} // a few recur in every row
	text := func(r *row) string {
		s := r.text()
		texts[s] = cmp.Or(texts[s], s)
		return texts[s]
	}
	tx.each("SELECT "+sampleKey+", "+sampleSums+" FROM samples WHERE "+where+" GROUP BY ALL ORDER BY "+sampleKey, args, func(r *row) {
		var it callgraph.Item
		it.Kind, it.StackID, it.State = callgraph.Kind(next[uint8](r)), r.int(), callgraph.State(text(r))
		it.Endpoint, it.Slow = text(r), next[bool](r)
		it.AwaitedID, it.Awaited.State, it.Count = r.int(), callgraph.State(text(r)), r.int()
		for fold := range it.Nanos {
			it.Nanos[fold] = r.int()
		}
		items = append(items, it)
	})
	return items
}

// describeStacks gives items what a callgraph.Thinner needs to know of their stacks.
func (tx *Tx) describeStacks(items []callgraph.Item) {
	if len(items) == 0 {
		return
	}
	type shape struct {
		depth    int32
		likeness callgraph.Likeness
	}
	shapes := make(map[int64]shape, len(items))
	for i := range items {
		shapes[items[i].StackID], shapes[items[i].AwaitedID] = shape{}, shape{}
	}
	tx.each("SELECT stack_id, depth, likeness FROM stacks WHERE stack_id IN "+unnested("?"), []any{store.CommaList(maps.Keys(shapes))}, func(r *row) {
		id := r.int()
		shapes[id] = shape{next[int32](r), callgraph.Likeness(r.int())}
	})
	for i := range items {
		own, awaited := shapes[items[i].StackID], shapes[items[i].AwaitedID]
		items[i].Frames, items[i].Likeness = int(own.depth+awaited.depth), own.likeness.With(awaited.likeness)
	}
}
