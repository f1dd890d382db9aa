package query

import (
	"time"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/view"
)

func init() { registerView(api.ListEndpoints, endpoints) }

// maxListedEndpoints is above the number that one measurement can name.
const maxListedEndpoints = 1000

func endpoints(v *view.View, req api.EndpointsRequest, reply *api.EndpointsReply) error {
	functions, err := v.Functions()
	if err != nil {
		return err
	}
	routes, err := v.Routes()
	if err != nil {
		return err
	}
	scope, err := v.Scope()
	if err != nil {
		return err
	}
	periods, err := v.Traffic(scope)
	if err != nil {
		return err
	}
	h, err := v.History()
	if err != nil {
		return err
	}
	s := report.MergeTraffic(periods)
	reply.ServiceName, reply.Period = v.Service, v.Period(s.From, s.To)
	reply.MeasuredPct = api.FigureIf(min(100*s.Measured.Seconds()/s.Spanned.Seconds(), 100), s.Spanned > 0)
	reply.Endpoints = []api.Endpoint{}
	if !req.Unused {
		reply.Endpoints = s.DescribeAll(functions)
	}
	for i := range reply.Endpoints {
		if c := h.Endpoints[reply.Endpoints[i].Endpoint]; c.Slower {
			reply.Endpoints[i].BaselineP95Ms, reply.Endpoints[i].CurrentP95Ms = api.Millis(c.Baseline.P95(), true), api.Millis(c.Current.P95(), true)
		}
	}
	for _, route := range s.Unused(routes) {
		reply.Endpoints = append(reply.Endpoints, s.Describe(&callgraph.Endpoint{Name: report.EndpointOf(route), Handler: functions[route.Handler].Name}, functions))
	}
	switch {
	case s.Measured == 0:
		reply.Warn("no requests of this build were counted; measure it under load with %v", advice.Attach)
	case req.Unused:
		reply.Warn("a route is listed if no request took it in %v of counting", s.Measured.Round(100*time.Millisecond))
	}
	reply.Endpoints, reply.Omitted = api.Cut(reply.Endpoints, maxListedEndpoints)
	return nil
}
