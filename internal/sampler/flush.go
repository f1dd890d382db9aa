package sampler

import (
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/goruntime"
)

// labelledGroup is the part of a start group that has one label. All of a server's handlers start at
// the same function, so only their labels tell them apart.
type labelledGroup struct {
	startGroup
	label callgraph.Label
}

// flusher is one flush in progress.
type flusher struct {
	out    *profileBuilder
	stacks map[*stackEntry]callgraph.Awaited

	underC map[string]*[callgraph.NumFolds]weightedChoice[*stackEntry]

	runningTime map[labelledGroup]*amount
	onCPU       map[labelledGroup]map[*stackEntry]*amount
	overhead    map[labelledGroup]*amount // CPU samples of probe's own work
	atTraps     map[*stackEntry]bool

	// resolveAwaited draws from these: the results of the waits that were followed, and CPU samples
	// by goroutine and by start group.
	followed    map[waitKey]*weightedChoice[*awaited]
	byGoroutine map[goroutineKey]*weightedChoice[*stackEntry]
	substitutes map[substituteKey]*weightedChoice[*stackEntry]
}

// flush empties the aggregator into a profile.
func (agg *aggregator) flush(out *profileBuilder) {
	f := &flusher{
		out: out, stacks: map[*stackEntry]callgraph.Awaited{}, underC: agg.underC, atTraps: agg.atTraps,
		runningTime: map[labelledGroup]*amount{}, onCPU: map[labelledGroup]map[*stackEntry]*amount{}, overhead: map[labelledGroup]*amount{},
		followed: map[waitKey]*weightedChoice[*awaited]{}, byGoroutine: map[goroutineKey]*weightedChoice[*stackEntry]{}, substitutes: map[substituteKey]*weightedChoice[*stackEntry]{},
	}
	for _, entry := range agg.touched {
		f.add(entry, callgraph.Label{}, &entry.amount, callgraph.Awaited{})
		entry.amount = amount{}
	}
	for group, a := range agg.runningTime {
		f.runningTime[labelledGroup{startGroup: group}] = a
	}
	if agg.labels == nil {
		agg.labels = make([]callgraph.Label, len(agg.observations))
	}
	// Waits are added in a second loop, since they draw on the other observations.
	for i := range agg.observations {
		o, label := &agg.observations[i], agg.labels[i]
		if o.entry == nil || !f.excludes(o.entry) {
			f.index(o, label)
		}
		if o.entry == nil {
			getOrAdd(f.runningTime, labelledGroup{o.group, label}).merge(o.amount())
		} else if o.awaited == nil {
			f.add(o.entry, label, o.amount(), callgraph.Awaited{})
		}
	}
	for i := range agg.observations {
		if o, label := &agg.observations[i], agg.labels[i]; o.awaited != nil {
			f.add(o.entry, label, o.amount(), f.resolveAwaited(o, label))
		}
	}
	for group, wall := range f.runningTime {
		f.divideRunning(group, wall)
	}
	agg.touched, agg.observations, agg.labels, agg.atTraps, agg.maxMerged, agg.bytes = nil, nil, nil, nil, 0, 0
	clear(agg.byStack)
	clear(agg.runningTime)
	clear(agg.underC)
}

// getOrAdd returns m[key], after adding a zero value if there was none.
func getOrAdd[K comparable, V any](m map[K]*V, key K) *V {
	if m[key] == nil {
		m[key] = new(V)
	}
	return m[key]
}

func (o *observation) amount() *amount {
	a := &amount{count: o.count}
	a.nanos[o.fold] = o.nanos
	return a
}

func (a *amount) merge(other *amount) {
	a.count += other.count
	a.nanos.Add(&other.nanos)
}

// stackOf returns an entry's stack in the profile, without its kernel frames: a goroutine's wall
// time never has those.
func (f *flusher) stackOf(entry *stackEntry) (int32, callgraph.State) {
	n, ok := f.stacks[entry]
	if !ok {
		n.Stack, n.State = f.out.addStack(entry.pcs, entry.stackAttrs)
		f.stacks[entry] = n
	}
	return n.Stack, n.State
}

