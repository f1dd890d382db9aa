package endpoint

import (
	"maps"
	"slices"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
)

const (
	// A request is long if this many passes saw it. Its start is then known to within a
	// sixth of its duration, and better the longer it lasts.
	longPasses = 4
	// atOnce is how many goroutines or stacks are read into one buffer.
	atOnce = 2048
	// maxUnwinds bounds a pass's attempts to learn where the server's frames lie. What
	// taught nothing is tried again after retryUnwinds passes.
	maxUnwinds, retryUnwinds = 32, 64
)

// handler is a goroutine that a server started, as it was last read.
type handler struct {
	addr        process.Addr
	g           goruntime.G
	frames      *serverFrames
	fingerprint uint64 // of its request; 0 if it is in none, or that is not known
	moved       int64  // about when g last changed; 0 if it has not been seen to
	pass        int    // the last that came by

	// The rest is of its present request.
	start  int64 // as moved was when it was first seen
	passes int
	*followedRequest
}

// census reads the server's goroutines, at no cost to the target, while requests are
// sampled. It finds every long request, so that a slow endpoint is counted whole beside
// a busy one. It also follows to their end the few that outlast a window, for which the
// probes would have to stay.
type census struct {
	image     *process.Image
	layout    *goruntime.Layout
	finder    frameFinder
	describer describer
	// found is told of a long request, may give it the probes' record instead, and reports
	// whether the kernel has it. ended is told of a followed one that is over, and whether
	// its goroutine is too.
	found func(*record) bool
	ended func(r *followedRequest, died bool)

	gs       []process.Addr
	handlers map[uint64]*handler // by goroutine id
	followed map[uint64]*handler // those that have a followedRequest
	passes   int
	lastPass int64 // 0 unless it was a moment ago
	nextLook int64

	batch   process.Batch
	changed []change
}

// change is a goroutine whose stack is to be read.
type change struct {
	*handler
	now goruntime.G
}

func newCensus(s *servers, layout *goruntime.Layout) *census {
	return &census{
		image: s.image, layout: layout, finder: newFrameFinder(s.image), describer: newDescriber(s),
		handlers: map[uint64]*handler{}, followed: map[uint64]*handler{},
	}
}

// pause forgets all but the followed requests, until the next pass.
func (c *census) pause() {
	c.handlers, c.lastPass, c.batch = maps.Clone(c.followed), 0, process.Batch{}
}

// pass reads every goroutine.
func (c *census) pass() error {
	more, err := c.layout.NewGs(c.image, len(c.gs))
	if c.gs = append(c.gs, more...); err != nil {
		return err
	}
	if c.passes++; c.passes%retryUnwinds == 0 {
		clear(c.finder.tried)
	}
	now := bpf.Now()
	var between int64
	if c.lastPass != 0 {
		between = c.lastPass + (now-c.lastPass)/2
	}
	c.lastPass, c.changed = now, c.changed[:0]
	err = c.readGs(c.gs, func(addr process.Addr, g goruntime.G) {
		if g.Status == goruntime.Dead {
			return
		}
		h := c.handlers[g.ID]
		if h == nil {
			frames := c.finder.of(&g)
			if frames == nil {
				return
			}
			h = &handler{addr: addr, frames: frames}
			c.handlers[g.ID] = h
		}
		if h.pass = c.passes; g != h.g || g.Status == goruntime.Running {
			h.moved = between
		}
		c.note(h, g, now)
	})
	if err != nil {
		return err
	}
	if err := c.readStacks(now); err != nil {
		return err
	}
	search := true // which takes about a millisecond
	for id, h := range c.handlers {
		if h.pass != c.passes {
			c.end(h, now, true)
			delete(c.handlers, id)
		} else if h.passes++; h.fingerprint != 0 && h.passes == longPasses {
			search = !c.takeLong(h, search) && search
		}
	}
	return nil
}

