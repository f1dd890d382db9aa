package callgraph

import (
	"cmp"
	"math/rand/v2"
	"slices"
)

// Thinner keeps any number of samples within a budget of memory. While they fit it
// changes nothing. Past that, it pools similar samples that were seldom seen, and one
// of each pool, drawn in proportion to its time, stands for the rest.
//
// The time and the count of each kind, state and label stay exact, and so does every
// stack that was seen often. If the stacks have few enough outlines, as in a
// recursion, the time of every function and of each of its callees stays exact too.
// Any other sum is unbiased. Each fold is drawn by itself, so margins grow to cover
// the error that this adds.
type Thinner struct {
	// Budget is the size of the profile that the samples may make, as Profile.Size counts.
	Budget int
	// Thinned means that the samples did not fit.
	Thinned bool

	items  []Item
	size   int
	floor  int // the size after the last thinning
	random *rand.Rand
}

// Item is a sample whose stacks need not be in memory.
type Item struct {
	Sample
	// StackID and AwaitedID are the caller's names for the stacks.
	StackID, AwaitedID int64
	Frames             int // in both
	Likeness           Likeness
}

func (it *Item) size() int { return sampleBytes + frameIndexBytes*it.Frames }

// Add takes a sample. The same samples in the same order give the same result.
func (t *Thinner) Add(it Item) {
	t.items, t.size = append(t.items, it), t.size+it.size()
	if t.size > t.Budget/2+max(t.Budget, t.floor) {
		t.thin()
	}
}

// Items returns the samples that are kept.
func (t *Thinner) Items() []Item {
	if t.size > max(t.Budget, t.floor) {
		t.thin()
	}
	return t.items
}

// sortKey orders an item among the others. A class is one kind, state and label, and time never
// moves between classes.
type sortKey struct {
	class, item int32
	likeness    Likeness
}

func (t *Thinner) thin() {
	t.Thinned = true
	if t.random == nil {
		t.random = rand.New(rand.NewPCG(1, 2))
	}
	groups, leftovers := t.group(t.sort())
	least := t.leastCount(t.Budget - min(leftovers, t.Budget/2))
	for _, group := range groups {
		t.pool(group, least)
	}
	t.items = slices.DeleteFunc(t.items, func(it Item) bool { return it.Count == 0 && it.Nanos == Folds{} })
	t.size = 0
	for i := range t.items {
		t.size += t.items[i].size()
	}
	t.floor = t.size
}

func (t *Thinner) sort() []sortKey {
	classes, ranks := map[sampleKey]int32{}, make([]sortKey, len(t.items))
	for i := range t.items {
		it := &t.items[i]
		key := sampleKey{kind: it.Kind, state: it.State, label: it.Label, awaited: Awaited{State: it.Awaited.State}}
		class, known := classes[key]
		if !known {
			class, classes[key] = int32(len(classes)), int32(len(classes))
		}
		ranks[i] = sortKey{class, int32(i), it.Likeness}
	}
	slices.SortFunc(ranks, func(a, b sortKey) int {
		return cmp.Or(cmp.Compare(a.class, b.class), cmp.Compare(a.likeness, b.likeness), cmp.Compare(a.item, b.item))
	})
	return ranks
}

// group divides the items into groups of similar stacks, as finely as the budget allows. Each group
// leaves up to one unfilled pool per fold, and leftovers is the size of those.
func (t *Thinner) group(ranks []sortKey) (groups [][]sortKey, leftovers int) {
	for _, ignored := range []int{0, 32, 48, 64} { // low bits of the likeness
		groups, leftovers = groups[:0], 0
		start := 0
		for i, r := range ranks {
			if first := ranks[start]; r.class != first.class || r.likeness>>ignored != first.likeness>>ignored {
				groups, start = append(groups, ranks[start:i]), i
			}
			if i-start < NumFolds {
				leftovers += t.items[r.item].size()
			}
		}
		groups = append(groups, ranks[start:])
		if leftovers <= t.Budget/2 {
			break
		}
	}
	return groups, leftovers
}

