package sampler

import (
	"math/rand/v2"
	"slices"

	"github.com/probe/probe/internal/callgraph"
)

// maxRecords bounds the records between two flushes, to 4 MB.
const maxRecords = 32 << 10

// record is one observation that is kept apart until the flush, or several that
// go by one of them.
type record struct {
	tally  *tally
	cohort cohort // if there is no tally
	fold   uint8
	count  int64
	nanos  int64

	who lineage
	// awaited is nil where no child can end the wait, and &unfollowed where the
	// pass did not find out.
	awaited *awaited
}

// pool adds a record to the sums, where it has no label and awaits nothing.
func (l *ledger) pool(r *record) {
	if r.tally != nil {
		l.add(r.tally, int(r.fold), float64(r.nanos))
		r.tally.count += r.count - 1
	} else {
		l.addUnplaced(r.cohort, int(r.fold), float64(r.nanos))
		l.unplaced[r.cohort].count += r.count - 1
	}
}

// note keeps a record for the flush.
func (l *ledger) note(r record) {
	if len(l.records) >= maxRecords {
		l.thin()
	}
	l.records = append(l.records, r)
}

// thin frees a quarter of the records' room, and lets them grow no heavier than
// that takes, so that a few do not come to stand for all.
func (l *ledger) thin() {
	const goal = maxRecords * 3 / 4
	for l.heaviest = max(l.heaviest, 2); l.merge() && len(l.records) > goal; {
		l.heaviest *= 2
	}
	// If nearly every stack differs, some must do without their labels.
	for n := len(l.records); n > goal; n-- {
		i := rand.N(n)
		l.pool(&l.records[i])
		l.records[i], l.records = l.records[n-1], l.records[:n-1]
	}
}

// merge joins records of one stack, and reports whether l.heaviest kept any
// apart. A pair goes by one of the two, chosen in proportion to its time, so that
// every stack keeps its total and no label or child is favoured.
func (l *ledger) merge() (more bool) {
	type likeness struct {
		tally      *tally
		cohort     cohort
		fold       uint8
		unfollowed bool
	}
	lightest, kept := map[likeness]int{}, l.records[:0]
	for _, r := range l.records {
		key := likeness{r.tally, r.cohort, r.fold, r.awaited == &unfollowed}
		i, ok := lightest[key]
		if !ok || kept[i].count+r.count > l.heaviest {
			if more = more || ok; !ok || r.count < kept[i].count {
				lightest[key] = len(kept)
			}
			kept = append(kept, r)
			continue
		}
		first := &kept[i]
		first.count, first.nanos = first.count+r.count, first.nanos+r.nanos
		if rand.Float64()*float64(first.nanos) < float64(r.nanos) {
			first.who, first.awaited = r.who, r.awaited
		}
	}
	l.records = kept
	return more
}

// label asks for the label of each record, for the flush that follows.
func (l *ledger) label(ask Labeller) {
	l.labels = make([]callgraph.Label, len(l.records))
	for i := range l.records {
		l.labels[i] = l.records[i].who.label(ask)
	}
}

// lottery draws items in proportion to their time.
type lottery[T any] struct {
	items []T
	upTo  []int64
}

func (l *lottery[T]) add(item T, nanos int64) {
	if n := len(l.upTo); n > 0 {
		nanos += l.upTo[n-1]
	}
	l.items, l.upTo = append(l.items, item), append(l.upTo, nanos)
}

// draw returns the zero item if there is none.
func (l *lottery[T]) draw() (item T) {
	if len(l.items) > 0 {
		i, _ := slices.BinarySearch(l.upTo, 1+rand.N(max(l.upTo[len(l.upTo)-1], 1)))
		item = l.items[min(i, len(l.items)-1)]
	}
	return item
}
