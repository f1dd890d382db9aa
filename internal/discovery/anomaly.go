package discovery

import (
	"math"
	"slices"
	"time"

	"github.com/probe/probe/internal/callgraph"
)

const (
	// BaselineSpan is how far before the anomaly window a baseline reaches.
	BaselineSpan = 24 * time.Hour
	// FunctionThreshold is the rise over a day's p95 that flags a function,
	// however high the configured threshold is.
	FunctionThreshold = 1.5

	// A change needs minCalls on both sides, and minSlowCalls that show it, because one
	// stall of the host delays the few calls that are in flight together.
	minCalls, minSlowCalls, minErrors = 20, 8, 5
	// minRise leaves out changes that are the size of scheduling noise.
	minRise = 500 * time.Microsecond
	// minZ is how many standard errors two proportions must be apart. A change that was
	// searched for at many possible times needs minSearchedZ.
	minZ, minSearchedZ = 3.0, 4.0
)

// Calls is what was timed of an endpoint or a function over some time.
type Calls struct {
	From, To time.Time
	Latency  callgraph.Histogram
	Max      time.Duration
	// Errors is how many of the Checked calls failed.
	Checked, Errors int64
	Source          Source
}

func (c *Calls) add(other *Calls) {
	if c.From.IsZero() || other.From.Before(c.From) {
		c.From = other.From
	}
	c.To = callgraph.Later(c.To, other.To)
	c.Latency, c.Max = c.Latency.Plus(other.Latency), max(c.Max, other.Max)
	c.Checked += other.Checked
	c.Errors += other.Errors
}

// P95 returns the 95th percentile, or 0 if there was no call.
func (c *Calls) P95() time.Duration {
	bucket, _ := c.Latency.Quantile(0.95)
	return min(bucket.Mid(), c.Max)
}

// Mean returns the mean duration, or 0 if there was no call.
func (c *Calls) Mean() time.Duration {
	var total time.Duration
	for bucket, n := range c.Latency {
		total += bucket.Mid() * time.Duration(n)
	}
	return total / time.Duration(max(c.Latency.Total(), 1))
}

// Change compares recent calls with earlier ones. Baseline may be empty.
type Change struct {
	Current, Baseline Calls
	Slower, Failing   bool
	// Since is where the two were divided.
	Since    time.Time
	strength float64 // in standard errors
}

// Judged reports whether both sides have enough calls for their p95s to be compared.
func (c *Change) Judged() bool {
	return min(c.Current.Latency.Total(), c.Baseline.Latency.Total()) >= minCalls
}

// FailsUnjudged reports whether more than a hundredth of the calls fail, with too
// few earlier ones to tell whether that is new.
func (c *Change) FailsUnjudged() bool {
	return c.Baseline.Checked < minCalls && c.Current.Errors >= minErrors && 100*c.Current.Errors > c.Current.Checked
}

// Epoch says where a service's history divides into a baseline and the present.
type Epoch struct {
	// Start is where the present begins.
	Start time.Time
	// Young means that there is less history than the anomaly window, so that a
	// change may also lie later than Start.
	Young bool
}

// Run is one measurement in a service's history, of however many processes.
type Run struct {
	From, To time.Time
	Current  bool // it is of the build in question
}

// FindEpoch divides a service's measurements. The present is the last window of
// the current build. With less history than that, it is the latest measurement.
func FindEpoch(runs []Run, window time.Duration) Epoch {
	var latest Run
	for _, r := range runs {
		if r.Current && r.To.After(latest.To) {
			latest = r
		}
	}
	epoch := Epoch{Start: latest.To.Add(-window)}
	epoch.Young = !slices.ContainsFunc(runs, func(r Run) bool { return r.From.Before(epoch.Start) })
	for _, r := range runs {
		// Instances that ran side by side are one measurement.
		if r.Current && r.From.Before(latest.From) && r.To.After(latest.From) {
			latest.From = r.From
		}
	}
	if epoch.Young {
		epoch.Start = latest.From
	}
	for _, r := range runs {
		if end := callgraph.Earlier(r.To, latest.From); !r.Current && end.After(epoch.Start) {
			epoch.Start = end // builds do not blend
		}
	}
	return epoch
}

// Holds reports whether a period belongs to the present: whether most of it does.
func (e Epoch) Holds(from, to time.Time) bool { return !from.Add(to.Sub(from) / 2).Before(e.Start) }

// Compare looks for a change in periods of calls, which are given oldest first.
func Compare(periods []Calls, epoch Epoch, threshold float64) Change {
	first := slices.IndexFunc(periods, func(c Calls) bool { return epoch.Holds(c.From, c.To) })
	if first < 0 {
		return Change{Since: epoch.Start}
	}
	best := compareAt(periods, epoch.Start, threshold, minZ)
	if !epoch.Young {
		return best
	}
	const maxTries = 32
	for at := len(periods) - 1; at > first; at -= 1 + (len(periods)-first)/maxTries {
		if c := compareAt(periods, periods[at].From, threshold, minSearchedZ); c.strength > best.strength {
			best = c
		}
	}
	return best
}

func compareAt(periods []Calls, at time.Time, threshold, needed float64) Change {
	c, d := Change{Since: at}, splitPeriods(periods, at)
	for _, p := range d.present {
		c.Current.add(p)
	}
	if !d.hasBaseline() {
		return c
	}
	for _, p := range d.past {
		c.Baseline.add(p)
	}
	now, then := &c.Current, &c.Baseline
	if n, m := now.Latency.Total(), then.Latency.Total(); c.Judged() {
		limit := max(time.Duration(threshold*float64(then.P95())), then.P95()+minRise)
		// The bucket that holds the limit counts as above it if its middle is.
		over := callgraph.BucketOf(limit)
		if over.Mid() <= limit {
			over++
		}
		slow := now.Latency.From(over)
		if z := zScore(slow, n, then.Latency.From(over), m); now.P95() > limit && slow >= minSlowCalls && z >= needed &&
			d.withinProcesses(func(p *Calls) (int64, int64) { return p.Latency.From(over), p.Latency.Total() }) {
			c.Slower, c.strength = true, z
		}
	}
	if min(now.Checked, then.Checked) >= minCalls && now.Errors >= minErrors {
		// Over millions of calls, a rise too small to matter is certain.
		risen := float64(now.Errors)*float64(then.Checked) > threshold*float64(then.Errors)*float64(now.Checked)
		if z := zScore(now.Errors, now.Checked, then.Errors, then.Checked); risen && z >= needed &&
			d.withinProcesses(func(p *Calls) (int64, int64) { return p.Errors, p.Checked }) {
			c.Failing, c.strength = true, max(c.strength, z)
		}
	}
	return c
}

// zScore returns by how many standard errors the proportion a/n exceeds b/m. The
// arcsine transform keeps that honest near 0, where a rare path lies.
func zScore(a, n, b, m int64) float64 {
	angle := func(k, total int64) float64 {
		return 2 * math.Asin(math.Sqrt((float64(k)+3.0/8)/(float64(total)+3.0/4)))
	}
	return (angle(a, n) - angle(b, m)) / math.Sqrt(1/float64(n)+1/float64(m))
}
