package investigate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/endpoint"
	"github.com/probe/probe/internal/report"
)

const (
	// maxHops bounds the services that one question follows a wait into.
	maxHops = 5
	// A wait is followed if the other service worked for this much of it, in percent.
	dominantHop = 40
)

// findHop looks for the service that the bottleneck waits for. slowest means that
// the path is of the slowest requests.
func (t *evidence) findHop(slowest bool) error {
	r := t.reply
	var waited float64 // ms a request
	var caller string
	switch b := r.Bottleneck; {
	case !t.view.HasSpans() || t.traffic == nil:
		return nil
	case b == nil && t.profile.Measured == 0 && len(t.traffic.Latency) > 0:
		waited = api.InMillis(discovery.MeanLatency(t.traffic))
	case b == nil || b.WaitReason == "" || b.WaitReason == string(callgraph.Mutex) || r.Path[len(r.Path)-1].MsPerRequest == nil:
		return nil
	default:
		waited, caller = *r.Path[len(r.Path)-1].MsPerRequest, b.FunctionName
	}
	// Spans may be sampled, so their calls are set against the requests that they saw.
	calls, requests, err := t.view.SpanCalls(t.history.Since(t.traffic.Name))
	if err != nil {
		return err
	}
	var best *api.Hop
	for _, c := range calls {
		if !t.mayHaveMade(&c) {
			continue
		}
		n := c.Latency.Total()
		p95, _ := c.Percentile(0.95)
		each, perRequest := c.Total/time.Duration(n), 1.0
		if e := requests.Endpoint(c.CallerEndpoint); e != nil && len(e.Latency) > 0 {
			perRequest = float64(n) / float64(max(e.Latency.Total()-e.Unobserved, 1))
		}
		if slowest {
			each, perRequest = p95, max(perRequest, 1)
		}
		served := api.InMillis(each) * perRequest * float64(c.Served) / float64(max(c.Total, 1))
		if pct := min(100*served/waited, 100); best == nil || pct > best.ContributionPct {
			best = &api.Hop{
				CallerService: t.view.Service, CallerFunction: cmp.Or(c.CallerFunction, caller), CalleeService: c.CalleeService, CalleeEndpoint: c.CalleeEndpoint,
				AvgLatencyMs: api.InMillis(c.Total / time.Duration(n)), P95LatencyMs: api.InMillis(p95), MatchedCalls: c.Matched, ContributionPct: api.Rounded(pct),
			}
		}
	}
	switch {
	case best == nil:
	case best.ContributionPct >= dominantHop:
		t.hop = best
	case caller != "":
		t.finding += fmt.Sprintf(" Spans explain only %.0f%% of that, as work in %s.", best.ContributionPct, best.CalleeService)
	}
	return nil
}

// mayHaveMade reports whether what spans say of a call's place agrees with the path.
func (t *evidence) mayHaveMade(c *callgraph.RemoteCall) bool {
	if c.CallerEndpoint != "" && len(endpoint.Match([]string{t.traffic.Name}, c.CallerEndpoint)) == 0 {
		return false
	}
	onPath := func(s api.AskStep) bool { return s.FunctionName == c.CallerFunction }
	// A name that is not the linker's says nothing.
	return len(t.reply.Path) == 0 || t.graph.Find(c.CallerFunction) < 0 || slices.ContainsFunc(t.reply.Path, onPath)
}

