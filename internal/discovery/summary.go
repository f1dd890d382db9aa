package discovery

import (
	"cmp"
	"maps"
	"slices"
	"sync"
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
	// Idle is the mean number of goroutines that had nothing to do, and are on no path.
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

// SampleKind returns the samples to take shares from.
func SampleKind(p *callgraph.Profile) callgraph.Kind {
	if p.Has(callgraph.Wall) {
		return callgraph.Wall
	}
	return callgraph.CPU
}

// Summarise folds away idle goroutines, and returns the paths that do work.
func Summarise(p *callgraph.Profile, own Own) *Summary { return SummariseBeside(p, own, 0) }

// SummariseBeside is Summarise for a screen of which some rows are taken.
func SummariseBeside(p *callgraph.Profile, own Own, taken int) *Summary {
	return newJobSorter(p, own).summary(maxSteps - taken)
}

func (v *jobSorter) summary(steps int) *Summary {
	p := v.profile
	s := &Summary{Kind: v.kind, Stuck: findStuck(p, v.classes)}
	working, periodic := map[string]*job{}, map[string]*job{}
	for i := range p.Samples {
		sample := &p.Samples[i]
		if sample.Kind != s.Kind {
			continue
		}
		spent := time.Duration(sample.Nanos.Total())
		activity, jobs := v.activity(sample), working
		if activity < callgraph.Work {
			jobs = periodic
			if activity == callgraph.Idle {
				continue
			}
		}
		function := v.job(sample, activity)
		if jobs[function] == nil {
			jobs[function] = &job{function: function}
		}
		jobs[function].activity = max(jobs[function].activity, activity)
		jobs[function].time += spent
	}

	jobs := rank(working)
	// A loop that only ever sleeps looks like a ticker, but may be all there is.
	if len(jobs) == 0 || jobs[0].activity != callgraph.Request && jobs[0].time.Seconds() < negligibleLoad*p.Measured.Seconds() {
		jobs = append(rank(periodic), slices.DeleteFunc(jobs, func(j *job) bool { return periodic[j.function] != nil })...)
	}
	whole := map[string]bool{}
	for _, j := range jobs {
		switch {
		case s.shows(j.function):
		case len(s.Paths) == maxPaths || steps < 2 || float64(j.time) < minJobShare*float64(jobs[0].time):
			s.OmittedPaths++
		default:
			path, used := prune(v.tree(j), s.Kind, v.own, min(steps, firstSteps))
			s.Paths, steps = append(s.Paths, path), steps-used
			whole[j.function] = v.showsWaits(j)
		}
	}
	s.Idle = v.idle(whole)
	return s
}

// Focus replaces the paths with those below the functions that match accepts.
func (s *Summary) Focus(p *callgraph.Profile, own Own, match func(function string) bool) {
	s.Paths, s.OmittedPaths = nil, 0
	whole := map[string]bool{}
	for _, f := range p.Frames {
		if !match(f.Function) || s.shows(f.Function) {
			continue
		}
		if tree := p.Tree(f.Function, minStepShare); tree != nil && len(s.Paths) < maxPaths {
			path, _ := prune(tree, s.Kind, own, maxSteps>>len(s.Paths))
			s.Paths, whole[f.Function] = append(s.Paths, path), true
		}
	}
	s.Idle = newJobSorter(p, own).idle(whole)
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
	type place struct {
		entry, function string
		line            int
		state           callgraph.State
	}
	places := map[place]int{}
	for _, w := range p.Waits {
		if !classes.Stuck(w) {
			continue
		}
		found := Stuck{Entry: classes.Entry(w.Stack), At: classes.Innermost(w.Stack), State: w.State}
		at := place{found.Entry.Function, found.At.Function, found.At.Line, w.State}
		i, ok := places[at]
		if !ok {
			i, places[at], stuck = len(stuck), len(stuck), append(stuck, found)
		}
		stuck[i].Goroutines += w.Goroutines
		stuck[i].Longest = max(stuck[i].Longest, w.Longest)
	}
	slices.SortFunc(stuck, func(a, b Stuck) int {
		return cmp.Or(cmp.Compare(b.Longest, a.Longest), cmp.Compare(a.At.Function, b.At.Function), cmp.Compare(a.At.Line, b.At.Line))
	})
	return stuck
}

// WithoutIdle returns the samples that a summary does not fold away.
func WithoutIdle(p *callgraph.Profile, own Own) *callgraph.Profile {
	v := newJobSorter(p, own)
	// A job that is reported keeps its pauses, so that its shares stay the same.
	reported := sync.OnceValue(func() map[string]bool {
		jobs := map[string]bool{}
		for _, path := range v.summary(maxSteps).Paths {
			jobs[path.Frame.Function] = path.Own && (!v.rests(path.Frame.Function) || path.Wall.Duration() > v.functions[path.Frame.Function].working)
		}
		return jobs
	})
	return p.Filter(func(s *callgraph.Sample) bool {
		activity := v.activity(s)
		return activity >= callgraph.Work || activity == callgraph.Periodic &&
			slices.ContainsFunc(p.Stacks[s.Stack], func(frame int32) bool { return reported()[p.Frames[frame].Function] })
	})
}
