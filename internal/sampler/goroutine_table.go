package sampler

import (
	"math/rand/v2"
	"time"

	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
)

// slot is one runtime.g, as it was last read. The runtime reuses a g for new goroutines.
type slot struct {
	addr        process.Addr
	g           goruntime.G
	entry       *stackEntry // of g's stack, if that has been read
	fingerprint uint64      // a hash of that stack, where g does not show whether it has moved
	child       *child      // nil if g is dead or does housekeeping

	// Times count from the start of sampling.
	since, seen    time.Duration // g was the same at both, and at each read between
	checked        time.Duration // when the stack was last read
	moved          bool          // since is the time of a change, not of the first read
	counterWrapped bool          // the goroutine once moved while its 8-bit count of switches looked the same

	stratum  *stratum
	position int32 // in stratum.slots
}

// waited returns how long a goroutine is known not to have moved.
func (s *slot) waited() time.Duration {
	if s.fingerprint != 0 {
		return s.checked - s.since
	}
	return s.seen - s.since
}

// stratumKey groups goroutines by what they are likely to do next. Active ones, which moved lately,
// are grouped by start function. Still ones are also grouped by stack depth, which sets one stuck
// handler apart from 100,000 idle connections without reading any stack.
type stratumKey struct {
	startPC process.Addr
	active  bool
	depth   uint32
}

type stratum struct {
	key      stratumKey
	slots    []*slot
	position int32 // in goroutineTable.strata
	awaits   bool  // one of its goroutines has been seen in a wait that a child may end
}

// activeFor is how long a goroutine counts as active after it moved.
const activeFor = 3 * time.Second

// goroutineTable is every goroutine of the target, in strata. A pass that cannot read
// them all draws a quota from each stratum, so small strata are read whole.
// The draw depends only on earlier passes and gives every slot a known chance,
// so weighting each by the inverse keeps totals unbiased (Horvitz-Thompson).
type goroutineTable struct {
	slots  []*slot // in the order of runtime.allgs
	strata []*stratum
	byKey  map[stratumKey]*stratum
	// awaitQuota is the minimum quota of an active stratum whose awaits is set.
	awaitQuota float64
}

// grow adds slots for new goroutines, and returns them. They join a stratum
// when they are first read.
func (t *goroutineTable) grow(addrs []process.Addr) []*slot {
	known := len(t.slots)
	block := make([]slot, len(addrs))
	for i, addr := range addrs {
		block[i].addr = addr
		t.slots = append(t.slots, &block[i])
	}
	return t.slots[known:]
}

// update records a read of s, and reports whether its goroutine had moved.
func (t *goroutineTable) update(s *slot, g goruntime.G, now time.Duration) (moved bool) {
	first := s.stratum == nil
	moved = g.Status == goruntime.Running || !first && g != s.g
	s.counterWrapped = s.counterWrapped && g.ID == s.g.ID
	if moved || first {
		s.g, s.entry, s.since, s.moved = g, nil, now, moved
	}
	s.seen = now

	key := stratumKey{startPC: g.StartPC, active: s.moved && now-s.since < activeFor}
	if !key.active {
		key.depth = uint32(g.StackHi - g.SP)
	}
	if first || key != s.stratum.key {
		t.move(s, key)
	}
	return moved
}

func (t *goroutineTable) move(s *slot, key stratumKey) {
	if old := s.stratum; old != nil {
		old.slots = swapRemove(old.slots, s.position, func(s *slot) *int32 { return &s.position })
		if len(old.slots) == 0 {
			t.strata = swapRemove(t.strata, old.position, func(st *stratum) *int32 { return &st.position })
			delete(t.byKey, old.key)
		}
	}
	to := t.byKey[key]
	if to == nil {
		if t.byKey == nil {
			t.byKey = map[stratumKey]*stratum{}
		}
		to = &stratum{key: key, position: int32(len(t.strata))}
		t.byKey[key] = to
		t.strata = append(t.strata, to)
	}
	s.stratum, s.position = to, int32(len(to.slots))
	to.slots = append(to.slots, s)
}

// swapRemove removes item i in constant time, by moving the last item into its place. Each item
// records its own index, in the field that position returns.
func swapRemove[T any](items []*T, i int32, position func(*T) *int32) []*T {
	last := len(items) - 1
	*position(items[last]) = i
	items[i], items[last] = items[last], nil
	return items[:last]
}

// pick is a slot that a pass reads.
type pick struct {
	*slot
	weight float64 // how many slots it stands for
	peers  int     // how many the pass drew from its stratum
}

// draw appends about quota slots from each active stratum, or from each still one. It takes
// consecutive slots, since neighbours in runtime.allgs are mostly neighbours in memory and can be
// read together.
func (t *goroutineTable) draw(picks []pick, active bool, quota float64, random *rand.Rand) []pick {
	for _, st := range t.strata {
		if st.key.active != active {
			continue
		}
		n, quota := len(st.slots), quota
		if active && st.awaits {
			quota = max(quota, t.awaitQuota)
		}
		count, first, weight := n, 0, 1.0
		if quota < float64(n) {
			count, first, weight = int(quota+random.Float64()), random.IntN(n), float64(n)/quota
		}
		for i := range count {
			picks = append(picks, pick{st.slots[(first+i)%n], weight, count})
		}
	}
	return picks
}
