package endpoint

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/callgraph"
)

// Limits on what is kept between flushes. Past either of the first two, requests
// are named early, with the routes known by then.
const (
	maxUnnamed = 1 << 16
	maxTargets = 1 << 14
	maxLogged  = 1 << 17 // later ones are counted, but are not in the Log
)

// target is what some requests asked for.
type target struct {
	method, path string // the path is empty if the pattern is specific
	pattern      *route // Request.Pattern, or nil
	cut          bool   // the path is only the start of a longer one
	found        int    // the requests whose status is not that of a missing handler

	// What names.assign makes of it, for those requests and for the rest. Requests
	// without a name are not counted.
	name, nameIfMissing, handler string
}

type unnamed struct {
	outcome
	target    *target
	goroutine uint64
	start     int64
}

// tally gathers requests until they are flushed.
type tally struct {
	names   *names
	key     []byte
	targets map[string]*target
	unnamed []unnamed

	endpoints map[string]*callgraph.Endpoint
	log       []Request
	unlogged  bool
	p95       map[string]int64 // by endpoint, at the last flush in which a request of it ended
}

func newTally() *tally {
	return &tally{names: newNames(), targets: map[string]*target{}, endpoints: map[string]*callgraph.Endpoint{}, p95: map[string]int64{}}
}

// add allocates only for a target that is new since the last flush.
func (t *tally) add(r *record, o outcome) {
	method, path, cut := r.Method[:r.MethodLen], r.Text[:r.PathLen], has(r, bpf.RequestsFlagFLAG_PATH_CUT)
	patternText := r.Text[r.PathLen:][:r.PatternLen]
	pattern := t.names.learn(patternText)
	if pattern != nil && pattern.specific() {
		path, cut = nil, false
	}
	grpc := has(r, bpf.RequestsFlagFLAG_GRPC)
	t.key = append(t.key[:0], r.MethodLen, byte(len(path)), bit(cut), bit(grpc))
	t.key = append(append(append(t.key, method...), path...), patternText...)
	to := t.targets[string(t.key)]
	if to == nil {
		to = &target{method: string(method), path: string(path), pattern: pattern, cut: cut}
		if grpc {
			to.method = grpcMethod
		} else if to.method == grpcMethod {
			to.method = ""
		}
		t.targets[string(t.key)] = to
	}
	if !o.missing {
		to.found++
	}
	t.unnamed = append(t.unnamed, unnamed{o, to, r.Goid, int64(r.Start)})
	if len(t.unnamed) >= maxUnnamed || len(t.targets) >= maxTargets {
		t.fold()
	}
}

func bit(b bool) byte {
	if b {
		return 1
	}
	return 0
}

// fold names the requests so far, and adds them to their endpoints.
func (t *tally) fold() {
	t.names.assign(slices.Collect(maps.Values(t.targets)))
	t.log = slices.Grow(t.log, min(len(t.unnamed), max(maxLogged-len(t.log), 0)))
	for i := range t.unnamed {
		r := &t.unnamed[i]
		name := r.target.name
		if r.missing {
			name = r.target.nameIfMissing
		}
		if name == "" {
			continue
		}
		e := t.endpoints[name]
		if e == nil {
			e = &callgraph.Endpoint{Name: name, Latency: callgraph.Histogram{}, Statuses: map[string]int64{}}
			t.endpoints[name] = e
		}
		if name == r.target.name {
			e.Handler = cmp.Or(e.Handler, r.target.handler)
		}
		r.count(e)
		if len(t.log) < maxLogged || r.end == inFlight {
			t.log = append(t.log, Request{Endpoint: name, Goroutine: r.goroutine, Start: r.start, End: r.end, Status: r.status, Failed: r.failed})
		} else {
			t.unlogged = true
		}
	}
	clear(t.targets)
	clear(t.unnamed)
	t.unnamed = t.unnamed[:0]
}

func (r *unnamed) count(e *callgraph.Endpoint) {
	if r.end == inFlight {
		e.InFlight++
		return
	}
	took := time.Duration(r.end - r.start)
	e.Latency[callgraph.BucketOf(took)]++
	e.Total += took
	e.Max = max(e.Max, took)
	e.Statuses[r.status]++
	if r.failed {
		e.Errors++
	}
	if r.origin != nil {
		e.AddPanic(*r.origin)
	}
}

// take returns all that was added, and whether the Log has every request.
func (t *tally) take(now int64) (_ *callgraph.Traffic, _ *Log, whole bool) {
	t.fold()
	t.markSlow(now)
	traffic := &callgraph.Traffic{}
	for _, name := range slices.Sorted(maps.Keys(t.endpoints)) {
		traffic.Endpoints = append(traffic.Endpoints, *t.endpoints[name])
	}
	log, whole := newLog(t.log), !t.unlogged
	t.log, t.unlogged = nil, false
	clear(t.endpoints)
	return traffic, log, whole
}

// markSlow uses exact durations, since a steady endpoint's all share a bucket.
func (t *tally) markSlow(now int64) {
	durations := map[string][]int64{}
	for _, r := range t.log {
		if r.End != inFlight {
			durations[r.Endpoint] = append(durations[r.Endpoint], r.End-r.Start)
		}
	}
	for name, all := range durations {
		slices.Sort(all)
		t.p95[name] = all[(95*len(all)+99)/100-1]
	}
	for i := range t.log {
		r := &t.log[i]
		end := r.End
		if end == inFlight {
			end = now
		}
		p95, known := t.p95[r.Endpoint]
		r.Slow = known && end-r.Start >= p95
	}
}
