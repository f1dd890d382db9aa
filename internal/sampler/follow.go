package sampler

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/probe/probe/internal/goruntime"
)

const (
	// maxFollowed waits of one pass are followed, each through maxDepth goroutines.
	maxFollowed = 16
	maxDepth    = 3

	// Following may read followReads goroutines in the mean pass. After a pass
	// that needs more, some passes follow nothing.
	followReads = 48

	// A search for new children reads up to maxSearched goroutines that moved
	// lately, and maxSearchedDead of the g structs that have long been free.
	maxSearched     = 4096
	maxSearchedDead = 128
	// maxSiblings of one goroutine's children are considered at a time.
	maxSiblings = 1024
)

// errWaitOver means that a wait ended before its children could be read, which
// says nothing of what it was for.
var errWaitOver = errors.New("the wait is over")

// follower is the wall sampler's state for following waits to children.
type follower struct {
	credit   int           // in reads
	searched time.Duration // when the last search was
	price    int           // and its reads

	children []*child
	slots    []*slot
	pointers map[*child][]uint64 // of the pass in progress
}

// quota returns how many goroutines of each kind that waits the next pass should
// read. After a long search many passes follow nothing, so the one that can afford
// another takes their waits too.
func (f *follower) quota() float64 {
	if f.credit > 0 || f.credit+followReads <= 0 {
		return 0
	}
	return min(float64(f.price)/followReads, maxFollowed)
}

// mayAwait reports whether a goroutine could be waiting for one that it started.
func (w *wallSampler) mayAwait(t *tally) bool {
	if t.status != goruntime.Waiting {
		return false
	}
	p := w.code.place(t)
	return p.wait == groupWait || p.wait == channelWait && len(w.code.sitesOf(p)) > 0
}

// followWaits finds what the pass's waiting goroutines wait for.
func (w *wallSampler) followWaits() (err error) {
	f := &w.follower
	f.slots, f.credit = f.slots[:0], min(f.credit+followReads, 4*followReads)
	clear(f.pointers)
	w.random.Shuffle(len(w.pending), func(i, j int) { w.pending[i], w.pending[j] = w.pending[j], w.pending[i] })
	affordable, followed := f.credit > 0, 0
	for i := 0; i < len(w.pending) && err == nil; i++ {
		switch p := &w.pending[i]; {
		case p.awaited == nil || p.slot.g != p.g:
		// A pass that has paid for a long search makes the most of it.
		case affordable && followed < maxFollowed+len(f.slots)/16:
			followed++
			p.awaited, err = w.follow(p.slot, p.tally)
		case w.family.knowsParents():
			w.childrenOf(p.slot, p.tally.place) // to learn which of them outlive a wait
		}
	}
	return err
}

func (w *wallSampler) follow(s *slot, t *tally) (*awaited, error) {
	a := &awaited{}
	for len(a.stacks) < maxDepth && w.mayAwait(t) {
		var err error
		if s, err = w.pickChild(s, t.place); errors.Is(err, errWaitOver) {
			return &unfollowed, nil
		} else if err != nil || s == nil {
			return a, err
		}
		if t = s.tally; t == nil {
			a.running, a.goroutine = cohortOf(s.g), s.g.ID
			break
		}
		a.stacks = append(a.stacks, t)
	}
	return a, nil
}

// pickChild returns one of the goroutines that parent waits for, as it is now, or nil.
func (w *wallSampler) pickChild(parent *slot, at *place) (*slot, error) {
	// A goroutine that has not moved since the last search has no new children.
	if parent.since > w.follower.searched {
		if err := w.search(); err != nil {
			return nil, err
		}
	}
	var children []*child
	var err error
	if w.family.knowsParents() {
		children = w.childrenOf(parent, at)
	} else {
		children, err = w.guessChildren(parent, at)
	}
	for tries := 0; err == nil && len(children) > 0 && tries < followReads; tries++ {
		i := w.random.IntN(len(children))
		c := children[i]
		if s := c.slot; s.seen != w.now || s.tally == nil && s.g.Status != goruntime.Running {
			w.follower.credit -= 2
			err = w.observeAll([]pick{{slot: s}}, 1)
		}
		if c.slot.child == c {
			return c.slot, err
		}
		children = slices.Delete(children, i, i+1) // it has ended, and its g may be another's
	}
	if err == nil {
		err = w.confirmWait(parent)
	}
	return nil, err
}

// confirmWait returns errWaitOver if a goroutine has moved since the pass read it.
// The children of a wait that has just ended are gone too, so it would pass for one
// without any. A goroutine that has long been still is not worth the read.
func (w *wallSampler) confirmWait(s *slot) error {
	if !s.stratum.key.active {
		return nil
	}
	w.follower.credit--
	w.batch.Reset()
	w.batch.Add(s.addr, w.layout.GBytes())
	if err := w.batch.Read(w.image.Process); err != nil {
		return err
	}
	if w.decode(0) != s.g {
		return errWaitOver
	}
	return nil
}

// search reads the slots that this pass left out, and that a new goroutine is
// likely to be in: the runtime reuses the g that was freed last.
func (w *wallSampler) search() error {
	f := &w.follower
	f.slots, f.searched = f.slots[:0], w.now
	for _, st := range w.roster.strata {
		most := maxSearched - len(f.slots)
		if !st.key.active {
			if st.key.startPC != 0 {
				continue
			}
			most = min(most, maxSearchedDead)
		}
		// The end of a stratum has those that joined it last.
		for _, s := range st.slots[max(len(st.slots)-most, 0):] {
			if s.seen != w.now {
				f.slots = append(f.slots, s)
			}
		}
	}
	f.credit, f.price = f.credit-len(f.slots), len(f.slots)
	slices.SortFunc(f.slots, func(a, b *slot) int { return cmp.Compare(a.addr, b.addr) })
	return w.census(f.slots)
}

// childrenOf returns the goroutines that parent may be waiting for. The result
// lasts until the next call.
func (w *wallSampler) childrenOf(parent *slot, at *place) []*child {
	siblings := w.someOf(w.family.siblings[parent.g.ID], maxSiblings)
	var youngest time.Duration
	for _, c := range siblings {
		youngest = max(youngest, c.unborn)
	}
	children, sites := w.follower.children[:0], w.code.sitesOf(at)
	for _, c := range siblings {
		if at.wait == channelWait && !slices.Contains(sites, c.site) {
			continue
		}
		// A WaitGroup that let the parent go did not count this child. A channel
		// is received from in a loop, so there it takes a new round of children.
		again := c.waitPlace == at.id && c.waitSeq != parent.g.Seq && (at.wait == groupWait || youngest >= c.waitSeen)
		if again && c.orphaned == 0 {
			c.orphaned = w.now
		}
		if c.outlived = again || c.outlived && c.waitPlace == at.id; !c.outlived {
			c.waitPlace, c.waitSeq, c.waitSeen = at.id, parent.g.Seq, w.now
			c.waitDepth = parent.g.StackHi - parent.g.SP
			children = append(children, c)
		}
	}
	// A child that is alone may be the very one that a timeout gives up on.
	if slices.ContainsFunc(children, func(c *child) bool { return !c.site.forgotten() }) {
		children = slices.DeleteFunc(children, func(c *child) bool { return c.site.forgotten() })
	}
	w.follower.children = children
	return children
}

// someOf returns up to n neighbours, from a random place.
func (w *wallSampler) someOf(children []*child, n int) []*child {
	if len(children) <= n {
		return children
	}
	return children[w.random.IntN(len(children)-n+1):][:n]
}
