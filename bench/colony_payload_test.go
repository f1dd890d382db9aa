package bench

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/store/duckdb"
)

// encoder compresses with the same level and window as an agent.
var encoder = must(zstd.NewWriter(nil, zstd.WithWindowSize(1<<20)))

// encode returns a value as an agent sends it, and its length before compression.
func encode(value any) (frame []byte, plain int) {
	line := append(must(json.Marshal(value)), '\n')
	return encoder.EncodeAll(line, nil), len(line)
}

// template is a real agent's steady flush, of which simulated hosts send variants.
type template struct {
	flush *store.Flush
	index *static.Index
	// pool has the stacks of the flush and of the one before it. common has the samples whose
	// stack is in both flushes, and rare those whose stack is in only one. A variant takes
	// all of common, and on average as many of rare as the real flush had, which is drawn.
	pool         *callgraph.Profile
	common, rare []callgraph.Sample
	drawn        int
}

// record takes two flushes from the backlog of an agent that watches Prometheus and
// cannot reach its colony.
func record(b *testing.B, p probe, interval time.Duration) *template {
	// Without an anomaly window to fill, a flush has one period from the start.
	settings := fmt.Sprintf("serve.flush_interval: %v\ncolony.discovery.auto_context.anomaly_window: 1s\n", interval)
	pid := fixture.StartPrometheus(b).PID
	agent := p.serve(b, settings, "--watch", fmt.Sprint(pid), "--colony", "http://"+fixture.FreeAddress(b))
	decoder := must(zstd.NewReader(nil))
	defer decoder.Close()
	var flushes []*store.Flush
	for deadline := time.Now().Add(2*interval + 2*time.Minute); len(flushes) < 2; time.Sleep(time.Second) {
		flushes = nil
		if time.Now().After(deadline) {
			b.Fatal("the agent has not flushed twice")
		}
		for _, name := range must(filepath.Glob(p.db + ".backlog/*.zst")) {
			f := new(store.Flush)
			must(0, json.Unmarshal(must(decoder.DecodeAll(must(os.ReadFile(name)), nil)), f))
			if len(f.Periods) > 0 {
				flushes = append(flushes, f)
			}
		}
	}
	t := &template{flush: flushes[1]}
	if periods := t.flush.Periods; len(periods) != 1 || !periods[0].HasProfile() || !periods[0].HasTraffic() {
		b.Fatalf("a steady flush has one period with a profile and traffic, and this has %d", len(periods))
	}
	// Indexing may outlast a short interval.
	fixture.Eventually(b, "the agent has indexed Prometheus", func() bool { return p.indexed(b) })
	stop(b, agent)
	must(0, duckdb.New(duckdb.Options{Path: p.db}).Read(b.Context(), func(tx store.Reader) (err error) {
		t.index, err = tx.Index(t.flush.Build.ID)
		return err
	}))
	t.splitStacks(flushes[0].Periods[0].Profile, t.flush.Periods[0].Profile)
	return t
}

func (t *template) splitStacks(earlier, steady *callgraph.Profile) {
	var pool callgraph.Builder
	pool.Append(earlier)
	t.pool = pool.Profile()
	before, known, again := slices.Clone(t.pool.Samples), len(t.pool.Stacks), map[int32]bool{}
	move := func(stack int32) int32 {
		var frames []int32
		for _, frame := range steady.Stacks[stack] {
			frames = append(frames, pool.Frame(steady.Frames[frame]))
		}
		return pool.Stack(frames)
	}
	for _, s := range steady.Samples {
		s.Stack = move(s.Stack)
		if s.Awaited.State != "" {
			s.Awaited.Stack = move(s.Awaited.Stack)
		}
		again[s.Stack] = true
		if int(s.Stack) < known {
			t.common = append(t.common, s)
		} else {
			t.rare = append(t.rare, s)
		}
	}
	t.drawn = len(t.rare)
	t.rare = append(t.rare, slices.DeleteFunc(before, func(s callgraph.Sample) bool { return again[s.Stack] })...)
	t.pool.Waits = nil
	for _, w := range steady.Waits {
		w.Stack = move(w.Stack)
		t.pool.Waits = append(t.pool.Waits, w)
	}
}

// variant is the random variation of one host's minute.
type variant struct {
	*rand.Rand
	load  float64 // as a multiple of the template's
	shift int     // of latencies, in buckets
}

