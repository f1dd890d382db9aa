package sampler

import (
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
)

const (
	// maxAncestors is how far up a goroutine looks for a label.
	maxAncestors = 3
	// inheritFor is how long a goroutine may share its parent's label without its
	// parent being seen to wait for it.
	inheritFor = time.Second
	// maxOrphans bounds the children that are marked when their parent returns. That many are enough
	// to tell whether their go statement is fire-and-forget.
	maxOrphans = 16
	// orphanGrace is how long a goroutine may take to exit after it has woken its parent.
	orphanGrace = 10 * time.Millisecond
)

// child is a goroutine that may be doing part of its parent's job.
type child struct {
	id, parent uint64
	slot       *slot
	statement  *goStatement
	firstSeen  time.Duration // 0 if it is older than the sampling
	lastAbsent time.Duration // when its slot was last seen without it

	// These describe the parent's last wait during this child's life.
	waitStack  uint64 // its stackInfo.id
	waitSeen   time.Duration
	waitSeq    uint8
	waitDepth  process.Addr  // bytes in the parent's stack
	orphanedAt time.Duration // when the parent was seen to have returned from there
	outlived   bool          // the parent has passed that wait while this child lived

	position int32 // among its siblings
}

// inherits reports whether c may still be working for its parent's request.
func (c *child) inherits(at time.Duration) bool {
	return !c.outlived && (c.waitStack != 0 || c.firstSeen > 0 && at-c.firstSeen < inheritFor)
}

// goroutineTree records which goroutine started which, as of each slot's last read.
type goroutineTree struct {
	code *codeIndex
	byID map[uint64]*child
	// siblings groups children by their parent's id. Before Go 1.21 a g does not record its parent,
	// so they are grouped by the address of their go statement.
	siblings map[uint64][]*child
	// ended stay in byID until the CPU samples of their time have been drained.
	ended []*child
}

func newGoroutineTree(code *codeIndex) *goroutineTree {
	return &goroutineTree{code: code, byID: map[uint64]*child{}, siblings: map[uint64][]*child{}}
}

func (t *goroutineTree) knowsParents() bool { return t.code.layout.G.ParentID != 0 }

func (t *goroutineTree) siblingKey(c *child) uint64 {
	if t.knowsParents() {
		return c.parent
	}
	return uint64(c.statement.pc)
}

// noteReturn marks the children of parent as orphaned if it has ended, or if it is parked with a
// shallower stack than when it waited for them. g is the new content of its slot.
func (t *goroutineTree) noteReturn(parent uint64, g goruntime.G, now time.Duration) {
	gone := g.ID != parent || g.Status == goruntime.Dead
	if !t.knowsParents() || !gone && g.Status != goruntime.Waiting {
		return
	}
	children := t.siblings[parent]
	for _, c := range children[max(len(children)-maxOrphans, 0):] {
		if c.orphanedAt == 0 && c.waitStack != 0 && (gone || g.StackHi-g.SP < c.waitDepth) {
			c.orphanedAt = now
		}
	}
}

// replace notes that a slot now holds g, which may be dead.
func (t *goroutineTree) replace(s *slot, g goruntime.G, now time.Duration) {
	if old := s.child; old != nil {
		if old.orphanedAt > 0 && s.seen >= old.orphanedAt+orphanGrace {
			old.statement.detached++
		} else if old.waitStack != 0 {
			old.statement.joined++
		}
		key := t.siblingKey(old)
		t.siblings[key] = swapRemove(t.siblings[key], old.position, func(c *child) *int32 { return &c.position })
		if len(t.siblings[key]) == 0 {
			delete(t.siblings, key)
		}
		s.child, t.ended = nil, append(t.ended, old)
	}
	if g.Status == goruntime.Dead {
		return
	}
	if statement := t.code.statementAt(g.GoPC); statement != nil {
		c := &child{id: g.ID, parent: g.ParentID, slot: s, statement: statement, firstSeen: now, lastAbsent: s.seen}
		if s.stratum == nil {
			c.lastAbsent = now // every pass looks for new slots
		}
		key := t.siblingKey(c)
		c.position = int32(len(t.siblings[key]))
		s.child, t.siblings[key] = c, append(t.siblings[key], c)
		if c.parent != 0 {
			t.byID[c.id] = c
		}
	}
}

// dropEnded forgets the goroutines that have ended.
func (t *goroutineTree) dropEnded() {
	for _, c := range t.ended {
		if t.byID[c.id] == c {
			delete(t.byID, c.id)
		}
	}
	t.ended = nil
}

// lineage is a goroutine at one time, and the ancestors whose label it may share.
type lineage struct {
	at        time.Duration
	ids       [1 + maxAncestors]uint64    // its own first; 0 past the last
	firstSeen [maxAncestors]time.Duration // of ids[i], which ids[i+1] started
}

func (t *goroutineTree) lineage(g goruntime.G, at time.Duration) lineage {
	l := lineage{at: at}
	l.ids[0] = g.ID
	c := t.byID[g.ID]
	if c == nil && g.ParentID != 0 && t.code.statementAt(g.GoPC) != nil {
		c = &child{parent: g.ParentID, firstSeen: at} // it is too new for any pass to have seen
	}
	for i := 0; i < maxAncestors && c != nil && c.inherits(at); i++ {
		l.ids[i+1], l.firstSeen[i] = c.parent, min(c.firstSeen, at)
		c = t.byID[c.parent]
	}
	return l
}

// label returns the goroutine's own label, or else that of the nearest ancestor
// with one, provided that the ancestor has had it since it started its child.
func (l *lineage) label(ask Labeller) callgraph.Label {
	for i, id := range l.ids {
		if id == 0 {
			break
		}
		label, ok := ask(id, int64(l.at))
		if !ok {
			continue
		}
		// The ancestor may since have begun another request with the same label. Checking a few
		// instants in the child's life usually finds the gap between the two.
		const steps = 4
		for step := time.Duration(0); i > 0 && step < steps; step++ {
			born := l.firstSeen[i-1]
			if then, ok := ask(id, int64(born+(l.at-born)*step/steps)); !ok || then != label {
				return callgraph.Label{}
			}
		}
		return label
	}
	return callgraph.Label{}
}
