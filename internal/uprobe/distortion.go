package uprobe

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/callgraph"
)

// timeSlice is about the least for which a thread runs before another may take its turn.
const timeSlice = time.Millisecond

// threadTime is how long a thread has run, and how long it has queued for a processor.
type threadTime struct{ ran, queued int64 }

// threadTimes returns those of a process's threads, by id. It is empty for a process
// that has ended, and on a kernel without CONFIG_SCHED_INFO.
func threadTimes(pid int) map[string]threadTime {
	const maxThreads = 512
	times, tasks := map[string]threadTime{}, fmt.Sprintf("/proc/%d/task/", pid)
	threads, _ := os.ReadDir(tasks)
	for _, thread := range threads[:min(len(threads), maxThreads)] {
		var t threadTime
		text, _ := os.ReadFile(tasks + thread.Name() + "/schedstat")
		if _, err := fmt.Sscan(string(text), &t.ran, &t.queued); err == nil {
			times[thread.Name()] = t
		}
	}
	return times
}

// queueingFactor returns the target's time running or queueing for a processor, divided by its
// time running, since the session began. It is 1 on an idle host.
func (s *Session) queueingFactor() float64 {
	var ran, queued int64
	for id, now := range threadTimes(s.image.Process.PID) {
		ran, queued = ran+now.ran-s.threadsAtStart[id].ran, queued+now.queued-s.threadsAtStart[id].queued
	}
	return 1 + float64(max(queued, 0))/float64(max(ran, int64(timeSlice)))
}

// addDistortion works out how much of each function's time went to the probes on its
// calls, and to those on a callee that the session also times.
func (s *Session) addDistortion(results []Result) {
	queueingFactor := sync.OnceValue(s.queueingFactor)
	for i := range results {
		r := &results[i]
		cost := float64(r.Cost)
		for _, c := range r.Callees {
			j := slices.IndexFunc(results, func(other Result) bool { return other.Function == c.Function })
			if j >= 0 && j != i && results[j].Calls > 0 {
				cost += float64(results[j].Cost) * min(float64(c.Calls)/float64(results[j].Calls), 1)
			}
		}
		// Probes that use up a call's time slices also make it queue for a processor. On a
		// crowded host its wall time grows with their cost, and would hide it.
		if cost > float64(timeSlice)*float64(max(r.Calls, 1)) {
			cost *= queueingFactor()
		}
		// The cost includes calls that were not timed, so the time is scaled up to all calls.
		// If no call was timed, one may have lasted for the whole session.
		took := float64(r.Measured)
		if timed := r.Latency.Total(); timed > 0 {
			took = float64(r.Time.Total()) * float64(r.Calls) / float64(timed)
		}
		if took > 0 {
			r.Distortion = min(cost/took, 1)
		}
		if r.Distortion > callgraph.MaxShareDistortion {
			warning := advice.Textf("the probes on the calls that %s makes took about %.0f%% of its time, so its callees have counts but no shares; "+
				"%v samples those without probes", r.Function, 100*r.Distortion, advice.Attach)
			r.Warnings, r.Advice = append(r.Warnings, warning.String()), append(r.Advice, warning)
		}
	}
}

// maxSlowing is the fraction of a core above which probes are taken to have lowered a
// function's rate of calls. The function may have only one thread to run on.
const maxSlowing = 0.2

// Slowed reports whether the probes were ended early, and had cost enough to slow the function.
func (r *Result) Slowed() bool {
	return (r.Stop.Cause == OverBudget || r.Stop.Cause == Removed) && float64(r.Cost) > maxSlowing*float64(r.Measured)
}
