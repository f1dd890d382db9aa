package store

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/static"
)

// The limits of what comes from another host. An agent stays far below them.
const (
	// MaxName bounds the bytes of a service's or a host's name, a key and a build ID.
	MaxName         = 256
	maxEndpointName = 1024
	maxPeriods      = 1000
	maxEndpoints    = 1000 // in a period
	maxStatuses     = 1000 // of an endpoint
	maxWeight       = 1 << 30
	maxFunctionName = 64 << 10 // of a timed function, which a colony's counters keep in memory
	maxDepth        = 1 << 17  // of a stack
	// Merging timings, callees and panics takes quadratic time.
	maxTimings = 1000   // in a period
	maxCallees = 5000   // of a timing
	maxPanics  = 20_000 // in a flush
	// maxNumber is nine years, in nanoseconds.
	maxNumber = 1 << 58
	// Queries add up in 64 bits, and fail for as long as a sum that overflows is stored.
	// So all of a flush's counts are bounded together, and so are its times: at 73
	// years, or a million goroutines for over half an hour.
	maxCounts, maxNanos = 1 << 48, 1 << 61
	// maxEdgeKind leaves room for new kinds. The views keep a set of them in an integer.
	maxEdgeKind = 30
)

// validator checks one flush, and keeps the first error.
type validator struct {
	earliest, latest time.Time
	counted, timed   int64 // the sums so far
	panics           int
	err              error
}

func (v *validator) require(ok bool, format string, args ...any) {
	if !ok && v.err == nil {
		v.err = fmt.Errorf(format, args...)
	}
}

func (v *validator) name(what, name string) {
	v.require(name != "" && len(name) <= MaxName, "%s has %d bytes, and must have 1 to %d", what, len(name), MaxName)
}

func (v *validator) numbers(of string, numbers ...int64) {
	for _, n := range numbers {
		if n < 0 || n > maxNumber {
			v.require(false, "%s has the count or time %d, which is negative or too great", of, n)
		}
	}
}

func (v *validator) counts(of string, counts ...int64) {
	v.add(&v.counted, maxCounts, of, counts)
}

func (v *validator) nanos(of string, nanos ...int64) { v.add(&v.timed, maxNanos, of, nanos) }

func (v *validator) add(sum *int64, limit int64, of string, numbers []int64) {
	v.numbers(of, numbers...)
	for _, n := range numbers {
		*sum += n
		if *sum > limit && v.err == nil {
			v.err = fmt.Errorf("with %s, its counts or times add up to over %d", of, limit)
		}
	}
}

func (v *validator) period(of string, from, to time.Time) {
	v.require(!to.Before(from), "%s ends before it begins", of)
	v.require(!to.After(v.latest), "%s ends in the future, at %s; its host's clock was wrong", of, to.UTC().Format(time.RFC3339))
	v.require(!to.Before(v.earliest) && from.Unix() > 0, "%s, from %s, is older than what is kept", of, from.UTC().Format(time.RFC3339))
}

func (v *validator) histogram(of string, h callgraph.Histogram, add func(of string, numbers ...int64)) {
	for bucket, n := range h {
		v.require(bucket < callgraph.NumBuckets, "a histogram of %s has a bucket past the last", of)
		add(of, n)
	}
}

// Check validates a flush from another host. It refuses values that no measurement could
// give, and periods that do not end between earliest and latest.
func (f *Flush) Check(earliest, latest time.Time) error {
	v, m := &validator{earliest: earliest, latest: latest}, &f.Measurement
	v.name("the measurement's key", m.Key)
	v.name("the service's name", m.Service)
	v.name("the host's name", m.Host)
	v.name("the build ID", m.BuildID)
	v.require(len(m.Run) <= MaxName, "the run's key has over %d bytes", MaxName)
	v.require(m.Started.IsZero() || m.Started.Unix() >= 0 && !m.Started.After(latest), "its process started before 1970, or in the future")
	v.require(f.Build.ID == m.BuildID, "the build is not the measurement's")
	v.require(slices.Contains([]string{"attach", "trace", Continuous, Spans}, m.Kind), "%.40q is not a kind of measurement", m.Kind)
	v.require((m.Kind == Spans) == (m.BuildID == SpanBuild.ID), "spans, and nothing else, have the build %q", SpanBuild.ID)
	v.require(f.Sequence > 0, "its sequence number is not positive")
	v.require(len(f.Periods) <= maxPeriods, "it has %d periods, and the limit is %d", len(f.Periods), maxPeriods)
	v.period("the measurement", m.From, m.To)
	v.numbers("the measurement", f.Sequence, int64(m.PID), int64(m.CPUHz), int64(m.WallHz))
	v.counts("the measurement", m.Taken, m.Lost)
	for _, p := range f.Periods {
		// A part that is not worth storing still reaches counters and reports. It may be undated.
		if t := p.Profile; t != nil {
			v.profile(t)
			if p.HasProfile() || !t.From.IsZero() || !t.To.IsZero() {
				v.period("a profile", t.From, t.To)
			}
		}
		if t := p.Traffic; t != nil {
			v.traffic(t)
			if p.HasTraffic() || !t.From.IsZero() || !t.To.IsZero() {
				v.period("a period of traffic", t.From, t.To)
			}
		}
		v.timings(p.Timings)
	}
	v.timings(f.Timings)
	for _, c := range f.SlowCalls {
		v.nanos("a slow call", int64(c.Duration))
		v.period("a slow call", c.Start, c.Start)
	}
	for _, share := range f.Busy {
		v.require(share >= 0 && share <= 1, "a function has a share that is not from 0 to 1")
	}
	for _, l := range f.Links {
		v.require(l.ID >= 0 && l.Weight > 0 && l.Weight <= maxWeight && bits.OnesCount64(uint64(l.Weight)) == 1, "a link has a negative ID, or a weight that is not a power of two")
		v.require(len(l.Endpoint) <= maxEndpointName && len(l.Function) <= maxEndpointName, "a link has a name of over %d bytes", maxEndpointName)
		v.numbers("a link", int64(l.Duration))
		v.nanos("a link", int64(min(float64(l.Duration)*float64(l.Weight), maxNanos)))
		v.period("a link", l.End, l.End)
	}
	return v.err
}

