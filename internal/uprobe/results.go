package uprobe

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
)

// Result is what a session has measured of one function.
type Result struct {
	callgraph.Timing
	Stop Stop
	// Matching counts the timed calls between the session's bounds on duration.
	Matching int64
	// Untimed counts the native calls that made a tail call whose end was not seen.
	Untimed int64
	// Cost estimates what the probes have taken from the target.
	Cost       time.Duration
	ErrorKinds []ErrorCount // commonest first
	Outliers   []Outlier    // slowest first
	Warnings   []string
	// Advice has the parts of those warnings, and of a stop's reason, that advise something.
	Advice []advice.Text

	// placeholders are the callees whose names are placeholders, such as deferredCallees.
	// deferred are the functions that are known to have run as one of those.
	placeholders, deferred []string
}

// Fill adds, from p's samples, the callees that probes cannot see or name.
// match accepts the function's names.
func (r *Result) Fill(p *callgraph.Profile, match func(function string) bool) {
	if !r.Distorted() {
		r.FillUnnamed(p, match, r.placeholders, r.deferred)
		r.FillInlined(p, match)
	}
}

// ErrorCount is how often one kind of error was returned. Unless the kind is a
// sentinel, its Text is that of the first.
type ErrorCount struct {
	goruntime.Error
	Count int64
}

// Progress returns results with only their counts and latency, which is cheap
// enough to do many times a second.
func (s *Session) Progress() ([]Result, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.noticeRemoval()
	results := make([]Result, len(s.functions))
	var histogram bpf.TimerHistogram
	for id := range s.functions {
		if err := s.objects.Histograms.Lookup(uint32(id), &histogram); err != nil {
			return nil, fmt.Errorf("reading a histogram: %w", err)
		}
		r := &results[id]
		r.Latency = callgraph.Histogram{}
		for bucket, n := range histogram.Buckets {
			if n > 0 {
				r.Latency[callgraph.Bucket(bucket)] = int64(n)
				r.Max, _ = callgraph.Bucket(bucket).Bounds()
			}
		}
	}
	// Read after the histograms, so that no more calls have ended than began.
	counters := s.counters()
	for id, f := range s.functions {
		r, c := &results[id], &counters[id]
		r.Function, r.From, r.To = f.Name, f.from, f.to
		if r.To.IsZero() {
			r.To = time.Now()
		}
		r.Measured = r.To.Sub(r.From)
		r.Calls, r.Unfinished, r.Lost = int64(c.Calls), int64(c.Unfinished), int64(c.Lost)
		r.Checked, r.Errors, r.Matching = int64(c.Checked), int64(c.Errors), int64(c.Matching)
		// A race between two processors can lose the maximum, but never its count in the histogram.
		r.Max = max(r.Max, time.Duration(c.Max))
		r.Stop, r.Cost, r.Warnings, r.Advice = f.stop, time.Duration(c.Spent), slices.Clone(f.warnings), slices.Clone(f.advice)
		if r.Slowed() {
			r.Warnings = append(r.Warnings, fmt.Sprintf("the probes slowed %s so much that its rate and latency say little of it, and they are not stored", f.Name))
		}
		r.Untimed = int64(c.Untimed)
		if r.Untimed > 0 {
			r.Warnings = append(r.Warnings, fmt.Sprintf("%s has no duration for %d of its calls: a call that ends in a tail call is timed in its caller, "+
				"and theirs was not probed yet or could not be, or tail calls led back to the function", f.Name, r.Untimed))
		}
	}
	return results, nil
}

// Results returns all that has been measured so far, in the order of Start's
// functions.
func (s *Session) Results() (results []Result, err error) {
	s.mu.Lock()
	active := s.active()
	if len(active) > 0 {
		err = s.findAbandoned(active)
	}
	s.mu.Unlock() // the budget must not wait for all of this
	if err != nil {
		return nil, err
	}
	if results, err = s.Progress(); err != nil {
		return nil, err
	}
	s.reading.Lock()
	defer s.reading.Unlock()
	return results, s.image.Guard(func() error {
		return errors.Join(s.addOutliers(results), s.addOpenCalls(results), s.addCallees(results), s.addErrors(results))
	})
}

func (s *Session) addOpenCalls(results []Result) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, f := range s.functions {
		results[id].Unfinished += f.swept
		results[id].Lost += f.sweptLive
	}
	return forEachEntry(s.objects.Calls, func(key *bpf.TimerCallKey, call *bpf.TimerCall) {
		if s.functions[call.Function].abandoned[*key] == call.Start {
			results[call.Function].Unfinished++
		} else {
			results[call.Function].InFlight++
		}
	})
}

func (s *Session) addCallees(results []Result) error {
	err := forEachEntry(s.objects.Edges, func(key *bpf.TimerEdgeKey, edge *bpf.TimerEdge) {
		r, time := &results[key.Function], callgraph.Histogram{callgraph.Bucket(key.Bucket): int64(edge.OwnNanos)}
		if key.Callee == calleeAll {
			r.Time = r.Time.Plus(time)
			return
		}
		callee := s.callees.name(key.Callee &^ amongDeferred)
		if key.Callee&amongDeferred != 0 {
			r.deferred = append(r.deferred, callee.name)
			return
		}
		if callee.placeholder {
			r.placeholders = append(r.placeholders, callee.name)
		}
		r.AddCallee(callgraph.TimedCallee{
			Function: callee.name, Inlined: callee.inlined, Calls: int64(edge.Calls), Within: int64(edge.Within), Nanos: int64(edge.Nanos), Time: time,
		})
	})
	if s.opts.Callees {
		s.addDistortion(results)
	}
	for _, r := range results {
		slices.SortFunc(r.Callees, func(a, b callgraph.TimedCallee) int { return cmp.Compare(a.Function, b.Function) })
	}
	return err
}

func (s *Session) addErrors(results []Result) error {
	err := forEachEntry(s.objects.Errors, func(key *bpf.TimerErrorKey, kind *bpf.TimerErrorCount) {
		r, described := &results[key.Function], s.describeError(&kind.First)
		// Fixed values that are not sentinels were counted apart from their type's others.
		i := slices.IndexFunc(r.ErrorKinds, func(old ErrorCount) bool { return old.Error == described })
		if i < 0 {
			i, r.ErrorKinds = len(r.ErrorKinds), append(r.ErrorKinds, ErrorCount{Error: described})
		}
		r.ErrorKinds[i].Count += int64(kind.Count)
	})
	for _, r := range results {
		slices.SortFunc(r.ErrorKinds, func(a, b ErrorCount) int {
			return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Type, b.Type), cmp.Compare(a.Text, b.Text))
		})
	}
	return err
}

func (s *Session) describeError(e *bpf.TimerErrorValue) goruntime.Error {
	sample := goruntime.ErrorSample{Itab: process.Addr(e.Itab), Data: process.Addr(e.Data)}
	for i, word := range e.Object {
		binary.LittleEndian.PutUint64(sample.Object[8*i:], word)
	}
	if e.TextLength > 0 {
		sample.Text = e.Text[:e.TextLength]
	}
	return s.errors.Describe(sample)
}