func (c *census) readGs(addrs []process.Addr, each func(process.Addr, goruntime.G)) error {
	for some := range slices.Chunk(addrs, atOnce) {
		c.batch.Reset()
		for _, addr := range some {
			c.batch.Add(addr, c.layout.GBytes())
		}
		if err := c.batch.Read(c.image.Process); err != nil {
			return err
		}
		for i, addr := range some {
			if bytes := c.batch.Bytes(i); bytes != nil {
				each(addr, c.layout.DecodeG(bytes))
			}
		}
	}
	return nil
}

// note takes a fresh copy of a handler's g. One that has not run is where it was.
func (c *census) note(h *handler, g goruntime.G, now int64) {
	if g != h.g || g.Status == goruntime.Running || h.followedRequest != nil && h.fingerprint == 0 {
		c.changed = append(c.changed, change{h, g})
	} else if h.followedRequest != nil {
		h.alive = now
	}
}

// readStacks finds out which requests the changed goroutines are in.
func (c *census) readStacks(now int64) error {
	unwinds := 0
	for _, ch := range c.changed {
		if unwinds < maxUnwinds && ch.fingerprint == 0 && c.finder.learn(ch.frames, &ch.now) {
			unwinds++
		}
	}
	for some := range slices.Chunk(c.changed, atOnce) {
		if err := c.compare(some, now); err != nil {
			return err
		}
	}
	return nil
}

func (c *census) compare(changed []change, now int64) error {
	c.batch.Reset()
	for _, ch := range changed {
		c.batch.Add(ch.now.StackHi-process.Addr(ch.frames.depth), ch.frames.depth)
	}
	if err := c.batch.Read(c.image.Process); err != nil {
		return err
	}
	for i, ch := range changed {
		h, end := ch.handler, c.batch.Bytes(i)
		fingerprint := c.finder.fingerprint(h.frames, &ch.now, end, ch.now.StackHi)
		same := fingerprint == h.fingerprint
		if !same && ch.now.StackHi != h.g.StackHi {
			same = c.finder.fingerprint(h.frames, &ch.now, end, h.g.StackHi) == h.fingerprint
		}
		switch {
		case h.followedRequest != nil && h.fingerprint == 0:
			same = true // this is the first look
		case !same && h.followedRequest != nil && c.stackMoved(h.addr, &ch.now):
			continue
		}
		if !same {
			c.end(h, now, false)
			h.start, h.passes = h.moved, 0
		} else if h.followedRequest != nil && h.fingerprint != 0 && c.describer.isHijacked(&h.record) {
			c.end(h, now, false) // though its handler goes on
		} else if h.followedRequest != nil {
			h.alive = now
		}
		h.g, h.fingerprint = ch.now, fingerprint
	}
	return nil
}

// stackMoved reports whether the stack that was read may have been a discarded one.
func (c *census) stackMoved(addr process.Addr, g *goruntime.G) bool {
	bytes := make([]byte, c.layout.GBytes())
	if c.image.Process.Read(addr, bytes) != nil {
		return false
	}
	now := c.layout.DecodeG(bytes)
	return now.ID == g.ID && now.Status != goruntime.Dead && now.StackHi != g.StackHi
}

// takeLong follows a request that has proved long, and reports whether it had to search
// for it. One that the census could not have found by itself is left to the windows, also
// if one of them saw it, since it must then stand for the others of its kind.
func (c *census) takeLong(h *handler, search bool) (searched bool) {
	if h.followedRequest == nil && h.start == 0 {
		return false // it was running before the census began
	}
	r, searched := c.describer.find(h.frames, &h.g, search)
	if r == nil {
		if !search {
			h.passes-- // so that the next pass tries again
		}
		return searched
	}
	if h.followedRequest == nil {
		r.G, r.Goid, r.Start = uint64(h.addr), h.g.ID, uint64(h.start)
		shared := c.found(r)
		c.follow(h, r, c.lastPass, shared)
	}
	h.long = true
	return searched
}
