package endpoint

import (
	"maps"
	"slices"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/callgraph"
)

// Limits on what is kept between flushes. Past either of the first two, requests
// are named and summed early, with the routes known by then.
const (
	maxUnnamed = 1 << 16
	maxTargets = 1 << 14
	maxLogged  = 1 << 17 // later ones are counted, but are not in the Log
)

// requestTarget is the method and path that some requests asked for.
type requestTarget struct {
	method, path string // the path is empty if the pattern is specific
	pattern      *route // Request.Pattern, or nil
	cut          bool   // the path is only the start of a longer one
	found        int    // the requests whose status is not that of a missing handler

	// namer.assign sets these. name is for the requests that found a handler, and nameIfMissing for
	// the rest. Requests without a name are not counted.
	name, nameIfMissing, handler string
}

// source says how a request came to be known.
type source uint8

const (
	fromProbes    source = iota // the probes saw it begin and end
	fromFollowing               // it outlasted its window, and the scanner saw it end
	fromScan                    // the scanner finds every request that lasts this long
)

// observation is one request.
type observation struct {
	outcome
	target    *requestTarget
	goroutine uint64
	start     int64
	source    source
}

// name is empty for a request that is not counted.
func (o *observation) name() string {
	if o.missing {
		return o.target.nameIfMissing
	}
	return o.target.name
}

// aggregator collects requests until they are flushed.
type aggregator struct {
	namer     *namer
	key       []byte
	targets   map[string]*requestTarget
	unnamed   []observation
	estimator estimator

	log      []Request
	unlogged bool
	p95      map[string]int64 // by endpoint, at the last flush in which a request of it ended
}

func newAggregator() *aggregator {
	return &aggregator{namer: newNamer(), targets: map[string]*requestTarget{}, p95: map[string]int64{}}
}

// add adds a request that the probes saw.
func (agg *aggregator) add(r *record, o outcome) { agg.addFrom(r, o, fromProbes) }

// addFrom adds a request. It allocates only for a target that is new since the last flush.
func (agg *aggregator) addFrom(r *record, o outcome, how source) {
	method, path, cut := r.Method[:r.MethodLen], r.Text[:r.PathLen], has(r, bpf.RequestsFlagFLAG_PATH_CUT)
	patternText := r.Text[r.PathLen:][:r.PatternLen]
	pattern := agg.namer.learn(patternText)
	if pattern != nil && pattern.specific() {
		path, cut = nil, false
	}
	grpc := has(r, bpf.RequestsFlagFLAG_GRPC)
	agg.key = append(agg.key[:0], r.MethodLen, byte(len(path)), bit(cut), bit(grpc))
	agg.key = append(append(append(agg.key, method...), path...), patternText...)
	to := agg.targets[string(agg.key)]
	if to == nil {
		to = &requestTarget{method: string(method), path: string(path), pattern: pattern, cut: cut}
		if grpc {
			to.method = grpcMethod
		} else if to.method == grpcMethod {
			to.method = ""
		}
		agg.targets[string(agg.key)] = to
	}
	if !o.missing {
		to.found++
	}
	agg.unnamed = append(agg.unnamed, observation{o, to, r.Goid, int64(r.Start), how})
}

// full reports whether it is time for closePeriod, which bounds the memory.
func (agg *aggregator) full() bool {
	return len(agg.unnamed) >= maxUnnamed || len(agg.targets) >= maxTargets
}

func bit(b bool) byte {
	if b {
		return 1
	}
	return 0
}

// closePeriod names the requests so far, and sums them as a period that ends at the timeline's edge.
func (agg *aggregator) closePeriod() {
	agg.namer.assign(slices.Collect(maps.Values(agg.targets)))
	clear(agg.targets)
	named := slices.DeleteFunc(agg.unnamed, func(o observation) bool { return o.name() == "" })
	// A request that ended while the period was being closed belongs to the next.
	var later []observation
	for i := range named {
		if o := &named[i]; o.end != inFlight && agg.estimator.endsLater(o.end) {
			later = append(later, *o)
			o.outcome = outcome{end: inFlight, missing: o.missing}
		}
	}
	agg.addToLog(named, agg.estimator.close(named))
	clear(agg.unnamed)
	agg.unnamed = append(agg.unnamed[:0], later...)
}

// addToLog adds requests to the log. Samples are labelled from the log, so each request of an
// endpoint must have the same chance to be in it. Those that only the scanner found are therefore
// left out, unless nearly all of the endpoint's time is in long requests.
func (agg *aggregator) addToLog(requests []observation, weights []float64) {
	const nearlyAll = 0.95
	longTime, allTime := map[string]float64{}, map[string]float64{}
	if slices.ContainsFunc(requests, func(o observation) bool { return o.source == fromScan }) {
		for i := range requests {
			o := &requests[i]
			took := weights[i] * float64(min(o.end, agg.estimator.edge.at)-o.start)
			allTime[o.name()] += took
			if o.source == fromScan {
				longTime[o.name()] += took
			}
		}
	}
	// Those that were in flight when an earlier period was closed are among the requests again.
	agg.log = slices.DeleteFunc(agg.log, func(r Request) bool { return r.End == inFlight })
	agg.log = slices.Grow(agg.log, min(len(requests), max(maxLogged-len(agg.log), 0)))
	for i := range requests {
		o := &requests[i]
		name := o.name()
		switch {
		case o.source == fromScan && agg.estimator.inGap(o.start) && longTime[name] < nearlyAll*allTime[name]:
		case len(agg.log) < maxLogged || o.end == inFlight:
			agg.log = append(agg.log, Request{Endpoint: name, Goroutine: o.goroutine, Start: o.start, End: o.end, Status: o.status, Failed: o.failed})
		default:
			agg.unlogged = true
		}
	}
}

// take returns all that was added, and whether the Log has every request.
func (agg *aggregator) take(now int64) (_ *callgraph.Traffic, _ *Log, whole bool) {
	agg.closePeriod()
	agg.markSlow(now)
	log, whole := newLog(agg.log), !agg.unlogged
	agg.log, agg.unlogged = nil, false
	traffic := agg.estimator.all
	agg.estimator.all = callgraph.Traffic{}
	return &traffic, log, whole
}

// markSlow marks the requests at or above their endpoint's p95. It uses exact durations, since those
// of a steady endpoint can all fall in one bucket.
func (agg *aggregator) markSlow(now int64) {
	durations := map[string][]int64{}
	for _, r := range agg.log {
		if r.End != inFlight {
			durations[r.Endpoint] = append(durations[r.Endpoint], r.End-r.Start)
		}
	}
	for name, all := range durations {
		slices.Sort(all)
		agg.p95[name] = all[(95*len(all)+99)/100-1]
	}
	for i := range agg.log {
		r := &agg.log[i]
		end := r.End
		if end == inFlight {
			end = now
		}
		p95, known := agg.p95[r.Endpoint]
		r.Slow = known && end-r.Start >= p95
	}
}
