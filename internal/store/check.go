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

// inspection keeps the first thing that is wrong.
type inspection struct {
	earliest, latest time.Time
	counted, timed   int64 // the sums so far
	panics           int
	err              error
}

func (in *inspection) need(ok bool, format string, args ...any) {
	if !ok && in.err == nil {
		in.err = fmt.Errorf(format, args...)
	}
}

func (in *inspection) name(what, name string) {
	in.need(name != "" && len(name) <= MaxName, "%s has %d bytes, and must have 1 to %d", what, len(name), MaxName)
}

func (in *inspection) numbers(of string, numbers ...int64) {
	for _, n := range numbers {
		if n < 0 || n > maxNumber {
			in.need(false, "%s has the count or time %d, which is negative or too great", of, n)
		}
	}
}

func (in *inspection) counts(of string, counts ...int64) {
	in.add(&in.counted, maxCounts, of, counts)
}

func (in *inspection) nanos(of string, nanos ...int64) { in.add(&in.timed, maxNanos, of, nanos) }

func (in *inspection) add(sum *int64, most int64, of string, numbers []int64) {
	in.numbers(of, numbers...)
	for _, n := range numbers {
		if *sum += n; *sum > most && in.err == nil {
			in.err = fmt.Errorf("with %s, its counts or times add up to over %d", of, most)
		}
	}
}

func (in *inspection) period(of string, from, to time.Time) {
	in.need(!to.Before(from), "%s ends before it begins", of)
	in.need(!to.After(in.latest), "%s ends in the future, at %s; its host's clock was wrong", of, to.UTC().Format(time.RFC3339))
	in.need(!to.Before(in.earliest) && from.Unix() > 0, "%s, from %s, is older than what is kept", of, from.UTC().Format(time.RFC3339))
}

func (in *inspection) histogram(of string, h callgraph.Histogram, add func(of string, numbers ...int64)) {
	for bucket, n := range h {
		in.need(bucket < callgraph.NumBuckets, "a histogram of %s has a bucket past the last", of)
		add(of, n)
	}
}

// Check reports the first thing in a flush that no measurement gives, or a period
// that does not end between two times.
func (f *Flush) Check(earliest, latest time.Time) error {
	in, m := &inspection{earliest: earliest, latest: latest}, &f.Measurement
	in.name("the measurement's key", m.Key)
	in.name("the service's name", m.Service)
	in.name("the host's name", m.Host)
	in.name("the build ID", m.BuildID)
	in.need(len(m.Run) <= MaxName, "the run's key has over %d bytes", MaxName)
	in.need(m.Started.IsZero() || m.Started.Unix() >= 0 && !m.Started.After(latest), "its process started before 1970, or in the future")
	in.need(f.Build.ID == m.BuildID, "the build is not the measurement's")
	in.need(slices.Contains([]string{"attach", "trace", Continuous, Spans}, m.Kind), "%.40q is not a kind of measurement", m.Kind)
	in.need((m.Kind == Spans) == (m.BuildID == SpanBuild.ID), "spans, and nothing else, have the build %q", SpanBuild.ID)
	in.need(f.Sequence > 0, "its sequence number is not positive")
	in.need(len(f.Periods) <= maxPeriods, "it has %d periods, and the limit is %d", len(f.Periods), maxPeriods)
	in.period("the measurement", m.From, m.To)
	in.numbers("the measurement", f.Sequence, int64(m.PID), int64(m.CPUHz), int64(m.WallHz))
	in.counts("the measurement", m.Taken, m.Lost)
	for _, p := range f.Periods {
		// A part that is not worth storing still reaches counters and reports. It may be undated.
		if t := p.Profile; t != nil {
			if in.profile(t); p.HasProfile() || !t.From.IsZero() || !t.To.IsZero() {
				in.period("a profile", t.From, t.To)
			}
		}
		if t := p.Traffic; t != nil {
			if in.traffic(t); p.HasTraffic() || !t.From.IsZero() || !t.To.IsZero() {
				in.period("a period of traffic", t.From, t.To)
			}
		}
		in.timings(p.Timings)
	}
	in.timings(f.Timings)
	for _, c := range f.SlowCalls {
		in.nanos("a slow call", int64(c.Duration))
		in.period("a slow call", c.Start, c.Start)
	}
	for _, share := range f.Busy {
		in.need(share >= 0 && share <= 1, "a function has a share that is not from 0 to 1")
	}
	for _, l := range f.Links {
		in.need(l.ID >= 0 && l.Weight > 0 && l.Weight <= maxWeight && bits.OnesCount64(uint64(l.Weight)) == 1, "a link has a negative ID, or a weight that is not a power of two")
		in.need(len(l.Endpoint) <= maxEndpointName && len(l.Function) <= maxEndpointName, "a link has a name of over %d bytes", maxEndpointName)
		in.numbers("a link", int64(l.Duration))
		in.nanos("a link", int64(min(float64(l.Duration)*float64(l.Weight), maxNanos)))
		in.period("a link", l.End, l.End)
	}
	return in.err
}

