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
	maxWeight       = 1 << 24
	// maxNumber is nine years, in nanoseconds.
	maxNumber = 1 << 58
)

// inspection keeps the first thing that is wrong.
type inspection struct {
	earliest, latest time.Time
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

func (in *inspection) period(of string, from, to time.Time) {
	in.need(!to.Before(from), "%s ends before it begins", of)
	in.need(!to.After(in.latest), "%s ends in the future, at %s; its host's clock was wrong", of, to.UTC().Format(time.RFC3339))
	in.need(!to.Before(in.earliest) && from.Unix() > 0, "%s, from %s, is older than what is kept", of, from.UTC().Format(time.RFC3339))
}

func (in *inspection) histogram(of string, h callgraph.Histogram) {
	for bucket, n := range h {
		in.need(bucket < callgraph.NumBuckets, "a histogram of %s has a bucket past the last", of)
		in.numbers(of, n)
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
	in.need(f.Build.ID == m.BuildID, "the build is not the measurement's")
	in.need(slices.Contains([]string{"attach", "trace", Continuous, Spans}, m.Kind), "%.40q is not a kind of measurement", m.Kind)
	in.need((m.Kind == Spans) == (m.BuildID == SpanBuild.ID), "spans, and nothing else, have the build %q", SpanBuild.ID)
	in.need(f.Sequence > 0, "its sequence number is not positive")
	in.need(len(f.Periods) <= maxPeriods, "it has %d periods, and the limit is %d", len(f.Periods), maxPeriods)
	in.period("the measurement", m.From, m.To)
	in.numbers("the measurement", f.Sequence, m.Taken, m.Lost, int64(m.PID), int64(m.CPUHz), int64(m.WallHz))
	for _, p := range f.Periods {
		if p.HasProfile() {
			in.profile(p.Profile)
		}
		if p.HasTraffic() {
			in.traffic(p.Traffic)
		}
		in.timings(p.Timings)
	}
	in.timings(f.Timings)
	for _, c := range f.SlowCalls {
		in.numbers("a slow call", int64(c.Duration))
		in.period("a slow call", c.Start, c.Start)
	}
	for _, share := range f.Busy {
		in.need(share >= 0, "a function has a negative share")
	}
	for _, l := range f.Links {
		in.need(l.ID >= 0 && l.Weight <= maxWeight && bits.OnesCount64(uint64(l.Weight)) == 1, "a link has a negative ID, or a weight that is not a power of two")
		in.need(len(l.Endpoint) <= maxEndpointName && len(l.Function) <= maxEndpointName, "a link has a name of over %d bytes", maxEndpointName)
		in.numbers("a link", int64(l.Duration))
		in.period("a link", l.End, l.End)
	}
	return in.err
}

func (in *inspection) profile(p *callgraph.Profile) {
	in.err = cmp.Or(in.err, p.Check())
	in.period("a profile", p.From, p.To)
	in.numbers("a profile", int64(p.Measured))
	for i := range p.Samples {
		s := &p.Samples[i]
		in.need(s.Kind <= callgraph.CPU, "a sample is neither of wall time nor of CPU time")
		in.numbers("a sample", s.Count)
		in.numbers("a sample", s.Nanos[:]...)
	}
	for _, w := range p.Waits {
		in.numbers("a wait", int64(w.Goroutines), int64(w.Longest))
	}
}

func (in *inspection) traffic(t *callgraph.Traffic) {
	in.period("a period of traffic", t.From, t.To)
	in.numbers("a period of traffic", int64(t.Measured), t.Lost)
	in.need(len(t.Endpoints) <= maxEndpoints, "a period has %d endpoints, and the limit is %d", len(t.Endpoints), maxEndpoints)
	for i := range t.Endpoints {
		e := &t.Endpoints[i]
		in.need(e.Name != "" && len(e.Name) <= maxEndpointName, "an endpoint's name is empty, or has over %d bytes", maxEndpointName)
		in.need(i == 0 || t.Endpoints[i-1].Name < e.Name, "a period's endpoints are not in the order of their names")
		in.need(len(e.Statuses) <= maxStatuses && len(e.Panics) <= maxStatuses, "an endpoint has over %d statuses or panics", maxStatuses)
		in.numbers("an endpoint", int64(e.Total), int64(e.Max), e.Errors, e.InFlight)
		in.histogram("an endpoint", e.Latency)
		for _, n := range e.Statuses {
			in.numbers("a status", n)
		}
	}
}

func (in *inspection) timings(timings []callgraph.Timing) {
	for i := range timings {
		t := &timings[i]
		in.period("a timing", t.From, t.To)
		in.numbers("a timing", int64(t.Measured), t.Calls, t.Unfinished, t.InFlight, t.Lost, int64(t.Max), t.Checked, t.Errors)
		in.histogram("a timing", t.Latency)
		in.histogram("a timing", t.Time)
		for _, c := range t.Callees {
			in.numbers("a callee", c.Calls, c.Within, c.Nanos, c.Samples, c.Margin)
			in.histogram("a callee", c.Time)
		}
	}
}

// CheckIndex reports a reference in an index that points nowhere.
func CheckIndex(index *static.Index) error {
	if index.Build.ID == "" {
		return errors.New("a build needs an ID")
	}
	for i, e := range index.Edges {
		if min(e.Caller, e.Callee) < 0 || int(max(e.Caller, e.Callee)) >= len(index.Functions) {
			return fmt.Errorf("edge %d joins functions %d and %d of %d", i, e.Caller, e.Callee, len(index.Functions))
		}
	}
	return checkAnnotations(index)
}
