package uprobe

import (
	"cmp"
	"slices"
	"time"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/dwarf/cfi"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/symbols"
	"github.com/probe/probe/internal/unwind"
)

// MaxOutliers is how many of a function's slowest calls are kept.
const MaxOutliers = len(bpf.TimerCounters{}.Slowest)

// Outlier is one of a function's slowest calls.
type Outlier struct {
	Start     time.Time
	Duration  time.Duration
	Goroutine uint64            // 0 for native code
	Thread    int               // of native code, in the pid namespace of the target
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
	boot := time.Now().Add(-time.Duration(bpf.Now()))

	err := forEachEntry(s.objects.Outliers, func(key *bpf.TimerOutlierKey, raw *bpf.TimerOutlier) {
		if raw.Start == 0 {
			return
		}
		o := Outlier{
			Start: boot.Add(time.Duration(raw.Start)), Duration: time.Duration(key.Duration), Goroutine: raw.Goid,
			Callers: callers(raw.Callers[:], s.callees.symbols), Callees: s.calleeTimes(raw.Callees[:]),
		}
		if s.functions[key.Function].native() {
			o.Goroutine, o.Thread, o.Callers = 0, int(raw.Goid), callers(s.nativeCallers(key), s.callees.symbols)
		} else if b := s.bodies[raw.Body]; b.args != nil && raw.HasArgs != 0 {
			o.Args = b.args.Decode(raw.Args.Bytes[:goruntime.CaptureBytes], raw.Args.Failed, s.errors)
			o.Results = b.results.Decode(raw.Results.Bytes[:goruntime.CaptureBytes], raw.Results.Failed, s.errors)
		}
		if raw.Error.Itab != 0 {
			o.Error = new(s.describeError(&raw.Error))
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

// nativeCallers unwinds the stack that the kernel copied as an outlier ended.
func (s *Session) nativeCallers(key *bpf.TimerOutlierKey) []uint64 {
	var snapshot bpf.TimerSnapshot
	if s.objects.Snapshots.Lookup(key, &snapshot) != nil {
		return nil // a slower call has just taken its place
	}
	var regs unwind.Registers
	b := s.bodies[0]
	pcWord := b.arch.Registers // in struct pt_regs of either architecture
	for register := range uint8(b.arch.Registers) {
		regs.Values[register], regs.Known = snapshot.Regs[b.dwarfWord(register)], regs.Known|1<<register
	}
	// Once the frame is gone the registers are the caller's. GCC's rules do not say
	// so at the ret of a function that realigns its stack.
	arch, own := cfi.ArchOf(s.image.Arch), 1
	sp := process.Addr(regs.Values[arch.SP])
	regs.PC = process.Addr(snapshot.Regs[pcWord])
	if snapshot.Frame-uint64(sp) <= uint64(arch.Pushed) {
		own, regs.PC, regs.Values[arch.SP] = 0, process.Addr(snapshot.ReturnAddress-1), snapshot.Frame
	}
	pcs, _ := s.unwinder.Native(nil, regs, unwind.Stack{Base: sp, Bytes: snapshot.Stack[:snapshot.Length]})
	returnAddresses := []uint64{snapshot.ReturnAddress}
	for _, pc := range pcs[min(own+1, len(pcs)):min(own+len(bpf.TimerOutlier{}.Callers), len(pcs))] {
		returnAddresses = append(returnAddresses, uint64(pc)+1)
	}
	return returnAddresses
}

func callers(returnAddresses []uint64, table *symbols.Table) (stack []callgraph.Frame) {
	for _, pc := range returnAddresses {
		if pc == 0 {
			break
		}
		for _, frame := range slices.Backward(table.Frames(process.Addr(pc - 1))) {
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
		if slot.Callee&amongDeferred != 0 {
			continue // its time is in that of deferredCallees
		}
		callee := s.callees.name(slot.Callee)
		i := slices.IndexFunc(times, func(t CalleeTime) bool { return t.Function == callee.name })
		if i < 0 {
			i, times = len(times), append(times, CalleeTime{Function: callee.name, Inlined: callee.inlined})
		}
		times[i].Calls += int64(slot.Calls)
		times[i].Duration += time.Duration(slot.Nanos)
	}
	slices.SortStableFunc(times, func(a, b CalleeTime) int { return cmp.Compare(b.Duration, a.Duration) })
	return times
}
