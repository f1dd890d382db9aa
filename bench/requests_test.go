package bench

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

// BenchmarkBurst attaches for 10 s to a service that is idle, saturated for 3 s, and idle
// again. It reports how often the rate is within a fifth of the client's own count, and
// how often its margin covers that.
func BenchmarkBurst(b *testing.B) {
	fixture.NeedKernel(b)
	const tries = 20
	p, target := buildProbe(b), fixture.Start(b, fixture.Build(b, "steady", fixture.Stripped))
	clients := fixture.RawClients(b, 32, target.Greeting, "/fast")
	var near, covered, worst float64
	var margins, peaks []float64
	for range tries {
		p = p.fresh(b)
		started := time.Now()
		attach := p.attach(b, fmt.Sprint(target.PID))
		time.Sleep(time.Second + rand.N(4*time.Second))
		burst := fixture.Saturate(b, clients...)
		time.Sleep(3 * time.Second)
		sent := float64(burst.Stop())
		wait(b, attach, started)

		var reply api.EndpointsReply
		if err := json.Unmarshal(must(p.command("endpoints", "--json").Output()), &reply); err != nil {
			b.Fatal(err)
		}
		e, truth := reply.Endpoints[0], sent/reply.To.Sub(reply.From).Minutes()
		if e.CallsPerMinuteMargin == nil {
			b.Fatalf("%v requests did not spend the budget: %+v", sent, e)
		}
		off := math.Abs(*e.CallsPerMinute - truth)
		if off <= 0.2*truth {
			near++
		}
		if off <= *e.CallsPerMinuteMargin {
			covered++
		}
		worst, margins, peaks = max(worst, 100*off/truth), append(margins, 100**e.CallsPerMinuteMargin/truth), append(peaks, sent/3)
	}
	b.ReportMetric(near, "near-of-20")
	b.ReportMetric(covered, "covered-of-20")
	b.ReportMetric(worst, "worst-%")
	b.ReportMetric(median(margins), "margin-%")
	b.ReportMetric(slices.Max(margins), "widest-margin-%")
	b.ReportMetric(median(peaks), "requests/s-in-burst")
	b.ReportMetric(0, "ns/op")
}
