package endpoint

import (
	"slices"
	"time"
)

const (
	// generationRequests ends a generation early. That is safe because the spans of one request end
	// together, so they come in one batch or in two consecutive ones.
	generationRequests = 1 << 13
	maxAwaiting        = 256 // under one ancestor
	maxSiblings        = 8   // that a span is compared with
)

// A spanRequest is a server span, and how it was counted.
type spanRequest struct {
	outcome
	service       *spanService
	name, handler string
	routed, rpc   bool // routed means that the name was not guessed
	start, end    time.Time
	took          time.Duration
	weight        float64
	id, parent    int64
	remote        bool
	scope         uint64 // a hash of the instrumentation's name

	slot    *timeSlot // nil unless it is counted there
	counted int64     // its weight, rounded
	stored  bool      // a span inside it has been stored in its place
}

// absorb copies into r what a span inside it knows better. A server's own span often lacks the route
// that the router's has, and sees a failed RPC as a 200.
func (r *spanRequest) absorb(inner *spanRequest) {
	if inner.routed && (!r.routed || inner.rpc && !r.rpc) {
		r.name, r.handler, r.routed = inner.name, inner.handler, true
	}
	if inner.name == r.name && r.handler == "" {
		r.handler = inner.handler
	}
	if inner.name == r.name && !r.failed && (inner.failed || inner.rpc) {
		r.outcome, r.rpc = inner.outcome, inner.rpc
	}
}

// encloses reports whether two spans with one parent are of one request. A middleware
// that reads the caller's headers again makes its span a sibling of the server's.
func (r *spanRequest) encloses(other *spanRequest) bool {
	return r.parent == other.parent && r.scope != other.scope && !r.start.After(other.start) && !r.start.Add(r.took).Before(other.start.Add(other.took))
}

type spanKey struct {
	service *spanService
	id      int64
}

// nesting counts a request once, even if several layers of a service each made a server span for it.
// Each span is counted when it arrives, and retracted when an enclosing one does. If it has been
// stored by then, it stands for the request and the enclosing one is not counted.
type nesting struct {
	recent     *recentSpans
	young, old requestGeneration
	born       time.Time
}

type requestGeneration struct {
	byID map[spanKey]*spanRequest
	// awaiting holds requests by their nearest ancestor that is not a known internal span.
	awaiting map[spanKey][]*spanRequest
}

// addServer counts a server span, and reports whether there was room for it.
func (n *nesting) addServer(r *spanRequest, now time.Time) bool {
	n.age(now)
	if n.young.byID == nil {
		n.young.byID = map[spanKey]*spanRequest{}
	}
	above, nested := spanKey{r.service, r.parent}, false
	if !r.remote {
		above, nested = n.climb(above)
	}
	inside, outer := n.takeLocal(spanKey{r.service, r.id}), n.find(above)
	n.young.byID[spanKey{r.service, r.id}] = r
	if !nested && r.parent != noParent {
		siblings := n.take(above)
		for i := len(siblings) - 1; i >= max(len(siblings)-maxSiblings, 0) && !nested; i-- {
			if other := siblings[i]; other.encloses(r) {
				outer, nested = other, true
			} else if r.encloses(other) {
				inside, siblings = append(inside, other), slices.Delete(siblings, i, i+1)
			}
		}
		if !nested {
			siblings = append(siblings, r)
		}
		n.await(above, siblings)
	}
	r.stored = retractInner(r, inside)
	if nested {
		amend(outer, r)
		return true
	}
	return r.stored || r.service.periods.count(r, now)
}

// addInternal handles an internal span, which may be the link between two server spans. The requests
// that awaited it move on to its ancestor.
func (n *nesting) addInternal(span spanKey, parent int64) {
	inside := n.takeLocal(span)
	if len(inside) == 0 {
		return
	}
	if above, nested := n.climb(spanKey{span.service, parent}); nested {
		amend(n.find(above), inside...)
	} else if above.id != noParent {
		n.await(above, append(n.take(above), inside...))
	}
}

// retractInner retracts the requests inside outer, which is nil if it has been forgotten. It reports
// whether any of them has been stored already.
func retractInner(outer *spanRequest, inside []*spanRequest) (stored bool) {
	for _, inner := range inside {
		if inner.slot != nil && !inner.service.periods.retract(inner) || inner.stored {
			stored = true
		}
		if outer != nil {
			outer.absorb(inner)
		}
	}
	return stored
}

// amend is retractInner for an outer request that has been counted, and must be counted anew.
func amend(outer *spanRequest, inside ...*spanRequest) {
	open := outer != nil && outer.service.periods.retract(outer)
	stored := retractInner(outer, inside)
	if open && stored {
		outer.stored = true
	} else if open {
		outer.service.periods.add(outer)
	}
}

// climb goes up from a span through the internal spans of its service. It returns where
// that ends, and whether that is a server span of the service.
func (n *nesting) climb(at spanKey) (_ spanKey, isServer bool) {
	for steps := 0; at.id != noParent && steps < maxAncestors; steps++ {
		ancestor, found := n.recent.find(at.id)
		if found && ancestor.service != at.service.name {
			ancestor, found = n.recent.find(^at.id)
		}
		found = found && ancestor.service == at.service.name
		if !found || ancestor.kind != SpanInternal {
			return at, found && ancestor.kind == SpanServer
		}
		at.id = ancestor.parent
	}
	return at, false
}

func (n *nesting) find(span spanKey) *spanRequest {
	if r := n.young.byID[span]; r != nil {
		return r
	}
	return n.old.byID[span]
}

func (n *nesting) take(ancestor spanKey) []*spanRequest {
	requests := n.young.awaiting[ancestor]
	if old := n.old.awaiting[ancestor]; old != nil {
		requests = append(old, requests...)
	}
	delete(n.young.awaiting, ancestor)
	delete(n.old.awaiting, ancestor)
	return requests
}

// takeLocal is take without the requests that say they came over the network.
func (n *nesting) takeLocal(ancestor spanKey) []*spanRequest {
	return slices.DeleteFunc(n.take(ancestor), func(r *spanRequest) bool { return r.remote })
}

func (n *nesting) await(ancestor spanKey, requests []*spanRequest) {
	if n.young.awaiting == nil {
		n.young.awaiting = map[spanKey][]*spanRequest{}
	}
	n.young.awaiting[ancestor] = requests[max(len(requests)-maxAwaiting, 0):]
}

// age forgets the old generation once the young one has ended.
func (n *nesting) age(now time.Time) {
	switch lived := now.Sub(n.born); {
	case lived >= 2*generationAge:
		n.young, n.old, n.born = requestGeneration{}, requestGeneration{}, now
	case lived >= generationAge || len(n.young.byID) >= generationRequests:
		n.young, n.old, n.born = requestGeneration{}, n.young, now
	}
}
