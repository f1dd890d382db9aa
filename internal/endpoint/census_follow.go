package endpoint

import (
	"math"
	"time"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
)

const (
	// A request whose end no probe awaits is looked at each time that it has grown older
	// by this part, which puts its duration within half of that.
	lookEvery = 1.0 / 8
	// Looks are at least this far apart for each followed request, which bounds their cost.
	lookSpacing = 25 * time.Microsecond
)

// followedRequest is a request whose end the census waits for.
type followedRequest struct {
	record record
	writer writerIdentity
	long   bool
	shared bool  // the kernel's table has it too
	alive  int64 // the last time at which it is known to have been running
}

func (r *followedRequest) sighting() sighting {
	if r.long {
		return long
	}
	return followed
}

func (r *followedRequest) due() int64 {
	return r.alive + max(int64(lookEvery*float64(r.alive-int64(r.record.Start))), int64(time.Millisecond))
}

func (c *census) follow(h *handler, r *record, alive int64, shared bool) {
	h.followedRequest, c.nextLook = &followedRequest{record: *r, alive: alive, shared: shared}, min(c.nextLook, alive+int64(time.Millisecond))
	h.writer = c.describer.identify(r)
	c.describer.readPattern(&h.record)
	c.followed[r.Goid] = h
}

// adopt follows requests that the probes have seen begin. The caller must then read the
// probes' events, in case one ended before its stack was read. It returns those that
// cannot be followed yet, because no goroutine has been seen at rest in a request.
func (c *census) adopt(open []record) (left []record, _ error) {
	now := bpf.Now()
	addrs, byAddr := make([]process.Addr, len(open)), map[process.Addr]*record{}
	for i := range open {
		addrs[i] = process.Addr(open[i].G)
		byAddr[addrs[i]] = &open[i]
	}
	c.changed = c.changed[:0]
	err := c.readGs(addrs, func(addr process.Addr, g goruntime.G) {
		r, frames := byAddr[addr], c.finder.of(&g)
		if g.ID != r.Goid || g.Status == goruntime.Dead || frames == nil {
			return
		}
		h := c.handlers[g.ID]
		if h == nil {
			h = &handler{addr: addr, frames: frames}
			c.handlers[g.ID] = h
		}
		c.end(h, int64(r.Start), false)
		if int64(r.Start) > c.lastPass || h.fingerprint == 0 {
			h.passes = 0 // they were not of this request
		}
		h.fingerprint = 0
		c.follow(h, r, now, true)
		c.note(h, g, now)
	})
	if err == nil {
		err = c.readStacks(now)
	}
	for i := range open {
		if h := c.followed[open[i].Goid]; h == nil || h.fingerprint == 0 {
			c.release(open[i].Goid)
			left = append(left, open[i])
		}
	}
	return left, err
}

// lookAtDue reads the followed requests that are due, or will be soon, and sets nextLook.
func (c *census) lookAtDue() error {
	now := bpf.Now()
	err := c.look(func(r *followedRequest) bool { return r.alive+(r.due()-r.alive)/2 <= now })
	c.nextLook = math.MaxInt64
	for _, h := range c.followed {
		c.nextLook = min(c.nextLook, h.due())
	}
	c.nextLook = max(c.nextLook, now+int64(len(c.followed))*int64(lookSpacing))
	return err
}

// look reads the followed requests that are wanted.
func (c *census) look(wanted func(*followedRequest) bool) error {
	now := bpf.Now()
	var addrs []process.Addr
	byAddr := map[process.Addr]*handler{}
	for _, h := range c.followed {
		if wanted(h.followedRequest) {
			addrs, byAddr[h.addr] = append(addrs, h.addr), h
		}
	}
	c.changed = c.changed[:0]
	err := c.readGs(addrs, func(addr process.Addr, g goruntime.G) {
		if h := byAddr[addr]; g.ID == h.record.Goid && g.Status != goruntime.Dead {
			delete(byAddr, addr)
			h.moved = h.alive + (now-h.alive)/2
			c.note(h, g, now)
		}
	})
	if err == nil {
		err = c.readStacks(now)
	}
	if err != nil {
		return err
	}
	for _, h := range byAddr {
		delete(c.handlers, h.record.Goid)
		c.end(h, now, true)
	}
	return nil
}

// end reports that a handler's followed request, if it has one, was over by some time.
func (c *census) end(h *handler, by int64, died bool) {
	if r := h.followedRequest; r != nil {
		c.release(r.record.Goid)
		r.record.End = uint64(r.alive + max(by-r.alive, 0)/2)
		c.ended(r, died)
	}
}

// release stops following a goroutine's request.
func (c *census) release(goroutine uint64) {
	if h := c.followed[goroutine]; h != nil {
		delete(c.followed, goroutine)
		h.followedRequest, h.passes = nil, longPasses
	}
}
