package engine

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/endpoint"
)

// defaultMeasuring is how long a question measures, and maxMeasuring its limit.
const defaultMeasuring, maxMeasuring = 10 * time.Second, 10 * time.Minute

// RequestPathRequest asks to measure the requests to one route.
type RequestPathRequest struct {
	Service string `json:"service"` // as for a SessionRequest
	Host    string `json:"host,omitempty"`
	// Path is an endpoint, its pattern, or a path that it would serve.
	Path     string        `json:"path"`
	Duration time.Duration `json:"duration_ns"` // zero is ten seconds
}

// RequestPathReply says where a route's requests spent their time.
type RequestPathReply struct {
	ServiceName string `json:"service_name"`
	Period
	Endpoint
	Paths          []PathStep  `json:"paths"`
	Bottleneck     *Bottleneck `json:"bottleneck"`
	Recommendation string      `json:"recommendation"`
	Notes
}

func checkMeasuring(d time.Duration) error {
	if d < 0 || d > maxMeasuring {
		return BadRequest("the duration must be above 0 and at most %v, not %v", maxMeasuring, d)
	}
	return nil
}

// RequestPath measures a service, and reports on one route.
func (e *Engine) RequestPath(ctx context.Context, req RequestPathRequest) (*RequestPathReply, error) {
	if err := checkMeasuring(req.Duration); err != nil {
		return nil, err
	}
	if req.Path == "" {
		return nil, BadRequest("name a route, such as /api/checkout")
	}
	o, err := e.observe(ctx, e.serviceProcess, AttachRequest{Target: req.Service, Host: req.Host, Duration: cmp.Or(req.Duration, defaultMeasuring)}, true)
	if err != nil {
		return nil, err
	}
	s, functions := o.served()
	names := endpointNames(s.describeAll(functions))
	matches := endpoint.Match(names, req.Path)
	switch {
	case !o.counted:
		return nil, fmt.Errorf("%s has no net/http or gRPC server that could be probed; see where its time goes with `sudo probe attach PID`", o.record.Service)
	case len(names) == 0:
		return nil, fmt.Errorf("%s got no request while it was measured; send it some load, or measure for longer", o.record.Service)
	case len(matches) == 0:
		return nil, fmt.Errorf("no request to %.200q came while %s was measured; these did: %s", req.Path, o.record.Service, some(names))
	}
	found := s.Endpoint(matches[0])
	reply := &RequestPathReply{ServiceName: o.record.Service, Period: o.period(), Endpoint: s.describe(found, functions), Paths: []PathStep{}, Notes: o.notes}
	if len(matches) > 1 {
		reply.warn("%q also matches %s", req.Path, some(matches[1:]))
	}
	requests, spawns := discovery.Through(discovery.Requests(o.all.Profile(), o.own, found.Name, s.soleHandler(found.Name, found.Handler)), o.own)
	reply.Paths, reply.Bottleneck = o.paths(discovery.Summarise(requests, o.own), spawns)
	if reply.Recommendation = "Its requests were too few or too quick for a sample to catch. Time its handler with `sudo probe trace PID FUNCTION --callees`."; reply.Bottleneck != nil {
		reply.Recommendation = reply.Bottleneck.recommend(reply.Paths[0].FunctionName)
	}
	return reply, nil
}

func endpointNames(endpoints []Endpoint) (names []string) {
	for _, e := range endpoints {
		names = append(names, e.Endpoint)
	}
	return names
}