func (v *validator) profile(p *callgraph.Profile) {
	v.err = cmp.Or(v.err, p.Check())
	v.nanos("a profile", int64(p.Measured))
	for _, stack := range p.Stacks {
		v.require(len(stack) <= maxDepth, "a stack has over %d frames", maxDepth)
	}
	for i := range p.Samples {
		s := &p.Samples[i]
		v.require(s.Kind <= callgraph.CPU, "a sample is neither of wall time nor of CPU time")
		v.require(max(len(s.Endpoint), len(s.State), len(s.Awaited.State)) <= maxEndpointName, "a sample has an endpoint or a state of over %d bytes", maxEndpointName)
		v.counts("a sample", s.Count)
		v.nanos("a sample", s.Nanos[:]...)
	}
	for _, w := range p.Waits {
		v.counts("a wait", int64(w.Goroutines))
		v.numbers("a wait", int64(w.Longest))
	}
}

func (v *validator) traffic(t *callgraph.Traffic) {
	v.nanos("a period of traffic", int64(t.Measured))
	v.counts("a period of traffic", t.Lost)
	v.require(len(t.Endpoints) <= maxEndpoints, "a period has %d endpoints, and the limit is %d", len(t.Endpoints), maxEndpoints)
	for i := range t.Endpoints {
		e := &t.Endpoints[i]
		v.require(e.Name != "" && len(e.Name) <= maxEndpointName, "an endpoint's name is empty, or has over %d bytes", maxEndpointName)
		v.require(i == 0 || t.Endpoints[i-1].Name < e.Name, "a period's endpoints are not in the order of their names")
		v.require(len(e.Statuses) <= maxStatuses && len(e.Panics) <= maxStatuses, "an endpoint has over %d statuses or panics", maxStatuses)
		v.nanos("an endpoint", int64(e.Total), int64(e.Max))
		v.counts("an endpoint", e.Errors, e.InFlight, e.Unobserved, max(e.Surplus, -e.Surplus))
		v.nanos("an endpoint's variance", e.Variance) // a count squared is as great as a time
		v.histogram("an endpoint", e.Latency, v.counts)
		for _, n := range e.Statuses {
			v.counts("a status", n)
		}
		for _, p := range e.Panics {
			v.counts("a panic", p.Count)
		}
		v.panics += len(e.Panics)
		v.require(v.panics <= maxPanics, "it has over %d panics", maxPanics)
	}
}

func (v *validator) timings(timings []callgraph.Timing) {
	v.require(len(timings) <= maxTimings, "it has %d timings of one period, and the limit is %d", len(timings), maxTimings)
	for i := range timings {
		t := &timings[i]
		v.period("a timing", t.From, t.To)
		v.require(len(t.Function) <= maxFunctionName, "a timed function's name has over %d bytes", maxFunctionName)
		v.require(len(t.Callees) <= maxCallees, "a timing has over %d callees", maxCallees)
		v.nanos("a timing", int64(t.Measured), int64(t.Max))
		v.counts("a timing", t.Calls, t.Unfinished, t.InFlight, t.Lost, t.Checked, t.Errors)
		v.histogram("a timing", t.Latency, v.counts)
		v.histogram("a timing", t.Time, v.nanos)
		for _, c := range t.Callees {
			v.counts("a callee", c.Calls, c.Within, c.Samples)
			v.nanos("a callee", c.Nanos, c.Margin)
			v.histogram("a callee", c.Time, v.nanos)
		}
	}
}

// CheckIndex reports a reference in an index that points nowhere, or an edge that the
// views could not read.
func CheckIndex(index *static.Index) error {
	if index.Build.ID == "" {
		return errors.New("a build needs an ID")
	}
	for i, e := range index.Edges {
		if min(e.Caller, e.Callee) < 0 || int(max(e.Caller, e.Callee)) >= len(index.Functions) {
			return fmt.Errorf("edge %d joins functions %d and %d of %d", i, e.Caller, e.Callee, len(index.Functions))
		}
		if e.Kind > maxEdgeKind {
			return fmt.Errorf("edge %d is of the kind %d, and the last is %d", i, e.Kind, maxEdgeKind)
		}
	}
	var keys []int32
	for _, t := range index.Texts {
		keys = append(keys, t.Function)
	}
	for _, r := range index.Routes {
		keys = append(keys, r.Handler)
	}
	for _, t := range index.Tests {
		keys = append(keys, t.Calls...)
	}
	for _, key := range keys {
		if key < 0 || int(key) >= len(index.Functions) {
			return fmt.Errorf("a text, route or test names function %d of %d", key, len(index.Functions))
		}
	}
	return nil
}

// MaxSkew is how far an agent's clock may be from its colony's.
const MaxSkew = 5 * time.Minute
