package callgraph

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// Limits on Timing.Distortion, which is the most by which a share can be off. The first is about the
// margin of a sampled share. The second keeps a function from seeming to have slowed down because
// its callees were timed.
const (
	MaxShareDistortion   = 0.05
	maxLatencyDistortion = 0.2
	// Every timed duration includes a few hits, so this much per call is not a distortion.
	usualProbeCost = 100 * time.Microsecond
)

// Distorted reports whether the probes took too much of Time for it to give shares.
func (t *Timing) Distorted() bool { return t.Distortion > MaxShareDistortion }

// Undistorted returns t without the figures that say more about the probes than about the function.
// Only this may be stored, since readers prefer timings to samples.
func (t Timing) Undistorted() Timing {
	added := t.Distortion * float64(t.Time.Total()) / float64(max(t.Latency.Total(), 1))
	if t.Distorted() {
		t.Time, t.Callees = nil, nil
	}
	if t.Distortion > maxLatencyDistortion && added > float64(usualProbeCost) {
		t.Latency, t.Max = nil, 0
	}
	t.Distortion = 0
	return t
}

// Sampled reports whether samples gave some of a callee's time.
func (c *TimedCallee) Sampled() bool { return c.Inlined || c.Samples > 0 }

// FillUnnamed names the callees that the probes could not identify, whose time is under the
// placeholders in standIns. It hands that time to callees that p's wall samples saw: those in known,
// and those that were never timed. What the samples cannot account for, even at the top of their
// margins, stays with the placeholders.
func (t *Timing) FillUnnamed(p *Profile, match func(function string) bool, standIns, known []string) {
	var pool Histogram
	timed := map[string]int64{}
	for _, c := range t.Callees {
		if slices.Contains(standIns, c.Function) {
			pool = pool.Plus(c.Time)
		} else {
			timed[c.Function] = c.Time.Total()
		}
	}
	if pool.Total() == 0 {
		return
	}
	sampled, whole := p.Breakdown(match), float64(t.Time.Total())
	var recipients []TimedCallee
	var weights []float64
	var sum, most float64
	for _, name := range slices.Sorted(maps.Keys(sampled.Callees)) {
		seen := sampled.Callees[name]
		_, wasTimed := timed[name]
		// The runtime also gets onto a stack by signals and stack checks, which are not probed.
		if seen.Frame.Inlined || !slices.Contains(known, name) && (wasTimed || strings.HasPrefix(name, "runtime.")) {
			continue
		}
		pct, margin, _ := seen.Wall.Share(&sampled.Total.Wall)
		if weight := whole*pct/100 - float64(timed[name]); weight > 0 && seen.Wall.Count > 0 {
			recipients = append(recipients, TimedCallee{Function: name, Samples: seen.Wall.Count, Margin: min(int64(whole*margin/100), pool.Total())})
			weights, sum = append(weights, weight), sum+weight
			most += weight + whole*margin/100
		}
	}
	handed := min(most/float64(pool.Total()), 1)
	for i, c := range t.Callees {
		if slices.Contains(standIns, c.Function) {
			t.Callees[i].Time = scaleCounts(c.Time, 1-handed)
		}
	}
	t.Callees = slices.DeleteFunc(t.Callees, func(c TimedCallee) bool { return handed == 1 && slices.Contains(standIns, c.Function) })
	for i, recipient := range recipients {
		recipient.Time = scaleCounts(pool, handed*weights[i]/sum)
		t.AddCallee(recipient)
	}
}
