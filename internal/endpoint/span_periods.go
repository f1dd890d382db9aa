package endpoint

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/probe/probe/internal/callgraph"
)

const (
	// maxGap is the longest silence that counts as a period without requests.
	maxGap = time.Hour

	// maxPeriodBytes bounds the periods of all services. Late spans get only half of it, so that
	// they cannot crowd out current ones. Each service may always use ownPeriodBytes.
	maxPeriodBytes = 6 << 20
	ownPeriodBytes = 4 << 10
	// The store adds these up in 64 bits.
	maxCellNanos, maxCellVariance = 1 << 57, 1 << 44
	// These allow for the spare room in maps and slices.
	slotCost, cellCost, bucketCost, statusCost = 384, 192, 24, 40
)

// spanPeriods gathers one service's requests by the slot of time in which they ended.
type spanPeriods struct {
	step  time.Duration
	use   *spanMemory
	bytes int
	slots map[int64]*timeSlot // by their start in nanoseconds
	// The periods returned so far cover the time from first to reached.
	first, reached time.Time
}

type timeSlot struct {
	start, earliest, latest time.Time // the last two are ends of spans
	bytes                   int
	cells                   map[string]*endpointCell // by endpoint; nil once it has been taken
}

// endpointCell is one endpoint in one slot: a callgraph.Endpoint in under half the memory.
type endpointCell struct {
	handler                   string
	latency                   counts[callgraph.Bucket]
	statuses                  counts[string]
	max                       time.Duration
	spans, unobserved, errors int64
	total, variance           float64
	// remainder is the fraction of a request that rounding the weights has left over so far.
	remainder float64
}

// counts is sorted by key.
type counts[K cmp.Ordered] []counted[K]

type counted[K cmp.Ordered] struct {
	key K
	n   int64
}

// add reports whether the key is new.
func (c *counts[K]) add(key K, n int64) bool {
	i, found := slices.BinarySearchFunc(*c, key, func(e counted[K], key K) int { return cmp.Compare(e.key, key) })
	if !found {
		*c = slices.Insert(*c, i, counted[K]{key: key})
	}
	(*c)[i].n += n
	return !found
}

func (c counts[K]) asMap() map[K]int64 {
	all := make(map[K]int64, len(c))
	for _, e := range c {
		if e.n > 0 {
			all[e.key] = e.n
		}
	}
	return all
}

// count adds a request, or reports that there is no room.
func (p *spanPeriods) count(r *spanRequest, now time.Time) bool {
	limit := maxPeriodBytes
	if now.Sub(r.end) > max(2*p.step, time.Minute) {
		limit /= 2
	}
	if p.use.periodBytes >= limit && p.bytes >= ownPeriodBytes {
		return false
	}
	p.add(r)
	return true
}

func (p *spanPeriods) add(r *spanRequest) {
	start, cost := r.end.Truncate(p.step), 0
	s := p.slots[start.UnixNano()]
	if s == nil {
		if p.slots == nil {
			p.slots = map[int64]*timeSlot{}
		}
		s = &timeSlot{start: start, earliest: r.end, latest: r.end, cells: map[string]*endpointCell{}}
		p.slots[start.UnixNano()], cost = s, slotCost
	}
	s.earliest, s.latest = callgraph.Earlier(s.earliest, r.end), callgraph.Later(s.latest, r.end)
	c := s.cells[r.name]
	if c == nil {
		// The id is a hash, so this starting value favours neither way of rounding.
		c = &endpointCell{remainder: float64(r.id%1024) / 1024}
		s.cells[r.name], cost = c, cost+cellCost
	}
	if c.handler == "" {
		c.handler, cost = r.handler, cost+len(r.handler)
	}
	r.slot, r.counted = s, max(int64(c.remainder+r.weight), 1)
	cost += c.change(r, +1)
	c.max = max(c.max, r.took)
	s.bytes += cost
	p.charge(cost)
}