func (f *flusher) excludes(entry *stackEntry) bool { return entry.excluded || f.atTraps[entry] }

func (f *flusher) add(entry *stackEntry, label callgraph.Label, a *amount, awaited callgraph.Awaited) {
	if f.excludes(entry) {
		if entry.kind == callgraph.CPU {
			getOrAdd(f.overhead, labelledGroup{startGroup{entry.startPC, entry.status}, label}).merge(a)
		}
		return
	}
	if entry.inC && f.addInC(entry, label, a) {
		return
	}
	stack, state := f.stackOf(entry)
	stack = f.out.withKernel(stack, entry.kernel)
	if entry.kind == callgraph.CPU {
		state = callgraph.Running
		key := labelledGroup{startGroup{entry.startPC, entry.status}, label}
		if f.onCPU[key] == nil {
			f.onCPU[key] = map[*stackEntry]*amount{}
		}
		getOrAdd(f.onCPU[key], entry).merge(a)
	}
	f.out.Add(callgraph.Sample{Kind: entry.kind, Stack: stack, State: state, Count: a.count, Nanos: a.nanos, Label: label, Awaited: awaited})
}

// cpuSamples returns a group's CPU samples. A group with none borrows them: from the other (slow or
// fast) requests of its endpoint or, if it has no label, from its whole start group. An endpoint
// never borrows from another, whose code it may not run at all.
func (f *flusher) cpuSamples(group labelledGroup) (samples map[*stackEntry]*amount, borrowed bool) {
	if own := f.onCPU[group]; own != nil {
		return own, false
	}
	if group.label.Endpoint != "" {
		group.label.Slow = !group.label.Slow
		return f.onCPU[group], true
	}
	samples = map[*stackEntry]*amount{}
	for other, theirs := range f.onCPU {
		if other.startGroup == group.startGroup {
			for entry, a := range theirs {
				getOrAdd(samples, entry).merge(a)
			}
		}
	}
	return samples, true
}

// divideRunning divides the wall time that a group spent running among its CPU samples' stacks.
// Taking the total from the wall sampler keeps all shares on one clock. Working by group covers
// goroutines that live too briefly to get a CPU sample of their own.
func (f *flusher) divideRunning(group labelledGroup, wall *amount) {
	samples, borrowed := f.cpuSamples(group)
	var whole amount
	for _, a := range samples {
		whole.merge(a)
	}
	// The samples of probe's own work take their share of the wall time, which is dropped.
	if overhead := f.overhead[group]; overhead != nil {
		if borrowed || len(samples) == 0 {
			return
		}
		whole.merge(overhead)
	}
	if len(samples) == 0 {
		stack, state := f.unsampled(group.startGroup)
		f.out.Add(callgraph.Sample{Kind: callgraph.Wall, Stack: stack, State: state, Count: wall.count, Nanos: wall.nanos, Label: group.label})
		return
	}
	for entry, a := range samples {
		stack, state := f.stackOf(entry)
		count := a.count
		if borrowed {
			count = max(wall.count*a.count/whole.count, 1)
		}
		f.out.Add(callgraph.Sample{Kind: callgraph.Wall, Stack: stack, State: state, Count: count, Nanos: divide(&wall.nanos, &a.nanos, &whole.nanos), Label: group.label})
	}
}

func (f *flusher) unsampled(group startGroup) (int32, callgraph.State) {
	if group.status == goruntime.InSyscall {
		return f.out.unsampled(group.startPC), callgraph.Syscall
	}
	return f.out.unsampled(group.startPC), callgraph.Running
}

// divide returns wall * part / whole. It works fold by fold, so that the
// uncertainty of both samplers shows in the spread between folds.
func divide(wall, part, whole *callgraph.Folds) (share callgraph.Folds) {
	overall := float64(part.Total()) / float64(whole.Total())
	for i := range share {
		ratio := overall
		if whole[i] > 0 {
			ratio = float64(part[i]) / float64(whole[i])
		}
		share[i] = int64(float64(wall[i]) * ratio)
	}
	return share
}
