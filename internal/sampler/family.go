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
	// youngFor is how long a goroutine may share its parent's label without its
	// parent being seen to wait for it.
	youngFor = time.Second
	// maxOrphans of one goroutine's children are enough to judge their go statement by.
	maxOrphans = 16
	// orphanGrace is how long a goroutine may take to exit after it has woken its parent.
	orphanGrace = 10 * time.Millisecond
)

// child is a goroutine that may be doing part of its parent's job.
type child struct {
	id, parent uint64
	slot       *slot
	site       *site
	born       time.Duration // when it was first seen; 0 if it is older than the sampling
	unborn     time.Duration // when its slot was last seen without it

	// The last wait of its parent's that it was alive in.
	waitPlace uint64
	waitSeen  time.Duration
	waitSeq   uint8
	waitDepth process.Addr  // of the parent's stack there
	orphaned  time.Duration // when the parent was seen to have returned from there
	outlived  bool          // the parent has got past that place without it

	position int32 // among its siblings
}

// inherits reports whether c may still be working for its parent's request.
func (c *child) inherits(at time.Duration) bool {
	return !c.outlived && (c.waitPlace != 0 || c.born > 0 && at-c.born < youngFor)
}

// family is who started whom, as of each slot's last read.
type family struct {
	code *code
	byID map[uint64]*child
	// siblings are by the parent's id. Before Go 1.21 they are by the address of
	// their go statement.
	siblings map[uint64][]*child
	// ended stay in byID until the CPU samples of their time have been drained.
	ended []*child
}

func newFamily(code *code) *family {
	return &family{code: code, byID: map[uint64]*child{}, siblings: map[uint64][]*child{}}
}

func (f *family) knowsParents() bool { return f.code.layout.G.ParentID != 0 }

func (f *family) key(c *child) uint64 {
	if f.knowsParents() {
		return c.parent
	}
	return uint64(c.site.pc)
}

// noteReturn marks the children of a goroutine that has ended, or that now waits
// higher up its stack than where it waited while they were alive. g is what its
// slot holds now.
func (f *family) noteReturn(parent uint64, g goruntime.G, now time.Duration) {
	gone := g.ID != parent || g.Status == goruntime.Dead
	if !f.knowsParents() || !gone && g.Status != goruntime.Waiting {
		return
	}
	children := f.siblings[parent]
	for _, c := range children[max(len(children)-maxOrphans, 0):] {
		if c.orphaned == 0 && c.waitPlace != 0 && (gone || g.StackHi-g.SP < c.waitDepth) {
			c.orphaned = now
		}
	}
}

// replace notes that a slot now holds g, which may be dead.
func (f *family) replace(s *slot, g goruntime.G, now time.Duration) {
	if old := s.child; old != nil {
		if old.orphaned > 0 && s.seen >= old.orphaned+orphanGrace {
			old.site.detached++
		} else if old.waitPlace != 0 {
			old.site.joined++
		}
		key := f.key(old)
		rest := f.siblings[key]
		last := rest[len(rest)-1]
		rest[old.position], last.position = last, old.position
		if rest[len(rest)-1] = nil; len(rest) > 1 {
			f.siblings[key] = rest[:len(rest)-1]
		} else {
			delete(f.siblings, key)
		}
		s.child, f.ended = nil, append(f.ended, old)
	}
	if g.Status == goruntime.Dead {
		return
	}
	if site := f.code.site(g.GoPC); site != nil {
		c := &child{id: g.ID, parent: g.ParentID, slot: s, site: site, born: now, unborn: s.seen}
		if s.stratum == nil {
			c.unborn = now // every pass looks for new slots
		}
		key := f.key(c)
		c.position = int32(len(f.siblings[key]))
		s.child, f.siblings[key] = c, append(f.siblings[key], c)
		if c.parent != 0 {
			f.byID[c.id] = c
		}
	}
}

// forget drops the goroutines that have ended.
func (f *family) forget() {
	for _, c := range f.ended {
		if f.byID[c.id] == c {
			delete(f.byID, c.id)
		}
	}
	f.ended = nil
}

// lineage is a goroutine at one time, and the ancestors whose label it may share.
type lineage struct {
	at   time.Duration
	ids  [1 + maxAncestors]uint64    // its own first; 0 past the last
	born [maxAncestors]time.Duration // of ids[i], which ids[i+1] started
}

func (f *family) lineage(g goruntime.G, at time.Duration) lineage {
	l := lineage{at: at}
	l.ids[0] = g.ID
	c := f.byID[g.ID]
	if c == nil && g.ParentID != 0 && f.code.site(g.GoPC) != nil {
		c = &child{parent: g.ParentID, born: at} // it is too new for any pass to have seen
	}
	for i := 0; i < maxAncestors && c != nil && c.inherits(at); i++ {
		l.ids[i+1], l.born[i] = c.parent, min(c.born, at)
		c = f.byID[c.parent]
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
		// Two requests can have one label, so a gap between them is looked for.
		const steps = 4
		for step := time.Duration(0); i > 0 && step < steps; step++ {
			born := l.born[i-1]
			if then, ok := ask(id, int64(born+(l.at-born)*step/steps)); !ok || then != label {
				return callgraph.Label{}
			}
		}
		return label
	}
	return callgraph.Label{}
}
