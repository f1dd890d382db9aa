package sampler

import (
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/goruntime"
)

// awaited is the child that an observation of a wait was followed to, then the
// child that it waited for, and so on. It is empty if no child was alive.
type awaited struct {
	stacks []*tally
	// The last one may have been on a processor, and then has no stack here.
	running   cohort
	goroutine uint64
}

// unfollowed stands for a wait that its pass could not afford to follow, or came too late to.
var unfollowed awaited

type waitKey struct {
	place uint64
	label callgraph.Label
}

// runner is one goroutine, either inside or outside system calls.
type runner struct {
	goroutine uint64
	status    goruntime.Status
}

type standInKey struct {
	team
	parent *tally
}

// index keeps what resolve needs of a record.
func (f *flushing) index(r *record, label callgraph.Label) {
	switch {
	case r.awaited != nil && r.awaited != &unfollowed:
		entry(f.followed, waitKey{r.tally.place.id, label}).add(r.awaited, r.nanos)
	case r.tally != nil && r.tally.kind == callgraph.CPU && r.tally.startPC != 0:
		entry(f.byGoroutine, runner{r.who.ids[0], r.tally.status}).add(r.tally, r.nanos)
	}
}

// resolve names what a wait was for. What its pass did not see is drawn from
// what others saw, so that no observation is split and no total changes.
func (f *flushing) resolve(r *record, label callgraph.Label) (out callgraph.Awaited) {
	a := r.awaited
	if a == &unfollowed {
		a = entry(f.followed, waitKey{r.tally.place.id, label}).draw()
	}
	if a == nil || len(a.stacks) == 0 && a.goroutine == 0 {
		return out
	}
	var stacks []int32
	parent := r.tally
	for _, parent = range a.stacks {
		out.Stack, out.State = f.name(parent)
		stacks = append(stacks, out.Stack)
	}
	if a.goroutine != 0 {
		t := entry(f.byGoroutine, runner{a.goroutine, a.running.status}).draw()
		if t == nil {
			t = f.standIn(team{a.running, label}, parent)
		}
		if t != nil {
			out.Stack, out.State = f.name(t)
		} else {
			out.Stack, out.State = f.unsampled(a.running)
		}
		stacks = append(stacks, out.Stack)
	}
	out.Stack = f.out.join(stacks)
	return out
}

// standIn draws a CPU sample for a child that has none of its own, or returns nil.
func (f *flushing) standIn(t team, parent *tally) *tally {
	key := standInKey{t, parent}
	if f.standIns[key] == nil {
		samples, _ := f.samples(t)
		if len(samples) == 0 {
			// Before Go 1.21, a child does not have its parent's label.
			samples = f.onCPU[team{cohort: t.cohort}]
		}
		kin := entry(f.standIns, key)
		for tally, a := range samples {
			if !foreign(f.functions(tally), parent.place.functions) {
				kin.add(tally, a.nanos.Total())
			}
		}
	}
	return f.standIns[key].draw()
}

func (f *flushing) functions(t *tally) (names []string) {
	stack, _ := f.name(t)
	for _, id := range f.out.Profile().Stacks[stack] {
		names = append(names, f.out.Profile().Frames[id].Function)
	}
	return names
}
