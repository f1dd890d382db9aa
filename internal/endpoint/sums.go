package endpoint

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/probe/probe/internal/callgraph"
)

// outcomeSums is weighted counts of how some requests ended.
type outcomeSums struct {
	statuses map[string]float64
	errors   float64
	all      float64
}

func (s *outcomeSums) add(status string, failed bool, weight float64) {
	if s.statuses == nil {
		s.statuses = map[string]float64{}
	}
	s.statuses[status] += weight
	s.all += weight
	if failed {
		s.errors += weight
	}
}

// endpointSums is weighted counts of one endpoint's requests.
type endpointSums struct {
	handler         string
	latency         map[callgraph.Bucket]float64
	total           float64 // nanoseconds
	longest         time.Duration
	observed        int64
	begun, inFlight float64
	panics          map[callgraph.Panic]float64
	// Outcomes are kept apart for the requests whose ends the probes saw, and those that outlasted
	// their window.
	probed, outlasting outcomeSums

	// These count the requests that began, and give the variance of their number.
	byWindow                  map[int]float64
	unseen, poisson, heaviest float64
}

// sum returns the endpoints for those parts of the period that other monitors have not claimed.
func (e *estimate) sum(parts []interval, others claimList) []callgraph.Endpoint {
	sums := map[string]*endpointSums{}
	for i := range e.requests {
		w := &e.requests[i]
		counted := !others.cover(w.start, min(max(w.end, e.from+1), e.to))
		began := counted
		if !w.reused {
			began = slices.ContainsFunc(parts, func(part interval) bool { return part.From < w.start && w.start <= part.To })
		}
		if w.weight == 0 || !counted && !began {
			continue
		}
		name := w.name()
		s := sums[name]
		if s == nil {
			s = &endpointSums{latency: map[callgraph.Bucket]float64{}, panics: map[callgraph.Panic]float64{}, byWindow: map[int]float64{}}
			sums[name] = s
		}
		if name == w.target.name {
			s.handler = cmp.Or(s.handler, w.target.handler)
		}
		if began {
			s.begun += w.weight
		}
		s.addUncertainty(w)
		if counted {
			s.add(w)
		}
	}
	var endpoints []callgraph.Endpoint
	for _, name := range slices.Sorted(maps.Keys(sums)) {
		endpoint := sums[name].round()
		endpoint.Name, endpoint.Variance = name, int64(math.Ceil(e.variance(sums[name])))
		endpoints = append(endpoints, endpoint)
	}
	return endpoints
}

func (s *endpointSums) add(w *weightedRequest) {
	if w.end == inFlight {
		s.inFlight += w.weight
		return
	}
	took := time.Duration(w.end - w.start)
	s.latency[callgraph.BucketOf(took)] += w.weight
	s.total += w.weight * float64(took)
	s.longest = max(s.longest, took)
	if !w.reused {
		s.observed++
	}
	if w.source == fromProbes {
		s.probed.add(w.status, w.failed, w.weight)
	} else {
		s.outlasting.add(w.status, w.failed, w.weight)
	}
	if w.origin != nil {
		s.panics[*w.origin] += w.weight
	}
}

func (s *endpointSums) addUncertainty(w *weightedRequest) {
	unseen := w.weight - 1
	if w.reused {
		unseen = w.weight
	}
	s.unseen, s.poisson, s.heaviest = s.unseen+unseen, s.poisson+unseen*(unseen+1), max(s.heaviest, unseen)
	if w.window >= 0 {
		s.byWindow[w.window]++
	}
}

// variance returns the variance of an endpoint's count. It is the model's own, plus the greater of
// two estimates: the spread between windows, and what independent (Poisson) arrivals would give. The
// second counts one extra request, since an endpoint that was rarely seen is more often
// underestimated than overestimated.
func (e *estimate) variance(s *endpointSums) float64 {
	if s.unseen <= 0 {
		return 0
	}
	windows := slices.Clone(e.windows)
	for i := range windows {
		windows[i].requests = s.byWindow[i]
	}
	model := e.calibration.relativeError * s.unseen
	return max(e.calibration.variance(windows), s.poisson+s.heaviest*(s.heaviest+1)) + model*model
}

func (s *endpointSums) round() callgraph.Endpoint {
	whole := func(x float64) int64 { return int64(math.Round(x)) }
	statuses, errors := s.outcomes()
	e := callgraph.Endpoint{
		Handler: s.handler, Latency: callgraph.RoundCounts(s.latency), Max: s.longest,
		Statuses: callgraph.RoundCounts(statuses), InFlight: whole(s.inFlight),
	}
	ended := e.Latency.Total()
	if ended > 0 {
		e.Total = time.Duration(math.Round(s.total * (float64(ended) / (s.probed.all + s.outlasting.all))))
	}
	e.Errors, e.Surplus, e.Unobserved = min(whole(errors), e.Checked()), whole(s.begun)-ended, max(ended-s.observed, 0)
	for _, p := range slices.SortedFunc(maps.Keys(s.panics), func(a, b callgraph.Panic) int {
		return cmp.Or(cmp.Compare(s.panics[b], s.panics[a]), cmp.Compare(a.File, b.File), a.Line-b.Line, cmp.Compare(a.Type, b.Type))
	}) {
		p.Count = whole(s.panics[p] * float64(p.Count))
		if p.Count > 0 {
			e.AddPanic(p)
		}
	}
	return e
}

// outcomes adds up the probed and the outlasting requests. Slow requests often fail more than quick
// ones. So the outlasting requests whose outcome is unknown are assumed to be like the other
// outlasting ones, and not like the probed ones.
func (s *endpointSums) outcomes() (statuses map[string]float64, errors float64) {
	statuses, scale := maps.Clone(s.probed.statuses), 1.0
	if statuses == nil {
		return s.outlasting.statuses, s.outlasting.errors
	}
	unseen := s.outlasting.statuses[callgraph.Unseen]
	if len(s.outlasting.statuses) > 1 && unseen > 0 {
		scale = s.outlasting.all / (s.outlasting.all - unseen)
		delete(s.outlasting.statuses, callgraph.Unseen)
	}
	for status, weight := range s.outlasting.statuses {
		statuses[status] += scale * weight
	}
	return statuses, s.probed.errors + scale*s.outlasting.errors
}
