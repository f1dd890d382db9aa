package uprobe

import (
	"cmp"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/sampler"
)

// MaxOutliers is how many of a function's slowest calls are kept.
const MaxOutliers = len(bpf.TimerCounters{}.Slowest)

// Outlier is one of a function's slowest calls.
type Outlier struct {
	Start     time.Time
	Duration  time.Duration
	Goroutine uint64
	Callers   []callgraph.Frame // innermost first; at most 32 that are not inlined
	Callees   []CalleeTime      // longest first; only with Options.Callees
	Error     *goruntime.Error  // if it returned one
	// Args and Results are there only with Options.Args.
	Args, Results []goruntime.Value
}

// CalleeTime is what one call spent in one callee.
type CalleeTime struct {
	Function string
	// Inlined means that Calls and Duration are of the calls that the callee made.
	Inlined  bool
	Calls    int64
	Duration time.Duration
}

func (s *Session) addOutliers(results []Result) error {
	// The kernel's timestamps count from this moment.
	var uptime unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &uptime)
	boot := time.Now().Add(-time.Duration(uptime.Nano()))

	symbols := sampler.NewSymbols(s.image)
	err := entries(s.objects.Outliers, func(key *bpf.TimerOutlierKey, raw *bpf.TimerOutlier) {
		if raw.Start == 0 {
			return
		}
		o := Outlier{
			Start: boot.Add(time.Duration(raw.Start)), Duration: time.Duration(key.Duration), Goroutine: raw.Goid,
			Callers: callers(raw.Callers[:], symbols), Callees: s.calleeTimes(raw.Callees[:]),
		}
		if raw.Error.Itab != 0 {
			o.Error = new(s.describeError(&raw.Error))
		}
		if b := s.bodies[raw.Body]; b.args != nil && raw.HasArgs != 0 {
			o.Args = b.args.Decode(raw.Args.Bytes[:goruntime.CaptureBytes], raw.Args.Failed, s.errors)
			o.Results = b.results.Decode(raw.Results.Bytes[:goruntime.CaptureBytes], raw.Results.Failed, s.errors)
		}
		r := &results[key.Function]
		r.Outliers, r.Max = append(r.Outliers, o), max(r.Max, o.Duration)
	})
	for i := range results {
		r := &results[i]
		slices.SortFunc(r.Outliers, func(a, b Outlier) int { return cmp.Compare(b.Duration, a.Duration) })
		r.Outliers = r.Outliers[:min(len(r.Outliers), MaxOutliers)]
	}
	return err
}

func callers(returnAddresses []uint64, symbols *sampler.Symbols) (stack []callgraph.Frame) {
	for _, pc := range returnAddresses {
		if pc == 0 {
			break
		}
		for _, frame := range slices.Backward(symbols.Frames(process.Addr(pc - 1))) {
			if frame.Function == "runtime.goexit" {
				return stack
			}
			stack = append(stack, frame)
		}
	}
	return stack
}

func (s *Session) calleeTimes(slots []bpf.TimerCalleeTime) (times []CalleeTime) {
	for _, slot := range slots {
		if slot.Callee == 0 {
			break
		}
		name, inlined := s.callees.name(slot.Callee)
		i := slices.IndexFunc(times, func(t CalleeTime) bool { return t.Function == name })
		if i < 0 {
			i, times = len(times), append(times, CalleeTime{Function: name, Inlined: inlined})
		}
		times[i].Calls += int64(slot.Calls)
		times[i].Duration += time.Duration(slot.Nanos)
	}
	slices.SortStableFunc(times, func(a, b CalleeTime) int { return cmp.Compare(b.Duration, a.Duration) })
	return times
}
