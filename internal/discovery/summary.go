package discovery

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/probe/probe/internal/callgraph"
)

// Summary is what a profile says, cut to one screen.
type Summary struct {
	// Kind is Wall, unless the profile has only CPU samples.
	Kind  callgraph.Kind
	Paths []*Step // the jobs that take most time; requests first
	// OmittedPaths counts the jobs that were left out.
	OmittedPaths int
	Stuck        []Stuck // longest first
	// Idle is the mean number of goroutines that had nothing to do.
	Idle float64
}

// Stuck is goroutines that hang at one line of the service's code.
type Stuck struct {
	Entry, At  callgraph.Frame
	State      callgraph.State
	Goroutines int
	Longest    time.Duration
}

const (
	maxPaths = 3
	// maxSteps is shared among the paths, of which the first may take firstSteps.
	maxSteps, firstSteps = 22, 16
	// A job is shown if it takes this fraction of the first one's time.
	minJobShare = 0.05
	// Below this many busy goroutines, a service counts as doing nothing.
	negligibleLoad = 0.02
)

// job is the time of the stacks that begin at one function.
type job struct {
	function string
	activity callgraph.Activity // the highest of its stacks'
	time     time.Duration
}

// Summarise folds away idle goroutines, and returns the paths that do work.
func Summarise(p *callgraph.Profile, own Own) *Summary {
	s := &Summary{Kind: callgraph.CPU}
	if p.Has(callgraph.Wall) {
		s.Kind = callgraph.Wall
	}
	classes := callgraph.Classify(p, own.Function)
	s.Stuck = findStuck(p, classes)

	working, periodic := map[string]*job{}, map[string]*job{}
	for i := range p.Samples {
		sample := &p.Samples[i]
		if sample.Kind != s.Kind {
			continue
		}
		spent := time.Duration(sample.Nanos.Total())
		activity, jobs := classes.Activity(sample.Stack, sample.State), working
		if activity < callgraph.Work {
			s.Idle += spent.Seconds() / p.Measured.Seconds()
			if jobs = periodic; activity == callgraph.Idle {
				continue
			}
		}
		entry := classes.Entry(sample.Stack).Function
		if jobs[entry] == nil {
			jobs[entry] = &job{function: entry}
		}
		jobs[entry].activity = max(jobs[entry].activity, activity)
		jobs[entry].time += spent
	}

	jobs := rank(working)
	// A loop that only ever sleeps looks like a ticker, but may be all there is.
	if len(jobs) == 0 || jobs[0].activity != callgraph.Request && jobs[0].time.Seconds() < negligibleLoad*p.Measured.Seconds() {
		jobs = append(rank(periodic), jobs...)
	}
	steps := maxSteps
	for _, j := range jobs {
		if len(s.Paths) == maxPaths || steps < 2 || float64(j.time) < minJobShare*float64(jobs[0].time) || s.shows(j.function) {
			continue
		}
		path, used := prune(p.Tree(j.function), s.Kind, own, min(steps, firstSteps))
		s.Paths, steps = append(s.Paths, path), steps-used
	}
	s.OmittedPaths = len(jobs) - len(s.Paths)
	return s
}

func (s *Summary) shows(function string) (shown bool) {
	for _, path := range s.Paths {
		for step := range path.All() {
			shown = shown || step.Frame.Function == function
		}
	}
	return shown
}

func rank(jobs map[string]*job) []*job {
	return slices.SortedFunc(maps.Values(jobs), func(a, b *job) int {
		return cmp.Or(cmp.Compare(b.activity, a.activity), cmp.Compare(b.time, a.time), cmp.Compare(a.function, b.function))
	})
}

func findStuck(p *callgraph.Profile, classes *callgraph.Classifier) (stuck []Stuck) {
	for _, w := range p.Waits {
		if !classes.Stuck(w) {
			continue
		}
		found := Stuck{Entry: classes.Entry(w.Stack), At: classes.Innermost(w.Stack), State: w.State}
		i := slices.IndexFunc(stuck, func(s Stuck) bool {
			return s.Entry.Function == found.Entry.Function && s.At == found.At && s.State == found.State
		})
		if i < 0 {
			i, stuck = len(stuck), append(stuck, found)
		}
		stuck[i].Goroutines += w.Goroutines
		stuck[i].Longest = max(stuck[i].Longest, w.Longest)
	}
	slices.SortFunc(stuck, func(a, b Stuck) int {
		return cmp.Or(cmp.Compare(b.Longest, a.Longest), cmp.Compare(a.At.Function, b.At.Function))
	})
	return stuck
}

// WithoutIdle returns the samples that a summary does not fold away.
func WithoutIdle(p *callgraph.Profile, own Own) *callgraph.Profile {
	classes := callgraph.Classify(p, own.Function)
	// A job that is reported keeps its pauses, so that its shares stay the same.
	reported := map[string]bool{}
	for _, path := range Summarise(p, own).Paths {
		reported[path.Frame.Function] = path.Own
	}
	return p.Filter(func(s *callgraph.Sample) bool {
		activity := classes.Activity(s.Stack, s.State)
		return activity >= callgraph.Work || activity == callgraph.Periodic && reported[classes.Entry(s.Stack).Function]
	})
}
