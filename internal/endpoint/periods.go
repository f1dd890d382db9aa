package endpoint

import (
	"slices"
	"time"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/callgraph"
)

const (
	// When windows are rare, those of one period may have seen next to nothing. Its requests are
	// then assumed to be like the last ones seen: about minRecent of them, at most maxRecentAge old.
	minRecent    = 200
	maxRecentAge = 2 * time.Minute
)

// estimator turns observed requests into the traffic of one period after another.
type estimator struct {
	timeline
	began    int64 // the start of the first period
	from     int64 // the start of the period in progress
	fromTime time.Time
	ended    bool    // measuring has ended, so the timeline will not grow
	claims   *claims // nil if all requests are this monitor's to store
	recent   recentRequests

	all       callgraph.Traffic // since it was last taken
	unclaimed callgraph.Traffic // the part of that which no other monitor has taken
}

// recentRequests are the last requests that were seen, and the activity of their stretches.
type recentRequests struct {
	requests []observation
	activity activity
	to       int64
}

// weightedRequest is an observation, and how many requests it stands for.
type weightedRequest struct {
	*observation
	weight float64
	window int  // its place among the period's windows, or -1
	reused bool // it was counted in an earlier period, and here only stands for a gap
}

// estimate is what is known of one period.
type estimate struct {
	from, to    int64
	requests    []weightedRequest
	windows     []windowCount
	calibration calibration
	unknown     time.Duration // gaps for which there is no estimate
}

func (p *estimator) start(now counterReading) {
	p.began, p.from, p.fromTime = now.at, now.at, time.Now()
	p.begin(now, complete, 0, 0)
}

// endsLater reports whether a request's end belongs to a later period. After this monitor's last
// period, that can still be one of another monitor's.
func (p *estimator) endsLater(end int64) bool {
	return p.edge.at != 0 && end > p.edge.at && (!p.ended || p.claims.shared())
}

// close ends the period at the timeline's edge, and returns the requests' weights.
func (p *estimator) close(requests []observation) []float64 {
	e := p.estimate(requests)
	weights, starts := make([]float64, len(requests)), []int64{}
	for i := range requests {
		weights[i] = e.requests[i].weight
		if requests[i].end == inFlight {
			starts = append(starts, requests[i].start)
		}
	}
	toTime := callgraph.Later(p.fromTime, time.Now().Add(time.Duration(e.to-bpf.Now())))
	timeOf := func(at int64) time.Time {
		if at == e.from {
			return p.fromTime
		}
		return toTime.Add(time.Duration(at - e.to))
	}
	traffic := func(others claimList) *callgraph.Traffic {
		parts := others.gapsIn(interval{e.from, e.to})
		t := &callgraph.Traffic{From: timeOf(parts[0].From), To: timeOf(parts[len(parts)-1].To), Endpoints: e.sum(parts, others)}
		for _, part := range parts {
			t.Measured += time.Duration(part.To - part.From)
		}
		if t.Measured > 0 {
			t.Measured -= time.Duration(float64(e.unknown) * float64(t.Measured) / float64(e.to-e.from))
		}
		t.Measured = min(t.Measured, t.To.Sub(t.From))
		return t
	}

	all := traffic(nil)
	p.all.Merge(all)
	if others := p.claims.claim(interval{e.from, e.to}, p.began); len(others) > 0 {
		all = traffic(others)
	}
	p.unclaimed.Merge(all)
	p.forget(p.from, starts)
	p.from, p.fromTime = e.to, toTime
	return weights
}

// estimate works out the weights of the period's stretches and requests.
func (p *estimator) estimate(requests []observation) *estimate {
	e := &estimate{from: p.from, to: p.edge.at, requests: make([]weightedRequest, len(requests))}
	gaps := activityInGaps(p.stretches[p.settled:])
	var seen activity
	windowOf := map[int]int{} // by stretch
	for i := p.settled; i < len(p.stretches); i++ {
		if s := &p.stretches[i]; s.standsFor > 0 {
			windowOf[i], seen = len(e.windows), seen.plus(1, s.activity)
			e.windows = append(e.windows, windowCount{activity: s.activity, standsFor: s.standsFor})
		}
	}
	stretchOf := make([]int, len(requests))
	for i := range requests {
		stretchOf[i] = p.find(requests[i].start)
		e.requests[i] = weightedRequest{observation: &requests[i], weight: 1, window: -1}
		if w, sampled := windowOf[stretchOf[i]]; sampled && requests[i].source != fromScan {
			e.requests[i].window = w
			e.windows[w].requests++
		}
	}
	p.remember(requests, stretchOf)
	hasRecent := p.recent.to != 0 && time.Duration(e.to-p.recent.to) <= maxRecentAge
	if hasRecent && p.recent.activity.hasEnoughCalls() && gaps.hasEnoughCalls() && !seen.hasEnoughCalls() {
		e.windows = nil
	}
	e.calibration = calibrate(e.windows, gaps)
	for i := p.settled; i < len(p.stretches); i++ {
		if s := &p.stretches[i]; s.coverage != gap {
			s.weight = 1 + e.calibration.factor*s.standsFor
		}
	}
	p.settled = len(p.stretches)

	if gaps[elapsed] > 0 && len(e.windows) == 0 && hasRecent {
		p.fillGaps(e, gaps)
	} else if len(e.windows) == 0 {
		e.unknown = time.Duration(gaps[elapsed])
	}
	for i, at := range stretchOf {
		switch {
		case requests[i].start < p.began:
			// It came while the probes were being placed, so this monitor's claims leave it to others.
			e.requests[i].weight = 0
		case at >= 0 && (requests[i].source != fromScan || e.unknown > 0):
			e.requests[i].weight = p.stretches[at].weight
		}
	}
	return e
}

// remember keeps the requests of the period's last observed stretches, for fillGaps.
func (p *estimator) remember(requests []observation, stretchOf []int) {
	usable := func(i int) bool { return requests[i].source != fromScan && requests[i].end != inFlight }
	counts := make([]int, len(p.stretches))
	for i, at := range stretchOf {
		if at >= 0 && usable(i) {
			counts[at]++
		}
	}
	var last recentRequests
	first, n := len(p.stretches), 0
	for ; first > p.settled && n < minRecent; first-- {
		if s := &p.stretches[first-1]; s.coverage != gap {
			last.activity, last.to, n = last.activity.plus(1, s.activity), max(last.to, s.to), n+counts[first-1]
		}
	}
	if last.to == 0 || !last.activity.hasEnoughCalls() && p.recent.activity.hasEnoughCalls() && time.Duration(last.to-p.recent.to) < maxRecentAge {
		return
	}
	for i, at := range stretchOf {
		if at >= first && p.stretches[at].coverage != gap && usable(i) {
			last.requests = append(last.requests, requests[i])
		}
	}
	p.recent = last
}

// fillGaps lets the recent requests stand for the gaps of a period.
func (p *estimator) fillGaps(e *estimate, gaps activity) {
	e.calibration = calibrate([]windowCount{{activity: p.recent.activity, standsFor: 1}}, gaps)
	reused := slices.Clone(p.recent.requests)
	for i := range reused {
		// They are spread over the period, of which another monitor may have claimed a part.
		o := &reused[i]
		took := o.end - o.start
		o.end = e.to - int64(float64(e.to-e.from)*(float64(i)+0.5)/float64(len(reused)))
		o.start = o.end - took
		e.requests = append(e.requests, weightedRequest{observation: o, weight: e.calibration.factor, window: -1, reused: true})
	}
}