// leastCount returns how many observations a sample must stand for, so that all fit in room.
func (t *Thinner) leastCount(room int) float64 {
	for least := 1.25; ; least *= 1.25 {
		size := 0.0
		for i := range t.items {
			size += float64(t.items[i].size()) * min(float64(max(t.items[i].Count, 1))/least, 1)
		}
		if size <= float64(max(room, 1)) {
			return least
		}
	}
}

// pool is some samples' time in one fold, and the one of them that is chosen to get it all.
type pool struct {
	chosen       *Item
	count, nanos int64
	weight       float64 // in observations
}

func (p *pool) close(fold int) {
	if p.chosen != nil {
		p.chosen.Count += p.count
		p.chosen.Nanos[fold] += p.nanos
	}
	*p = pool{}
}

// pool empties the items of a group that have fewer than least observations, and gives their time
// and counts to a few of them, drawn at random.
func (t *Thinner) pool(group []sortKey, least float64) {
	var pools [NumFolds]pool
	for _, r := range group {
		it := &t.items[r.item]
		if float64(it.Count) >= least {
			continue
		}
		count, nanos, total := it.Count, it.Nanos, it.Nanos.Total()
		it.Count, it.Nanos = 0, Folds{}
		var seen, counted int64 // the time and the count of the folds so far
		for fold, ns := range nanos {
			if ns <= 0 && (total > 0 || fold > 0) {
				continue
			}
			share, upTo := 1.0, count
			seen += ns
			if total > 0 {
				share = float64(ns) / float64(total)
			}
			if seen < total {
				upTo = int64(float64(count)*float64(seen)/float64(total) + 0.5)
			}
			p := &pools[fold]
			p.count, p.nanos, p.weight = p.count+upTo-counted, p.nanos+ns, p.weight+share*float64(max(count, 1))
			counted = upTo
			if p.chosen == nil || t.random.Float64()*float64(p.nanos) < float64(ns) {
				p.chosen = it
			}
			if p.weight >= least {
				p.close(fold)
			}
		}
	}
	for fold := range pools {
		pools[fold].close(fold)
	}
}

// Thin returns p if it is within a budget, and otherwise what a Thinner keeps of it.
func (p *Profile) Thin(budget int) *Profile {
	if p.Size() <= budget {
		return p
	}
	outliner, likeness := p.Outliner(), make([]Likeness, len(p.Stacks))
	for i, stack := range p.Stacks {
		likeness[i] = outliner.Outline(stack).Likeness
	}
	// A long measurement is thinned many times, and each time needs draws of its own.
	t := Thinner{Budget: budget, items: make([]Item, len(p.Samples)), random: rand.New(rand.NewPCG(uint64(p.Measured), uint64(len(p.Samples))))}
	for i, s := range p.Samples {
		it := Item{Sample: s, Frames: len(p.Stacks[s.Stack]), Likeness: likeness[s.Stack]}
		if s.Awaited.State != "" {
			it.Frames, it.Likeness = it.Frames+len(p.Stacks[s.Awaited.Stack]), it.Likeness.With(likeness[s.Awaited.Stack])
		}
		t.items[i], t.size = it, t.size+it.size()
	}
	items := t.Items()
	samples := make([]Sample, len(items))
	for i := range items {
		samples[i] = items[i].Sample
	}
	thin := p.subset(samples, p.Waits)
	thin.Thinned = p.Thinned || t.Thinned
	return thin
}

// digestBytes holds some 14,000 ordinary stacks, or 4,000 of 200 frames. A Digest is
// thinned to that when it has grown to twice as much.
const digestBytes = 4 << 20

// Digest is the sum of any number of profiles, in bounded memory. Its zero value is ready.
type Digest struct{ sum Builder }

// Append adds a profile of a later period, whose waits replace the earlier ones.
func (d *Digest) Append(p *Profile) {
	d.sum.Append(p.Thin(2 * digestBytes))
	if d.sum.profile.Size() > 2*digestBytes {
		thin := d.sum.profile.Thin(digestBytes)
		d.sum = Builder{}
		d.sum.Append(thin)
	}
}

// Profile returns the sum, which later calls on d change.
func (d *Digest) Profile() *Profile { return d.sum.Profile() }