// followHop asks the same question of the service that the path ends in a wait for,
// and joins the two answers.
func (a *investigation) followHop(ctx context.Context) {
	r, hop := a.reply, a.hop
	r.Hops = []api.Hop{*hop}
	a.finding += fmt.Sprintf(" %.0f%% of that is a wait for %s of %s.", hop.ContributionPct, hop.CalleeEndpoint, hop.CalleeService)
	if r.Bottleneck == nil {
		a.finding = fmt.Sprintf("%s spends %.0f%% of its time waiting for %s of %s.", r.Endpoint.Endpoint, hop.ContributionPct, hop.CalleeEndpoint, hop.CalleeService)
	}
	visited := append(slices.Clone(a.visited), [2]string{r.ServiceName, r.Endpoint.Endpoint})
	switch {
	case !a.permit.Allows(hop.CalleeService, access.Nobody):
		r.Warn("%v", a.permit.Refuse("read the service %q", hop.CalleeService))
		return
	case len(visited) > maxHops || slices.Contains(visited, [2]string{hop.CalleeService, hop.CalleeEndpoint}):
		doubt(r, "the wait is not followed into %s, because the calls go round or through more than %d services", hop.CalleeService, maxHops)
		return
	}
	next := &investigation{
		Investigator: a.Investigator, permit: a.permit, duration: a.duration, target: hop.CalleeService, visited: visited,
		req:      api.AskRequest{Selection: api.Selection{Service: hop.CalleeService, Since: a.req.Since, Until: a.req.Until}},
		question: discovery.Question{Intent: discovery.Performance, Service: hop.CalleeService, Paths: []string{hop.CalleeEndpoint}},
	}
	a.Views.Refresh(ctx, a.permit, hop.CalleeService, "")
	if err := next.investigate(ctx); err != nil {
		doubt(r, "could not follow the wait into %s: %v", hop.CalleeService, advice.TextOf(err).About(hop.CalleeService))
		return
	}
	there := next.finish()
	if there.Endpoint == nil || !next.subject.Matched || there.Bottleneck == nil && there.Hops == nil {
		doubt(r, "no sample of %s fell in %s", hop.CalleeService, hop.CalleeEndpoint)
		a.next = advice.Textf("To name the function there, run `probe serve --watch %s --colony URL` on its host, and ask again.", advice.Quote(hop.CalleeService))
		return
	}
	a.join(hop, next)
}

// join continues the reply with that from the callee of a hop.
func (a *investigation) join(hop *api.Hop, next *investigation) {
	r, there := a.reply, next.reply
	share := hop.ContributionPct / 100
	if r.Bottleneck != nil {
		share *= r.Bottleneck.PathPct / 100
	}
	if len(there.Path) > 0 && there.Path[0].ServiceName == "" {
		// Spans, and not samples, have measured how much of its caller it takes.
		first := &there.Path[0]
		first.ServiceName, first.Evidence, first.MarginPct, first.Samples = hop.CalleeService, api.Timed, nil, nil
		first.SetContribution(hop.ContributionPct)
	}
	if b := there.Bottleneck; b != nil {
		b.ServiceName, b.PathPct = cmp.Or(b.ServiceName, hop.CalleeService), api.Rounded(b.PathPct*share)
		r.Bottleneck, r.LockHolder = b, there.LockHolder
	}
	for i := range there.Stuck {
		there.Stuck[i].ServiceName = cmp.Or(there.Stuck[i].ServiceName, hop.CalleeService)
	}
	r.Path, r.PathOmitted, r.Hops = append(r.Path, there.Path...), r.PathOmitted+there.PathOmitted, append(r.Hops, there.Hops...)
	stuck, omitted := api.Cut(append(r.Stuck, there.Stuck...), report.MaxStuck)
	r.Stuck, r.StuckOmitted = stuck, r.StuckOmitted+there.StuckOmitted+omitted
	if r.Confidence != api.LowConfidence {
		r.Confidence = there.Confidence
	}
	for _, service := range there.Services {
		if !slices.Contains(r.Services, service) {
			r.Services = append(r.Services, service)
			takeAnomalies(r, service, there)
		}
	}
	for _, warning := range there.Warnings {
		r.Warn("in %s: %v", hop.CalleeService, there.TextOf(warning).About(hop.CalleeService))
	}
	a.finding += fmt.Sprintf(" In %s: %s", hop.CalleeService, next.finding)
	a.next = next.next.About(hop.CalleeService)
}
