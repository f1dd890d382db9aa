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

// Add counts a sample.
func (a *Amount) Add(s *Sample) {
	a.Count += s.Count
	a.Nanos.Add(&s.Nanos)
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

	// Samples are neither independent nor of equal weight: goroutines move in step, and some are
	// read only now and then. Folds are independent, and their spread measures both effects.
	// variance is that of the share, and unevenness that of one fold's part of the whole.
	var variance, unevenness float64
	for i := range a.Nanos {
		residual := (float64(a.Nanos[i]) - p*float64(whole.Nanos[i])) / total
		variance += residual * residual * NumFolds / (NumFolds - 1)
		residual = float64(whole.Nanos[i])/total - 1.0/NumFolds
		unevenness += residual * residual * NumFolds / (NumFolds - 1)
	}
	const (
		normal  = 1.96  // at 97.5%
		student = 2.365 // the same with NumFolds-1 degrees of freedom
	)
	// With few samples the folds can agree by luck.
	margin = max(student*math.Sqrt(variance), wilson(p, float64(max(whole.Count, 1)), normal))
	// Near 0 and 100 the error is lopsided. Wilson's interval allows for that, given the number of
	// independent samples that would have this variance.
	if variance > 0 && 0 < p && p < 1 {
		margin = max(margin, wilson(p, p*(1-p)/variance, student))
	}
	// The spread cannot show something that every pass missed. The passes are worth n = 1/unevenness
	// of equal weight, and n passes seldom miss what takes 3/n of the time.
	margin = max(margin, 3*unevenness)
	return 100 * p, 100 * min(margin, 1), true
}

// wilson returns the distance from a proportion p of n samples to the far end
// of Wilson's interval, which is z standard errors wide on each side.
func wilson(p, n, z float64) float64 {
	centre := (p + z*z/(2*n)) / (1 + z*z/n)
	half := z * math.Sqrt(p*(1-p)/n+z*z/(4*n*n)) / (1 + z*z/n)
	return half + math.Abs(centre-p)
}

// Usage is what both samplers saw of some code.
type Usage struct {
	Wall, CPU Amount
	states    []stateTime // Wall, by state; a map would be most of a Node's size
}

type stateTime struct {
	state State
	nanos int64
}

// Add counts a sample.
func (u *Usage) Add(s *Sample) {
	u.Of(s.Kind).Add(s)
	if s.Kind == Wall {
		i := slices.IndexFunc(u.states, func(t stateTime) bool { return t.state == s.State })
		if i < 0 {
			i, u.states = len(u.states), append(u.states, stateTime{state: s.State})
		}
		u.states[i].nanos += s.Nanos.Total()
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
	// A goroutine with a thread is not always on a CPU: the thread may be queued, or blocked in the
	// kernel. CPU samples say how much of the time it was, and are credited to running Go code
	// first.
	waits := map[State]int64{}
	for _, t := range u.states {
		waits[t.state] = t.nanos
	}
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
