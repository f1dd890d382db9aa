package callgraph

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"
)

// Amount is sampled time, and the number of observations behind it.
type Amount struct {
	Count int64
	Nanos Folds
}

// Duration returns the time.
func (a *Amount) Duration() time.Duration { return time.Duration(a.Nanos.Total()) }

// Share returns a as a percentage of whole, of which it is a part, and a margin
// that covers the true percentage at least 19 times in 20. It reports false if
// whole holds no time.
func (a *Amount) Share(whole *Amount) (pct, margin float64, ok bool) {
	total := float64(whole.Nanos.Total())
	if total <= 0 {
		return 0, 0, false
	}
	p := float64(a.Nanos.Total()) / total

	// Samples are neither independent nor of equal weight: goroutines move in
	// step, and some are read in part. Folds are independent, and their spread
	// measures both effects. This is the standard error of a ratio.
	var squares float64
	for i := range a.Nanos {
		residual := float64(a.Nanos[i]) - p*float64(whole.Nanos[i])
		squares += residual * residual
	}
	const student = 2.365 // t at 97.5% with NumFolds-1 degrees of freedom
	spread := student * math.Sqrt(squares*NumFolds/(NumFolds-1)) / total

	// With few samples the folds can agree by luck, so the margin is never less
	// than the far side of Wilson's interval for that many.
	const z = 1.96
	n := float64(max(whole.Count, 1))
	centre := (p + z*z/(2*n)) / (1 + z*z/n)
	half := z * math.Sqrt(p*(1-p)/n+z*z/(4*n*n)) / (1 + z*z/n)

	return 100 * p, 100 * min(max(spread, half+math.Abs(centre-p)), 1), true
}

// Usage is what both samplers saw of some code.
type Usage struct {
	Wall, CPU Amount
	states    map[State]int64 // Wall, by state
}

// Add counts a sample.
func (u *Usage) Add(s *Sample) {
	amount := u.Of(s.Kind)
	amount.Count += s.Count
	amount.Nanos.Add(&s.Nanos)
	if s.Kind == Wall {
		if u.states == nil {
			u.states = map[State]int64{}
		}
		u.states[s.State] += s.Nanos.Total()
	}
}

// Of returns what one sampler saw.
func (u *Usage) Of(kind Kind) *Amount {
	if kind == CPU {
		return &u.CPU
	}
	return &u.Wall
}

// Split says how the wall time was spent: the percentage that was on a CPU,
// and the commonest reason for the rest. The reason is empty if the rest is
// small enough to be the noise between the two samplers. It reports false if
// there is no wall time.
func (u *Usage) Split() (cpuPct float64, reason State, ok bool) {
	wall := u.Wall.Nanos.Total()
	if wall <= 0 {
		return 0, "", false
	}
	// A goroutine with a thread is not always on a CPU: the thread may be
	// queued, or blocked in the kernel. CPU samples say how much was, and go
	// first to running Go code.
	waits := maps.Clone(u.states)
	var onCPU int64
	for _, state := range []State{Running, Cgo, Syscall} {
		used := min(waits[state], u.CPU.Nanos.Total()-onCPU)
		waits[state] -= used
		onCPU += used
	}
	waits[Runnable] += waits[Running]
	delete(waits, Running)

	const noise = 0.15
	if float64(wall-onCPU) > noise*float64(wall) {
		reason = slices.MaxFunc(slices.Sorted(maps.Keys(waits)), func(a, b State) int { return cmp.Compare(waits[a], waits[b]) })
	}
	return 100 * float64(onCPU) / float64(wall), reason, true
}
