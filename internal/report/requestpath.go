package report

import (
	"fmt"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/endpoint"
	"github.com/probe/probe/internal/present"
)

// RequestPath reports on the run's requests to one route.
func (run *Run) RequestPath(path string) (*api.RequestPathReply, error) {
	service := run.Measurement.Service
	s, functions := run.requests()
	var names []string
	for _, e := range s.DescribeAll(functions) {
		names = append(names, e.Endpoint)
	}
	matches := endpoint.Match(names, path)
	switch {
	case !run.Counted:
		return nil, advice.Errorf("%s has no net/http or gRPC server that could be probed; see where its time goes with %v", service, advice.Attach)
	case len(names) == 0:
		return nil, fmt.Errorf("%s got no request while it was measured; send it some load, or measure for longer", service)
	case len(matches) == 0:
		return nil, fmt.Errorf("no request to %.200q came while %s was measured; these did: %s", path, service, present.ListFirst(names))
	}
	found := s.Endpoint(matches[0])
	reply := &api.RequestPathReply{ServiceName: service, Period: run.Period(), Endpoint: s.Describe(found, functions), Notes: run.Notes}
	if len(matches) > 1 {
		reply.Warn("%q also matches %s", path, present.ListFirst(matches[1:]))
	}
	requests := discovery.Requests(run.Samples.Profile(), run.Own, found.Name, s.SoleHandler(found.Name, found.Handler))
	requests, spawns := discovery.Through(requests, run.Own)
	reply.Paths, reply.Bottleneck = run.paths(discovery.Summarise(requests, run.Own), spawns)
	recommendation := advice.Textf("Its requests were too few or too quick for a sample to catch. Time its handler with %v.", advice.TraceCallees(""))
	if reply.Bottleneck != nil {
		recommendation = adviseBottleneck(reply.Bottleneck, reply.Paths[0].FunctionName)
	}
	reply.Recommendation = reply.Recommend(recommendation)
	return reply, nil
}
