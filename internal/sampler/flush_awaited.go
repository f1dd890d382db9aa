package sampler

import (
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/goruntime"
)

// awaited is what one observed wait was for: the child goroutine that it was waiting on, the child
// that this one was waiting on, and so on. It is empty if no child was alive.
type awaited struct {
	stacks []*stackEntry
	// If the last child was on a processor, its stack could not be read. These then identify it, so
	// that the flush can take a stack from the CPU samples.
	running   startGroup
	goroutine uint64
}

// unfollowed marks a wait whose child is unknown: its pass had no budget left to look, or the wait
// was over by then.
var unfollowed awaited

type waitKey struct {
	stack uint64
	label callgraph.Label
}

// goroutineKey is one goroutine, either inside or outside system calls.
type goroutineKey struct {
	goroutine uint64
	status    goruntime.Status
}

type substituteKey struct {
	labelledGroup
	parent *stackEntry
}

// index records an observation in the tables that resolveAwaited draws from.
func (f *flusher) index(o *observation, label callgraph.Label) {
	switch {
	case o.awaited != nil && o.awaited != &unfollowed:
		getOrAdd(f.followed, waitKey{o.entry.info.id, label}).add(o.awaited, o.nanos)
	case o.entry != nil && o.entry.kind == callgraph.CPU && o.entry.startPC != 0:
		getOrAdd(f.byGoroutine, goroutineKey{o.lineage.ids[0], o.entry.status}).add(o.entry, o.nanos)
	}
}

// resolveAwaited returns the stack of the children that a wait was for. Whatever its own pass did
// not see is drawn at random from similar observations. Drawing one, in place of dividing the wait
// among them all, keeps every total exact.
func (f *flusher) resolveAwaited(o *observation, label callgraph.Label) (out callgraph.Awaited) {
	a := o.awaited
	if a == &unfollowed {
		a = getOrAdd(f.followed, waitKey{o.entry.info.id, label}).draw()
	}
	if a == nil || len(a.stacks) == 0 && a.goroutine == 0 {
		return out
	}
	var stacks []int32
	parent := o.entry
	for _, parent = range a.stacks {
		out.Stack, out.State = f.stackOf(parent)
		stacks = append(stacks, out.Stack)
	}
	if a.goroutine != 0 {
		entry := getOrAdd(f.byGoroutine, goroutineKey{a.goroutine, a.running.status}).draw()
		if entry == nil {
			entry = f.substitute(labelledGroup{a.running, label}, parent)
		}
		if entry != nil {
			out.Stack, out.State = f.stackOf(entry)
		} else {
			out.Stack, out.State = f.unsampled(a.running)
		}
		stacks = append(stacks, out.Stack)
	}
	out.Stack = f.out.join(stacks)
	return out
}

// substitute draws a CPU sample from the same start group for a running child that has no sample of
// its own. It returns nil if none fits.
func (f *flusher) substitute(group labelledGroup, parent *stackEntry) *stackEntry {
	key := substituteKey{group, parent}
	if f.substitutes[key] == nil {
		samples, _ := f.cpuSamples(group)
		if len(samples) == 0 {
			// Before Go 1.21, a child does not have its parent's label.
			samples = f.onCPU[labelledGroup{startGroup: group.startGroup}]
		}
		candidates := getOrAdd(f.substitutes, key)
		for entry, a := range samples {
			if !runsOtherClosure(f.functions(entry), parent.info.functions) {
				candidates.add(entry, a.nanos.Total())
			}
		}
	}
	return f.substitutes[key].draw()
}

func (f *flusher) functions(entry *stackEntry) (names []string) {
	stack, _ := f.stackOf(entry)
	for _, id := range f.out.Profile().Stacks[stack] {
		names = append(names, f.out.Profile().Frames[id].Function)
	}
	return names
}