// period returns a minute that begins at a time, and is the same for the same seeds.
func (t *template) period(host, minute int, from time.Time) store.Period {
	v := variant{Rand: rand.New(rand.NewPCG(uint64(host), uint64(minute)))}
	v.load, v.shift = 0.85+0.2*float64(host%5)/4+0.1*v.Float64(), host%3+v.IntN(3)-2
	length := time.Minute - time.Duration(v.IntN(1e6))
	to, real := from.Add(length), &t.flush.Periods[0]
	measured := func(part time.Duration, from, to time.Time) time.Duration {
		return time.Duration(float64(length) * min(1, float64(part)/float64(to.Sub(from))))
	}
	p := store.Period{Profile: t.profile(v), Traffic: &callgraph.Traffic{From: from, To: to}}
	p.Profile.From, p.Profile.To, p.Profile.Measured = from, to, length
	p.Traffic.Measured = measured(real.Traffic.Measured, real.Traffic.From, real.Traffic.To)
	for _, e := range real.Traffic.Endpoints {
		var gain float64
		e.Latency, _, gain = v.calls(e.Latency)
		e.Total, e.Max = time.Duration(gain*float64(e.Total)), time.Duration(v.load*float64(e.Max))
		e.Statuses, e.Errors = map[string]int64{"200": e.Latency.Total()}, 0
		p.Traffic.Endpoints = append(p.Traffic.Endpoints, e)
	}
	for _, f := range real.Timings {
		latency, gains, gain := v.calls(f.Latency)
		more := func(n int64) int64 { return int64(gain * float64(n)) }
		f.From, f.To, f.Measured = from, to, measured(f.Measured, f.From, f.To)
		f.Calls, f.Checked, f.Errors = latency.Total()+f.InFlight, more(f.Checked), more(f.Errors)
		f.Latency, f.Time, f.Max = latency, v.times(f.Time, gains), time.Duration(v.load*float64(f.Max))
		f.Callees = slices.Clone(f.Callees)
		for i := range f.Callees {
			c := &f.Callees[i]
			c.Calls, c.Within, c.Nanos, c.Time = more(c.Calls), more(c.Within), more(c.Nanos), v.times(c.Time, gains)
		}
		p.Timings = append(p.Timings, f)
	}
	return p
}

// endAddresses is how many addresses a rare stack can end at. Two minutes show few of a
// day's stacks, so the rest are made by moving the innermost frame, more often a
// little than far.
const endAddresses = 256

func (t *template) profile(v variant) *callgraph.Profile {
	var out callgraph.Builder
	// Each frame is looked up once, to leave the processors to the colony.
	numbers := make([]int32, len(t.pool.Frames))
	var frames []int32
	stack := func(of int32, moved uint64) int32 {
		frames = frames[:0]
		for i, id := range t.pool.Stacks[of] {
			if moved > 0 && i == len(t.pool.Stacks[of])-1 {
				innermost := t.pool.Frames[id]
				innermost.Address += moved
				frames = append(frames, out.Frame(innermost))
				break
			}
			if numbers[id] == 0 {
				numbers[id] = 1 + out.Frame(t.pool.Frames[id])
			}
			frames = append(frames, numbers[id]-1)
		}
		return out.Stack(frames)
	}
	drift := 1 + v.NormFloat64()/1000 // of the wall sampler's passes
	add := func(s callgraph.Sample, moved uint64) {
		s.Stack = stack(s.Stack, moved)
		if s.Awaited.State != "" {
			s.Awaited.Stack = stack(s.Awaited.Stack, 0)
		}
		v.resample(&s, drift)
		out.Add(s)
	}
	for _, s := range t.common {
		add(s, 0)
	}
	for _, i := range v.Perm(len(t.rare))[:min(len(t.rare), int(v.poisson(float64(t.drawn))))] {
		add(t.rare[i], uint64(math.Pow(endAddresses, v.Float64()))-1)
	}
	for _, w := range t.pool.Waits {
		w.Stack, w.Longest = stack(w.Stack, 0), time.Duration(drift*float64(w.Longest))
		out.AddWait(w)
	}
	p := out.Profile()
	v.Shuffle(len(p.Samples), func(i, j int) { p.Samples[i], p.Samples[j] = p.Samples[j], p.Samples[i] })
	return p
}

func (v variant) resample(s *callgraph.Sample, drift float64) {
	// A goroutine that stays parked is seen by every pass, whatever the load.
	const parked = 200
	if s.Kind == callgraph.Wall {
		for i, ns := range s.Nanos {
			s.Nanos[i] = int64(drift * float64(ns))
		}
		if s.Count > parked {
			return
		}
	}
	each := s.Nanos.Total() / max(s.Count, 1)
	s.Count, s.Nanos = 1+v.poisson(v.load*float64(s.Count-1)), callgraph.Folds{}
	for range s.Count {
		s.Nanos[v.IntN(len(s.Nanos))] += each
	}
}

func (v variant) poisson(mean float64) (n int64) {
	if mean > 20 {
		return max(0, int64(math.Round(mean+math.Sqrt(mean)*v.NormFloat64())))
	}
	for sum := v.ExpFloat64(); sum < mean; sum += v.ExpFloat64() {
		n++
	}
	return n
}

func (v variant) shifted(b callgraph.Bucket) callgraph.Bucket {
	return callgraph.Bucket(min(max(int(b)+v.shift, 0), callgraph.NumBuckets-1))
}

// calls resamples a histogram of counts. It also returns the factors by which each
// bucket and the whole have grown.
func (v variant) calls(real callgraph.Histogram) (h callgraph.Histogram, gains map[callgraph.Bucket]float64, gain float64) {
	h, gains = callgraph.Histogram{}, map[callgraph.Bucket]float64{}
	for _, b := range slices.Sorted(maps.Keys(real)) {
		n := 1 + v.poisson(v.load*float64(real[b]-1))
		h[v.shifted(b)] += n
		gains[b] = float64(n) / float64(max(real[b], 1)) * (1 + v.NormFloat64()/200)
	}
	return h, gains, float64(h.Total()) / float64(max(real.Total(), 1))
}

// times scales and shifts a histogram of nanoseconds in the same way as calls did its counts.
func (v variant) times(real callgraph.Histogram, gains map[callgraph.Bucket]float64) callgraph.Histogram {
	if real == nil {
		return nil
	}
	h := make(callgraph.Histogram, len(real))
	for b, ns := range real {
		h[v.shifted(b)] += int64(gains[b] * float64(ns))
	}
	return h
}
