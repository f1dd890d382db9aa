package endpoint

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/probe/probe/internal/callgraph"
)

const (
	maxSpanServices = 1000
	// A service is forgotten once it has been silent for maxGap, or for crowdedIdle if another needs
	// its place.
	crowdedIdle = 5 * time.Minute

	maxExecutable = 1024
)

// Spans turns spans into traffic and links. It is safe for concurrent use.
//
// Whoever sends spans chooses how many there are and all that is in them, so each
// part has a limit in bytes. Together they come to about 35 MB.
type Spans struct {
	step time.Duration

	mu       sync.Mutex
	started  time.Time
	services map[string]*spanService
	use      spanMemory // of all services
	calls    callLinker
	nesting  nesting
}

// spanMemory is the memory that services hold.
type spanMemory struct {
	nameBytes, periodBytes int
	evidence               int // the sizes of normalisers
}

type spanService struct {
	name, executable string
	pid              int
	lastSeen         time.Time
	names            spanNames
	periods          spanPeriods
}

// SpanReport is what one service's spans have told since the last report.
type SpanReport struct {
	Service string
	// Executable and PID are from the latest span.
	Executable string
	PID        int
	// Traffic has the oldest period first. One with late spans covers time that an
	// earlier report covered too, so rates are over the union of periods.
	Traffic []callgraph.Traffic
	Links   []callgraph.Link
}

// NewSpans returns a Spans whose periods are one step long.
func NewSpans(step time.Duration) *Spans {
	s := &Spans{step: max(step, time.Millisecond), started: time.Now().Round(0), services: map[string]*spanService{}}
	s.nesting.recent = &s.calls.recent
	return s
}

// Add counts spans, and keeps no reference to them. It returns how many it could
// not count, and the reason for one of those.
func (s *Spans) Add(spans []Span, now time.Time) (rejected int, why string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now = now.Round(0)
	if now.Before(s.started) {
		s.started = now
	}
	if len(s.services) == maxSpanServices {
		s.forget(now, crowdedIdle)
	}
	// All paths are seen before any is named, so that the same words get the same name.
	owners, seen := make([]*spanService, len(spans)), map[*spanService][]requestedPath{}
	for i := range spans {
		span, rejection := &spans[i], ""
		owners[i], rejection = s.owner(span, now)
		if rejection != "" {
			rejected, why = rejected+1, cmp.Or(why, rejection)
		} else if span.Kind == SpanServer && !s.calls.recent.has(linkID(span.Trace, span.ID), span.Service, span.Kind) {
			seen[owners[i]] = append(seen[owners[i]], span.guessedPaths()...)
		}
	}
	for service, paths := range seen {
		service.names.observe(paths)
	}
	for i, service := range owners {
		if service != nil && !s.add(service, &spans[i], now) {
			rejected, why = rejected+1, cmp.Or(why, "too many endpoints and periods are waiting to be stored")
		}
	}
	return rejected, why
}

// owner returns a span's service, or why the span is rejected.
func (s *Spans) owner(span *Span, now time.Time) (*spanService, string) {
	if rejection := span.rejection(now); rejection != "" {
		return nil, rejection
	}
	service := s.services[span.Service]
	if service == nil {
		if len(s.services) == maxSpanServices {
			return nil, "1,000 other services are sending spans, which is the limit"
		}
		service = &spanService{name: strings.Clone(span.Service), names: newSpanNames(&s.use), periods: spanPeriods{step: s.step, use: &s.use}}
		s.services[service.name] = service
	}
	if span.Executable != service.executable {
		service.executable = strings.Clone(sanitise(span.Executable, maxExecutable))
	}
	service.pid, service.lastSeen = span.PID, now
	return service, ""
}

// add counts a span, and reports whether there was room for it.
func (s *Spans) add(service *spanService, span *Span, now time.Time) bool {
	id := linkID(span.Trace, span.ID)
	if s.calls.recent.has(id, service.name, span.Kind) {
		return true
	}
	o := span.outcome()
	at := spanOrigin{service: service.name, kind: span.Kind, function: sanitise(span.Function, maxFunctionName)}
	link := callgraph.Link{ID: id, End: span.End, Duration: span.End.Sub(span.Start), Failed: o.failed}
	if link.End.After(now) {
		link.End = now
	}
	parent := int64(noParent)
	if span.Parent != [8]byte{} {
		parent = linkID(span.Trace, span.Parent)
	}
	switch span.Kind {
	case SpanInternal:
		s.nesting.addInternal(spanKey{service, id}, parent)
	case SpanServer:
		r := &spanRequest{
			outcome: o, service: service, rpc: span.RPCSystem != "", start: span.Start, end: link.End, took: link.Duration,
			weight: max(span.Weight, 1), id: id, parent: parent, remote: span.Remote, scope: xxh3.HashString(span.Scope),
		}
		if name := service.names.name(span, o.missing, now); name.standsForMany {
			r.name = name.text
		} else {
			r.name, r.handler, r.routed = name.text, strings.Clone(at.function), !name.guessed
		}
		if !span.Extra && !s.nesting.addServer(r, now) {
			return false
		}
		at.endpoint = r.name
	}
	s.calls.add(at, link, parent, now)
	return true
}

// Take returns, by service, the links that are complete and the periods that ended
// at least a step ago. With all it returns the later periods too, cut at now. It
// also frees what has expired, so it is to be called about once a step.
func (s *Spans) Take(now time.Time, all bool) []SpanReport { return s.take(now.Round(0), all, false) }

// Drain is Take for a shutdown: it also gives the calls that await their ancestors.
func (s *Spans) Drain(now time.Time) []SpanReport { return s.take(now.Round(0), true, true) }

func (s *Spans) take(now time.Time, all, last bool) (reports []SpanReport) {
	s.mu.Lock()
	defer s.mu.Unlock()
	links := s.calls.take(now, last)
	s.nesting.age(now)
	for name, service := range s.services {
		traffic := service.periods.take(s.started, now, all)
		if len(traffic) > 0 || len(links[name]) > 0 {
			reports = append(reports, SpanReport{name, service.executable, service.pid, traffic, links[name]})
		}
		delete(links, name)
		service.names.expire(now.Add(-nameLife))
	}
	for name, left := range links { // their services have been forgotten
		reports = append(reports, SpanReport{Service: name, Links: left})
	}
	s.forget(now, maxGap+2*s.step)
	slices.SortFunc(reports, func(a, b SpanReport) int { return cmp.Compare(a.Service, b.Service) })
	return reports
}

func (s *Spans) forget(now time.Time, idle time.Duration) {
	maps.DeleteFunc(s.services, func(_ string, service *spanService) bool {
		gone := now.Sub(service.lastSeen) > idle && len(service.periods.slots) == 0
		if gone {
			service.names.release()
		}
		return gone
	})
}
