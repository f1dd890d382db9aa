package engine

import (
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
)

// served is the traffic of some periods, perhaps of several processes at once.
type served struct {
	callgraph.Traffic
	overlap
}

func merge(periods []store.TrafficPeriod) *served {
	s := &served{}
	for i := range periods {
		p := &periods[i]
		s.add(p.Origin, p.From, p.To)
		s.Merge(&p.Traffic)
	}
	return s
}

// perMinute returns the rate of n requests that were counted.
func (s *served) perMinute(n int64) *float64 {
	return figureIf(float64(n)/s.Measured.Minutes()*s.instances(), s.Measured > 0 && s.covered > 0)
}

// soleHandler returns an endpoint's handler, unless others have it too.
func (s *served) soleHandler(e *callgraph.Endpoint) string {
	for i := range s.Endpoints {
		if other := &s.Endpoints[i]; other.Handler == e.Handler && other.Name != e.Name {
			return ""
		}
	}
	return e.Handler
}