func (in *inspection) profile(p *callgraph.Profile) {
	in.err = cmp.Or(in.err, p.Check())
	in.nanos("a profile", int64(p.Measured))
	for _, stack := range p.Stacks {
		in.need(len(stack) <= maxDepth, "a stack has over %d frames", maxDepth)
	}
	for i := range p.Samples {
		s := &p.Samples[i]
		in.need(s.Kind <= callgraph.CPU, "a sample is neither of wall time nor of CPU time")
		in.need(max(len(s.Endpoint), len(s.State), len(s.Awaited.State)) <= maxEndpointName, "a sample has an endpoint or a state of over %d bytes", maxEndpointName)
		in.counts("a sample", s.Count)
		in.nanos("a sample", s.Nanos[:]...)
	}
	for _, w := range p.Waits {
		in.counts("a wait", int64(w.Goroutines))
		in.numbers("a wait", int64(w.Longest))
	}
}

func (in *inspection) traffic(t *callgraph.Traffic) {
	in.nanos("a period of traffic", int64(t.Measured))
	in.counts("a period of traffic", t.Lost)
	in.need(len(t.Endpoints) <= maxEndpoints, "a period has %d endpoints, and the limit is %d", len(t.Endpoints), maxEndpoints)
	for i := range t.Endpoints {
		e := &t.Endpoints[i]
		in.need(e.Name != "" && len(e.Name) <= maxEndpointName, "an endpoint's name is empty, or has over %d bytes", maxEndpointName)
		in.need(i == 0 || t.Endpoints[i-1].Name < e.Name, "a period's endpoints are not in the order of their names")
		in.need(len(e.Statuses) <= maxStatuses && len(e.Panics) <= maxStatuses, "an endpoint has over %d statuses or panics", maxStatuses)
		in.nanos("an endpoint", int64(e.Total), int64(e.Max))
		in.counts("an endpoint", e.Errors, e.InFlight, e.Unobserved, max(e.Surplus, -e.Surplus))
		in.nanos("an endpoint's variance", e.Variance) // a count squared is as great as a time
		in.histogram("an endpoint", e.Latency, in.counts)
		for _, n := range e.Statuses {
			in.counts("a status", n)
		}
		for _, p := range e.Panics {
			in.counts("a panic", p.Count)
		}
		in.panics += len(e.Panics)
		in.need(in.panics <= maxPanics, "it has over %d panics", maxPanics)
	}
}

func (in *inspection) timings(timings []callgraph.Timing) {
	in.need(len(timings) <= maxTimings, "it has %d timings of one period, and the limit is %d", len(timings), maxTimings)
	for i := range timings {
		t := &timings[i]
		in.period("a timing", t.From, t.To)
		in.need(len(t.Function) <= maxFunctionName, "a timed function's name has over %d bytes", maxFunctionName)
		in.need(len(t.Callees) <= maxCallees, "a timing has over %d callees", maxCallees)
		in.nanos("a timing", int64(t.Measured), int64(t.Max))
		in.counts("a timing", t.Calls, t.Unfinished, t.InFlight, t.Lost, t.Checked, t.Errors)
		in.histogram("a timing", t.Latency, in.counts)
		in.histogram("a timing", t.Time, in.nanos)
		for _, c := range t.Callees {
			in.counts("a callee", c.Calls, c.Within, c.Samples)
			in.nanos("a callee", c.Nanos, c.Margin)
			in.histogram("a callee", c.Time, in.nanos)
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
	return checkAnnotations(index)
}

// checkAnnotations is CheckIndex for the texts, routes and tests.
func checkAnnotations(index *static.Index) error {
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
