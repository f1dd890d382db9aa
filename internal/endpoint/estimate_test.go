package endpoint

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
)

// world is a made-up server. Its functions take the time in milliseconds.
type world struct {
	rate       func(ms int) float64 // requests in that millisecond, on average
	background func(ms int) float64 // reads and writes that are no request's
	slowing    float64              // the part of the requests that it fails to take while probed
	noCounters bool
}

// sampleWorld looks at it for 3 ms in each 100, and returns the estimate and the truth.
func sampleWorld(w world, random *rand.Rand) (e callgraph.Endpoint, truth int64) {
	const slot, window, length, ms = 100, 3, 10_000, int64(time.Millisecond)
	var p estimator
	var requests []observation
	to := &requestTarget{name: "GET /"}
	now := counterReading{at: 1}
	p.start(now)
	p.begin(now, gap, 0, 0)
	opens := 0
	for at := range length {
		if at%slot == 0 {
			opens = at + random.IntN(slot-window+1)
		}
		if at == opens {
			p.begin(now, sample, (slot-window)*ms, window*ms)
		}
		open, mean := opens <= at && at < opens+window, w.rate(at)
		if open {
			mean *= 1 - w.slowing
		}
		n := int64(max(mean+math.Sqrt(mean)*random.NormFloat64(), 0) + random.Float64())
		for i := int64(0); open && i < n; i++ {
			requests = append(requests, observation{outcome: outcome{end: now.at + 2, status: "200"}, target: to, start: now.at + 1})
		}
		truth, now.at = truth+n, now.at+ms
		now.counters[elapsed] += float64(ms)
		if other := w.background(at); !w.noCounters {
			now.counters = now.counters.plus(float64(n), activity{0, 80, 2, 1}).plus(other, activity{0, 32 << 10, 1, 1})
		}
		if at == opens+window-1 {
			p.closeAt(now.at, now)
		}
	}
	p.split(now)
	p.close(requests)
	return p.all.Endpoints[0], truth
}

func TestEstimatesAreUnbiasedAndTheirMarginsCover(t *testing.T) {
	t.Parallel()
	during := func(from, to int, value float64) func(int) float64 {
		return func(ms int) float64 {
			if from <= ms && ms < to {
				return value
			}
			return 0
		}
	}
	burst, none := during(3050, 6020, 30), during(0, 0, 0)
	for name, w := range map[string]world{
		"a burst":                           {rate: burst, background: none},
		"that the probes slow down":         {rate: burst, background: none, slowing: 0.3},
		"that hardly runs while probe does": {rate: burst, background: none, slowing: 0.9},
		"without counters":                  {rate: burst, background: none, noCounters: true},
		"beside a file that is copied":      {rate: burst, background: during(8010, 8060, 2000)},
		"beside steady other work":          {rate: burst, background: during(0, 10_000, 20)},
		"batches, ten times a second":       {rate: func(ms int) float64 { return during(0, 20, 100)(ms % 100) }, background: none},
	} {
		const runs = 100
		random := rand.New(rand.NewPCG(5, 6))
		var bias float64
		var near, covered int
		for range runs {
			e, truth := sampleWorld(w, random)
			off := float64(e.Begun() - truth)
			bias += off / float64(truth) / runs
			near, covered = near+int(bit(math.Abs(off) <= 0.2*float64(truth))), covered+int(bit(math.Abs(off) <= e.Margin()))
		}
		if math.Abs(bias) > 0.03 || near < 95 || covered < 95 {
			t.Errorf("%s: off by %.1f%% on average; of %d runs, %d were within a fifth and %d within their margins", name, 100*bias, runs, near, covered)
		}
	}
}

func TestPlansKeepToTheBudget(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	const limit = 0.005
	for range 2000 {
		now := time.Now()
		p := newPacer(now.Add(-time.Duration(random.Int64N(int64(time.Hour)))), reserve, tick)
		length := time.Duration(1+random.IntN(100)) * time.Millisecond
		p.addWindow(time.Duration(math.Pow(10, -4+5*random.Float64())*float64(length)), length)
		p.addOverhead(time.Duration(math.Pow(10, 4+4*random.Float64())))
		plan := p.next(now, limit, reserve)
		if cost := float64(plan.cost) + p.overhead; cost > 1.001*limit*float64(plan.slot) || plan.offset < 0 || plan.offset+plan.length > plan.slot || plan.length < minWindow {
			t.Fatalf("%+v gives %+v", p, plan)
		}
	}
}
