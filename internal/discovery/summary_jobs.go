package discovery

import (
	"slices"
	"strings"
	"time"

	"github.com/probe/probe/internal/callgraph"
)

// job is the time of the stacks whose work begins at one function.
type job struct {
	function string
	activity callgraph.Activity // the highest of its stacks'
	time     time.Duration
}

// jobSorter sorts a profile's samples into jobs.
type jobSorter struct {
	profile   *callgraph.Profile
	own       Own
	kind      callgraph.Kind
	classes   *callgraph.Classifier
	functions map[string]*workSplit // of the service's own
	ofFrame   []*workSplit          // nil for a library's frame
}

// workSplit divides the time in and below a function into waiting for a job,
// and the rest.
type workSplit struct {
	resting, working time.Duration
	polls            bool              // it is an event loop, which rests however little time it has to
	counted          *callgraph.Sample // the last, so that recursion counts once
}

func (o *workSplit) rests() bool { return o != nil && (o.polls || o.resting > o.working) }

func newJobSorter(p *callgraph.Profile, own Own) *jobSorter {
	v := &jobSorter{
		profile: p, own: own, kind: SampleKind(p),
		functions: map[string]*workSplit{}, ofFrame: make([]*workSplit, len(p.Frames)),
	}
	for i, f := range p.Frames {
		if v.functions[f.Function] == nil && own.Frame(f) {
			v.functions[f.Function] = &workSplit{}
		}
		v.ofFrame[i] = v.functions[f.Function]
	}
	v.classes = callgraph.Classify(p, func(function string) bool { return v.functions[function] != nil })
	for i := range p.Samples {
		s := &p.Samples[i]
		if s.Kind != v.kind || s.State == callgraph.Stopped {
			continue
		}
		spent, resting := time.Duration(s.Nanos.Total()), awaitsJob(v.activity(s), s.State)
		for _, frame := range p.Stacks[s.Stack] {
			switch o := v.ofFrame[frame]; {
			case o == nil || o.counted == s:
			case resting:
				o.counted, o.resting = s, o.resting+spent
				o.polls = o.polls || s.State == callgraph.Poll && v.activity(s) == callgraph.Idle
			default:
				o.counted, o.working = s, o.working+spent
			}
		}
	}
	return v
}

// awaitsJob leaves out a loop's sleeps and IO, which may as well be its job.
func awaitsJob(activity callgraph.Activity, state callgraph.State) bool {
	return activity == callgraph.Idle || activity == callgraph.Periodic &&
		(state == callgraph.Cond || strings.HasPrefix(string(state), "chan receive") || strings.HasPrefix(string(state), "select"))
}

func (v *jobSorter) activity(s *callgraph.Sample) callgraph.Activity {
	return v.classes.Activity(s.Stack, s.State)
}

// rests reports whether an own function mostly waits for a job, as the loop of
// a pool's workers does.
func (v *jobSorter) rests(function string) bool { return v.functions[function].rests() }

// job returns the function at which a sample's job begins. Under a loop that
// rests, that is what the loop calls, whose time the wait would dwarf.
func (v *jobSorter) job(s *callgraph.Sample, activity callgraph.Activity) string {
	entry := v.classes.Entry(s.Stack).Function
	if activity == callgraph.Work && v.rests(entry) {
		stack := v.profile.Stacks[s.Stack]
		if i := slices.IndexFunc(stack, func(frame int32) bool {
			return v.ofFrame[frame] != nil && !v.ofFrame[frame].rests() && !isNameless(v.profile.Frames[frame])
		}); i >= 0 {
			return v.profile.Frames[stack[i]].Function
		}
	}
	return entry
}

// showsWaits reports whether a job's tree holds all its time. That of an own function
// does, so that it agrees with its breakdown. A library's goroutine or a loop that
// rests shows only the work that made it a job.
func (v *jobSorter) showsWaits(j *job) bool {
	return j.activity < callgraph.Work || v.functions[j.function] != nil && !v.rests(j.function)
}

// idle returns the mean number of goroutines that do no work, outside the given functions.
func (v *jobSorter) idle(shown map[string]bool) (goroutines float64) {
	p := v.profile
	for i := range p.Samples {
		s := &p.Samples[i]
		if s.Kind == v.kind && p.Measured > 0 && v.activity(s) < callgraph.Work &&
			!slices.ContainsFunc(p.Stacks[s.Stack], func(frame int32) bool { return shown[p.Frames[frame].Function] }) {
			goroutines += float64(s.Nanos.Total()) / float64(p.Measured)
		}
	}
	return goroutines
}

// tree returns a job's calls.
func (v *jobSorter) tree(j *job) *callgraph.Node {
	p := v.profile
	if !v.showsWaits(j) {
		p = p.Filter(func(s *callgraph.Sample) bool {
			activity := v.activity(s)
			return activity >= callgraph.Work && v.job(s, activity) == j.function
		})
	}
	return p.Tree(j.function, minStepShare)
}