// retract undoes add. It reports false if the request is not counted, or its slot has been taken.
func (p *spanPeriods) retract(r *spanRequest) bool {
	if r.slot == nil || r.slot.cells == nil {
		return false
	}
	r.slot.cells[r.name].change(r, -1)
	r.slot = nil
	return true
}

// change adds a request or takes it away, and returns by how many bytes c has grown.
func (c *endpointCell) change(r *spanRequest, sign int64) (cost int) {
	n := sign * r.counted
	if c.latency.add(callgraph.BucketOf(r.took), n) {
		cost += bucketCost
	}
	if c.statuses.add(r.status, n) {
		cost += statusCost
	}
	c.spans, c.unobserved, c.errors = c.spans+sign, c.unobserved+n-sign, c.errors+n*int64(bit(r.failed))
	c.total += float64(n) * float64(r.took)
	c.variance += float64(sign) * r.weight * (r.weight - 1)
	c.remainder += float64(sign)*r.weight - float64(n)
	return cost
}

func (p *spanPeriods) charge(bytes int) {
	p.bytes += bytes
	p.use.periodBytes += bytes
}

// take returns the periods that are due, with empty ones between them.
func (p *spanPeriods) take(started, now time.Time, all bool) (periods []callgraph.Traffic) {
	for _, key := range slices.Sorted(maps.Keys(p.slots)) {
		s := p.slots[key]
		if !all && s.start.Add(2*p.step).After(now) {
			break
		}
		periods = append(periods, p.period(s, started, now))
		delete(p.slots, key)
		p.charge(-s.bytes)
		s.cells = nil
	}
	if len(p.slots) == 0 {
		p.slots = nil
	}
	if len(periods) == 0 {
		return nil
	}
	periods = append(periods, p.gaps(periods, started)...)
	slices.SortStableFunc(periods, byStart)
	return periods
}

func byStart(a, b callgraph.Traffic) int { return a.From.Compare(b.From) }

func (p *spanPeriods) period(s *timeSlot, started, now time.Time) callgraph.Traffic {
	t := callgraph.Traffic{From: s.start, To: callgraph.Earlier(s.start.Add(p.step), callgraph.Later(now, s.latest))}
	// Time before the receiver started, or that a query has already been given, is
	// left out unless a span ended in it.
	for _, edge := range []time.Time{started, p.reached} {
		if edge.After(t.From) && !edge.After(s.earliest) && edge.Before(t.To) {
			t.From = edge
		}
	}
	t.To = callgraph.Later(t.To, t.From.Add(time.Microsecond)) // the store's resolution
	t.Measured = t.To.Sub(t.From)
	for _, name := range slices.Sorted(maps.Keys(s.cells)) {
		if c := s.cells[name]; c.spans > 0 {
			t.Endpoints = append(t.Endpoints, callgraph.Endpoint{
				Name: name, Handler: c.handler, Latency: c.latency.asMap(), Statuses: c.statuses.asMap(), Max: c.max, Errors: c.errors,
				Total: time.Duration(min(c.total, maxCellNanos)), Unobserved: c.unobserved, Variance: int64(min(math.Round(c.variance), maxCellVariance)),
			})
		}
	}
	return t
}

// gaps returns the silences between new periods and those given before.
func (p *spanPeriods) gaps(periods []callgraph.Traffic, started time.Time) (gaps []callgraph.Traffic) {
	covered := slices.Clone(periods)
	if !p.reached.IsZero() {
		covered = append(covered, callgraph.Traffic{From: p.first, To: p.reached})
	}
	slices.SortFunc(covered, byStart)
	p.first, p.reached = covered[0].From, covered[0].To
	for _, t := range covered[1:] {
		if from := callgraph.Later(p.reached, started); from.Before(t.From) && t.From.Sub(from) <= maxGap {
			gaps = append(gaps, callgraph.Traffic{From: from, To: t.From, Measured: t.From.Sub(from)})
		}
		p.reached = callgraph.Later(p.reached, t.To)
	}
	return gaps
}
