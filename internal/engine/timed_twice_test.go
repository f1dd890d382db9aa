package engine

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
)

// Each service has a watch of three minutes, and up to three traces anywhere within it.
func TestCallsThatSeveralMeasurementsTimedCountOnce(t *testing.T) {
	const services, perSecond = 12, 10
	e, start := newColony(t, nil), time.Now().Add(-20*time.Minute).Truncate(time.Second)
	random := rand.New(rand.NewPCG(1, 3))
	var flushes []*store.Flush
	for service := range services {
		measure := func(kind string, pid int, seconds ...int) {
			f := shopMinute("a", start, 1, time.Millisecond)
			m := &f.Measurement
			m.Service, m.Kind, m.PID, m.Key, m.To = fmt.Sprint("s", service), kind, pid, fmt.Sprint(len(flushes)), start.Add(3*time.Minute)
			f.Periods = nil
			for i, to := range seconds[1:] {
				length := time.Duration(to-seconds[i]) * time.Second
				calls, from, bucket := int64(perSecond*length.Seconds()), start.Add(time.Duration(seconds[i])*time.Second), callgraph.BucketOf(time.Millisecond)
				timing := callgraph.Timing{
					Function: "main.checkout", From: from, To: from.Add(length), Measured: length, Calls: calls,
					Latency: callgraph.Histogram{bucket: calls}, Max: time.Millisecond,
				}
				if kind == store.Continuous {
					f.Periods = append(f.Periods, store.Period{Timings: []callgraph.Timing{timing}})
					continue
				}
				if random.IntN(2) == 0 {
					timing.Time = callgraph.Histogram{bucket: calls * 1e6}
				}
				f.Timings = append(f.Timings, timing)
			}
			flushes = append(flushes, f)
		}
		measure(store.Continuous, 100+service, 0, 60, 120, 180)
		for range 1 + service%3 {
			from := random.IntN(170)
			measure("trace", 100+service, from, from+1+random.IntN(180-from))
		}
		measure("trace", 200+service, 30, 40) // of another process, so it adds its calls
	}
	receiveNow(t, e, flushes...)
	const want = perSecond * (180 + 10)
	for service := range services {
		name := fmt.Sprint("s", service)
		reply, err := e.FunctionLatency(t.Context(), LatencyRequest{Selection{Service: name}, "main.checkout"})
		if err != nil {
			t.Fatal(err)
		}
		var inHistogram int64
		for _, bucket := range reply.Histogram {
			inHistogram += bucket.Calls
		}
		if *reply.TotalCalls != want || inHistogram != want || math.Abs(*reply.CallsPerMinute-want/3.0) > 1 {
			t.Errorf("%s has %d calls, %d in its histogram and %v a minute; want %d", name, *reply.TotalCalls, inHistogram, *reply.CallsPerMinute, want)
		}
		table, err := e.store.Query(t.Context(), "SELECT sum(calls)::BIGINT, min(calls_per_minute) FROM function_metrics WHERE service_name = '"+name+"'", 1)
		if err != nil || table.Rows[0][0] != int64(want) || table.Rows[0][1] != 60.0*perSecond {
			t.Errorf("for %s the view gives %+v, %v; want %d", name, table, err, want)
		}
	}
}
