package endpoint

import (
	"cmp"
	"encoding/binary"
	"slices"
	"time"

	"github.com/probe/probe/internal/callgraph"
)

const (
	// holdFor is how long a call waits for ancestors, which end after it does.
	holdFor = 30 * time.Second
	// maxHeldBytes bounds each of the two queues.
	maxHeldBytes = 2 << 20
	heldCost     = 160
	// maxAncestors ends a walk through spans that name each other as parents.
	maxAncestors = 256
)

// callLinker finds both ends of the calls between services, and turns them into links.
type callLinker struct {
	recent recentSpans
	// Most server spans wait in vain, for a parent that goes to another receiver. With a queue of
	// their own they take no room from client spans.
	clients, servers heldQueue
	links            linkSampler
}

// heldSpan is a span that waits for its ancestors, which say where the call was made.
type heldSpan struct {
	link  callgraph.Link // with the caller's endpoint and function, as far as known
	own   *spanOrigin
	since time.Time
	// caller is the calling service. For a server span it is empty until the parent
	// is seen.
	caller string
	next   int64 // the ancestor to look at
	steps  int
}

func (h *heldSpan) cost() int { return heldCost + len(h.own.function) + len(h.link.Function) }

type heldQueue struct {
	spans []*heldSpan // the oldest first
	bytes int
}

// add takes a span. link.ID is its linkID.
func (c *callLinker) add(at spanOrigin, link callgraph.Link, parent int64, now time.Time) {
	c.age(now)
	own := c.recent.add(link.ID, parent, at, now)
	switch {
	case at.kind == SpanClient:
		link.Function = own.function
		c.hold(&c.clients, &heldSpan{link: link, own: own, since: now, caller: own.service, next: parent}, now)
	case at.kind == SpanServer && parent != noParent:
		c.hold(&c.servers, &heldSpan{link: link, own: own, since: now, next: parent}, now)
		link.ID, link.Served, link.Endpoint = parent, true, own.endpoint
		c.links.add(own.service, link, now)
	}
}

// age forgets the old generation of spans when that is due, after a last look at it.
func (c *callLinker) age(now time.Time) {
	if c.recent.due(now) {
		c.sweep(&c.clients, now, maxHeldBytes)
		c.sweep(&c.servers, now, maxHeldBytes)
		c.recent.age(now)
	}
}

func (c *callLinker) hold(q *heldQueue, h *heldSpan, now time.Time) {
	if c.follow(h) {
		c.finish(h, now)
		return
	}
	q.spans = append(q.spans, h)
	q.bytes += h.cost()
	if q.bytes > maxHeldBytes {
		c.sweep(q, now, maxHeldBytes*3/4)
	}
}

// sweep finishes the spans that are resolved or have waited long enough, and then
// the oldest of the rest until no more than room bytes are held.
func (c *callLinker) sweep(q *heldQueue, now time.Time, room int) {
	q.bytes = 0
	q.spans = slices.DeleteFunc(q.spans, func(h *heldSpan) bool {
		if c.follow(h) || now.Sub(h.since) >= holdFor {
			c.finish(h, now)
			return true
		}
		q.bytes += h.cost()
		return false
	})
	n := 0
	for ; q.bytes > room; n++ {
		q.bytes -= q.spans[n].cost()
		c.finish(q.spans[n], now)
	}
	q.spans = slices.Delete(q.spans, 0, n)
	if len(q.spans) == 0 {
		q.spans = nil
	}
}

// follow walks up through the ancestors that have arrived, and reports whether there is nothing more
// to learn.
func (c *callLinker) follow(h *heldSpan) bool {
	for ; h.next != noParent && h.steps < maxAncestors; h.steps++ {
		ancestor, found := c.recent.find(h.next)
		if !found {
			return false
		}
		if h.caller == "" {
			if ancestor.service == h.own.service || ancestor.kind == SpanClient || ancestor.kind == SpanStorage {
				return true
			}
			h.caller = ancestor.service
		}
		if ancestor.service != h.caller {
			ancestor, found = c.recent.find(^h.next) // see recentSpans.has
			if !found || ancestor.service != h.caller {
				return true
			}
		}
		h.link.Function = cmp.Or(h.link.Function, ancestor.function)
		if ancestor.kind == SpanServer {
			h.link.Endpoint = ancestor.endpoint
			return true
		}
		h.next = ancestor.parent
	}
	return true
}

func (c *callLinker) finish(h *heldSpan, now time.Time) {
	switch {
	case h.own.kind == SpanClient:
		c.links.add(h.caller, h.link, now)
	case h.caller != "":
		// Without client spans one parent can make many calls, which its id would not
		// tell apart. So both ends get an id that comes from the server span's.
		var span [8]byte
		binary.BigEndian.PutUint64(span[:], uint64(h.link.ID))
		link := h.link
		link.ID = linkID([16]byte{}, span)
		c.links.add(h.caller, link, now)
		link.Served, link.Endpoint, link.Function = true, h.own.endpoint, ""
		c.links.add(h.own.service, link, now)
	}
}

// take returns the finished links by service. If last is set, it finishes them all.
func (c *callLinker) take(now time.Time, last bool) map[string][]callgraph.Link {
	room := maxHeldBytes
	if last {
		room = 0
	}
	c.sweep(&c.clients, now, room)
	c.sweep(&c.servers, now, room)
	c.age(now)
	return c.links.take(now)
}
