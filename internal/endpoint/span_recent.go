package endpoint

import (
	"strings"
	"time"
)

const (
	// A generation of recent spans ends at whichever of these limits comes first. The age is as long
	// as the Go SDK's exporters retry.
	generationAge   = time.Minute
	generationSpans = 100_000
	generationBytes = 1 << 20 // in origins
	originCost      = 192

	noParent = -1
)

// spanOrigin is where a span came from, which many spans have in common.
type spanOrigin struct {
	service            string
	endpoint, function string // only a server span has an endpoint
	kind               SpanKind
}

type recentSpan struct {
	*spanOrigin
	parent int64
}

// recentSpans remembers spans by their linkID, for one to two generations.
type recentSpans struct {
	young, old  map[int64]recentSpan
	born        time.Time
	origins     map[spanOrigin]*spanOrigin // those of the young generation
	originBytes int
}

func (r *recentSpans) find(id int64) (recentSpan, bool) {
	if s, found := r.young[id]; found {
		return s, true
	}
	s, found := r.old[id]
	return s, found
}

// has reports whether a span has been added. Under Zipkin's propagation the two
// ends of a call share an id, and the second to come is kept under its complement.
func (r *recentSpans) has(id int64, service string, kind SpanKind) bool {
	s, found := r.find(id)
	if found && (s.service != service || s.kind != kind) {
		s, found = r.find(^id)
	}
	return found && s.service == service && s.kind == kind
}

// add remembers a span, and returns a copy of its origin that shares no memory with the sender's
// data.
func (r *recentSpans) add(id, parent int64, at spanOrigin, now time.Time) *spanOrigin {
	if r.young == nil {
		r.young, r.origins, r.originBytes, r.born = map[int64]recentSpan{}, map[spanOrigin]*spanOrigin{}, 0, now
	}
	shared := r.origins[at]
	if shared == nil {
		shared = &spanOrigin{at.service, at.endpoint, strings.Clone(at.function), at.kind}
		r.origins[*shared] = shared
		r.originBytes += originCost + len(at.function)
	}
	if _, taken := r.find(id); taken {
		id = ^id
	}
	r.young[id] = recentSpan{shared, parent}
	return shared
}

// due reports whether the young generation has ended.
func (r *recentSpans) due(now time.Time) bool {
	return len(r.young) >= generationSpans || r.originBytes >= generationBytes || !r.born.IsZero() && now.Sub(r.born) >= generationAge
}

// age forgets the old generation, and makes the young one old.
func (r *recentSpans) age(now time.Time) {
	if r.young == nil || now.Sub(r.born) >= 2*generationAge {
		*r = recentSpans{}
	} else {
		*r = recentSpans{old: r.young, born: now}
	}
}
