package endpoint

import (
	"cmp"
	"iter"
	"math"
	"slices"
)

// inFlight is the End of a request that has not ended.
const inFlight = math.MaxInt64

// Request is one request, and the goroutine that ran its handler.
type Request struct {
	Endpoint   string
	Goroutine  uint64
	Start, End int64  // CLOCK_MONOTONIC, in nanoseconds; End is math.MaxInt64 in flight
	Status     string // empty in flight
	Failed     bool
	// Slow means at or above the endpoint's p95 in the same Flush, or in flight
	// for longer than that.
	Slow bool
}

// Log is the requests of one Flush, for telling which of them a sample belongs
// to. A nil Log is empty.
type Log struct {
	requests []Request // by goroutine, and then by start
}

func newLog(requests []Request) *Log {
	slices.SortFunc(requests, func(a, b Request) int { return a.compare(b.Goroutine, b.Start) })
	return &Log{requests}
}

func (r *Request) compare(goroutine uint64, at int64) int {
	return cmp.Or(cmp.Compare(r.Goroutine, goroutine), cmp.Compare(r.Start, at))
}

// At returns the request that a goroutine was handling at a time.
func (l *Log) At(goroutine uint64, at int64) (Request, bool) {
	if l == nil {
		return Request{}, false
	}
	i, found := slices.BinarySearchFunc(l.requests, at, func(r Request, at int64) int { return r.compare(goroutine, at) })
	if !found {
		i--
	}
	if i < 0 || l.requests[i].Goroutine != goroutine || l.requests[i].End < at {
		return Request{}, false
	}
	return l.requests[i], true
}

// All yields every request, by goroutine and then by start.
func (l *Log) All() iter.Seq[Request] {
	if l == nil {
		return slices.Values([]Request(nil))
	}
	return slices.Values(l.requests)
}
