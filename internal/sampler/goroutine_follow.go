package sampler

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/probe/probe/internal/goruntime"
)

const (
	// A pass follows up to maxFollowed waits, each through up to maxDepth goroutines.
	maxFollowed = 16
	maxDepth    = 3

	// followReads is the budget for following, in goroutines read per pass on average. After a pass
	// that overspends, the next ones follow nothing until the debt is paid.
	followReads = 48

	// A search for new children reads up to maxSearched goroutines that moved
	// lately, and maxSearchedDead of the g structs that have long been free.
	maxSearched     = 4096
	maxSearchedDead = 128
	// After a search, a pass follows one more wait for each readsPerExtraWait that it read.
	readsPerExtraWait = 16
	// maxSiblings bounds the children of one goroutine that are considered at a time.
	maxSiblings = 1024
)

// errWaitOver means that a wait ended before its children could be read, which
// says nothing of what it was for.
var errWaitOver = errors.New("the wait is over")

// follower is the state for following waits, which means finding the child goroutines that a parent
// is blocked on, so that their stacks can be shown under its own.
type follower struct {
	credit     int // the budget left, in reads; negative after overspending
	lastSearch time.Duration
	searchCost int // the reads of the last search

	children []*child
	slots    []*slot
	pointers map[*child][]uint64 // of the pass in progress
}

// quota returns how many goroutines the next pass should at least read from each stratum that waits
// for children. After an expensive search several passes follow nothing, so the pass that can afford
// the next search makes up for them.
func (f *follower) quota() float64 {
	if f.credit > 0 || f.credit+followReads <= 0 {
		return 0
	}
	return min(float64(f.searchCost)/followReads, maxFollowed)
}

// mayAwait reports whether a goroutine could be waiting for one that it started.
func (gs *goroutineSampler) mayAwait(entry *stackEntry) bool {
	if entry.status != goruntime.Waiting {
		return false
	}
	info := gs.code.infoOf(entry)
	return info.wait == groupWait || info.wait == channelWait && len(gs.code.statementsOf(info)) > 0
}

// followWaits finds what the pass's waiting goroutines wait for.
func (gs *goroutineSampler) followWaits() (err error) {
	f := &gs.follower
	f.slots, f.credit = f.slots[:0], min(f.credit+followReads, 4*followReads)
	clear(f.pointers)
	gs.random.Shuffle(len(gs.pending), func(i, j int) { gs.pending[i], gs.pending[j] = gs.pending[j], gs.pending[i] })
	affordable, followed := f.credit > 0, 0
	for i := 0; i < len(gs.pending) && err == nil; i++ {
		switch p := &gs.pending[i]; {
		case p.awaited == nil || p.slot.g != p.g:
		case affordable && followed < maxFollowed+len(f.slots)/readsPerExtraWait:
			followed++
			p.awaited, err = gs.follow(p.slot, p.entry)
		case gs.tree.knowsParents():
			gs.childrenOf(p.slot, p.entry.info) // to learn which of them outlive a wait
		}
	}
	return err
}

// follow descends from a waiting goroutine through a random child at each level.
func (gs *goroutineSampler) follow(s *slot, entry *stackEntry) (*awaited, error) {
	a := &awaited{}
	for len(a.stacks) < maxDepth && gs.mayAwait(entry) {
		next, err := gs.pickChild(s, entry.info)
		if errors.Is(err, errWaitOver) {
			return &unfollowed, nil
		} else if err != nil || next == nil {
			return a, err
		}
		s, entry = next, next.entry
		if entry == nil {
			a.running, a.goroutine = startGroupOf(s.g), s.g.ID
			break
		}
		a.stacks = append(a.stacks, entry)
	}
	return a, nil
}

