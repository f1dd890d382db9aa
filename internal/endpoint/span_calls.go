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

// calls finds the ends of calls between services.
type calls struct {
	recent recentSpans
	// Most server spans wait in vain for a parent that goes to another receiver. In
	// a queue of their own they take no room from client spans.
	clients, servers heldQueue
	links            linkSampler
}

// held is a span whose caller's end is not yet known.
type held struct {
	link  callgraph.Link // with the caller's endpoint and function, as far as known
	own   *site
	since time.Time
	// caller is the calling service. For a server span it is empty until the parent
	// is seen.
	caller string
	next   int64 // the ancestor to look at
	steps  int
}

func (h *held) cost() int { return heldCost + len(h.own.function) + len(h.link.Function) }

type heldQueue struct {
	spans []*held // the oldest first
	bytes int
}

// add takes a span, whose linkID is that of link.
func (c *calls) add(at site, link callgraph.Link, parent int64, now time.Time) {
	c.age(now)
	own := c.recent.add(link.ID, parent, at, now)
	switch {
	case at.kind == SpanClient:
		link.Function = own.function
		c.hold(&c.clients, &held{link: link, own: own, since: now, caller: own.service, next: parent}, now)
	case at.kind == SpanServer && parent != noParent:
		c.hold(&c.servers, &held{link: link, own: own, since: now, next: parent}, now)
		link.ID, link.Served, link.Endpoint = parent, true, own.endpoint
		c.links.add(own.service, link, now)
	}
}

// age lets held spans look at a generation before it is forgotten.
func (c *calls) age(now time.Time) {
	if c.recent.due(now) {
		c.sweep(&c.clients, now, maxHeldBytes)
		c.sweep(&c.servers, now, maxHeldBytes)
		c.recent.age(now)
	}
}

func (c *calls) hold(q *heldQueue, h *held, now time.Time) {
	if c.follow(h) {
		c.finish(h, now)
		return
	}
	q.spans = append(q.spans, h)
	if q.bytes += h.cost(); q.bytes > maxHeldBytes {
		c.sweep(q, now, maxHeldBytes*3/4)
	}
}

// sweep finishes the spans that are resolved or have waited long enough, and then
// the oldest of the rest until no more than room bytes are held.
func (c *calls) sweep(q *heldQueue, now time.Time, room int) {
	q.bytes = 0
	q.spans = slices.DeleteFunc(q.spans, func(h *held) bool {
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
	if q.spans = slices.Delete(q.spans, 0, n); len(q.spans) == 0 {
		q.spans = nil
	}
}

// follow goes up through the ancestors that have come, and reports whether there
// is nothing more to learn.
func (c *calls) follow(h *held) bool {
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
			if ancestor, found = c.recent.find(^h.next); !found || ancestor.service != h.caller {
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

func (c *calls) finish(h *held, now time.Time) {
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

// take returns the finished links by service. If it is the last, all are finished.
func (c *calls) take(now time.Time, last bool) map[string][]callgraph.Link {
	room := maxHeldBytes
	if last {
		room = 0
	}
	c.sweep(&c.clients, now, room)
	c.sweep(&c.servers, now, room)
	c.age(now)
	return c.links.take(now)
}