// pickChild returns one of the goroutines that parent waits for, as it is now, or nil.
func (gs *goroutineSampler) pickChild(parent *slot, at *stackInfo) (*slot, error) {
	// A goroutine that has not moved since the last search has no new children.
	if parent.since > gs.follower.lastSearch {
		if err := gs.search(); err != nil {
			return nil, err
		}
	}
	var children []*child
	var err error
	if gs.tree.knowsParents() {
		children = gs.childrenOf(parent, at)
	} else {
		children, err = gs.guessChildren(parent, at)
	}
	for tries := 0; err == nil && len(children) > 0 && tries < followReads; tries++ {
		i := gs.random.IntN(len(children))
		c := children[i]
		if s := c.slot; s.seen != gs.now || s.entry == nil && s.g.Status != goruntime.Running {
			gs.follower.credit -= 2
			err = gs.observeAll([]pick{{slot: s}}, 1)
		}
		if c.slot.child == c {
			return c.slot, err
		}
		children = slices.Delete(children, i, i+1) // it has ended, and its g may be another's
	}
	if err == nil {
		err = gs.confirmWait(parent)
	}
	return nil, err
}

// confirmWait returns errWaitOver if a goroutine has moved since the pass read it. Without this
// check, a wait that has just ended, along with its children, would look like a wait with no
// children. Goroutines that have long been still are not worth the read.
func (gs *goroutineSampler) confirmWait(s *slot) error {
	if !s.stratum.key.active {
		return nil
	}
	gs.follower.credit--
	if err := gs.readGs(1, func(int) *slot { return s }); err != nil {
		return err
	}
	if gs.decode(0) != s.g {
		return errWaitOver
	}
	return nil
}

// search looks for new goroutines in the slots that this pass did not read. It tries those that
// changed lately, because the runtime reuses the g that was freed last.
func (gs *goroutineSampler) search() error {
	f := &gs.follower
	f.slots, f.lastSearch = f.slots[:0], gs.now
	for _, st := range gs.table.strata {
		most := maxSearched - len(f.slots)
		if !st.key.active {
			if st.key.startPC != 0 {
				continue
			}
			most = min(most, maxSearchedDead)
		}
		// The end of a stratum has those that joined it last.
		for _, s := range st.slots[max(len(st.slots)-most, 0):] {
			if s.seen != gs.now {
				f.slots = append(f.slots, s)
			}
		}
	}
	f.credit, f.searchCost = f.credit-len(f.slots), len(f.slots)
	slices.SortFunc(f.slots, func(a, b *slot) int { return cmp.Compare(a.addr, b.addr) })
	return gs.refresh(f.slots)
}

// childrenOf returns the goroutines that parent may be waiting for. The result
// lasts until the next call.
func (gs *goroutineSampler) childrenOf(parent *slot, at *stackInfo) []*child {
	siblings := gs.randomRun(gs.tree.siblings[parent.g.ID], maxSiblings)
	var youngest time.Duration
	for _, c := range siblings {
		youngest = max(youngest, c.lastAbsent)
	}
	children, statements := gs.follower.children[:0], gs.code.statementsOf(at)
	for _, c := range siblings {
		if at.wait == channelWait && !slices.Contains(statements, c.statement) {
			continue
		}
		// If the parent is back at the same wait, then the last one ended without this child. That
		// is conclusive for a WaitGroup. A channel is received from in a loop, so there the parent
		// must also have started new children since.
		again := c.waitStack == at.id && c.waitSeq != parent.g.Seq && (at.wait == groupWait || youngest >= c.waitSeen)
		if again && c.orphanedAt == 0 {
			c.orphanedAt = gs.now
		}
		c.outlived = again || c.outlived && c.waitStack == at.id
		if !c.outlived {
			c.waitStack, c.waitSeq, c.waitSeen = at.id, parent.g.Seq, gs.now
			c.waitDepth = parent.g.StackHi - parent.g.SP
			children = append(children, c)
		}
	}
	// Fire-and-forget children are dropped only if others remain. On their own, they may be what the
	// parent waits for until its timeout.
	if slices.ContainsFunc(children, func(c *child) bool { return !c.statement.fireAndForget() }) {
		children = slices.DeleteFunc(children, func(c *child) bool { return c.statement.fireAndForget() })
	}
	gs.follower.children = children
	return children
}

// randomRun returns up to n consecutive children, from a random offset.
func (gs *goroutineSampler) randomRun(children []*child, n int) []*child {
	if len(children) <= n {
		return children
	}
	return children[gs.random.IntN(len(children)-n+1):][:n]
}
