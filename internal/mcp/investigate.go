package mcp

import (
	"context"
	"fmt"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/present"
)

func investigate(ctx context.Context, c *call) (reply, error) {
	r, err := api.Investigate.On(ctx, c.backend, api.AskRequest{Selection: c.selection(), Question: c.text("question"), Duration: c.duration("duration")})
	if err != nil {
		return nil, err
	}
	if c.concerns(r.ServiceName); r.Bottleneck != nil && r.Bottleneck.ServiceName != "" {
		c.concerns(r.Bottleneck.ServiceName)
	}
	c.line("Service: %s, %s", r.ServiceName, span(r.Period))
	c.line("Confidence: %s", r.Confidence)
	c.bottleneck(r.Bottleneck)
	if h := r.LockHolder; h != nil {
		c.line("Likely holder of the lock (inferred): %s", join(" ", name(h.FunctionName), position(h.FilePath, h.LineNumber)))
		if b := h.Bottleneck; b != nil && b.FunctionName != h.FunctionName {
			c.line("Its time goes to: %s", entry(located(b.FunctionName, b.FilePath, b.LineNumber), present.Spent(b.CPUPct, b.WaitReason)))
		}
	}
	if o := r.ErrorOrigin; o != nil {
		c.line("Error origin: %s", entry(join(" ", name(o.FunctionName), position(o.FilePath, o.LineNumber)), flag(o.Panic, "panics"), errorText(&o.Error),
			percentage("in %s of failed requests", o.FailedPct), percentage("in %s of the others", o.OtherPct)))
	}
	if r.Endpoint != nil {
		c.line("Endpoint: %s", endpointText(r.Endpoint))
	}
	c.anomalies(r)
	c.stuck(r.Stuck, r.StuckOmitted)
	heading := "Path, each share being of the step before" + when(" (%d steps after the first are left out)", r.PathOmitted)
	c.rows(heading, len(r.Path), 0, wideRoom, func(i int) string {
		s := &r.Path[i]
		return entry(located(s.FunctionName, s.FilePath, s.LineNumber), share(&s.Callee),
			measured("%sms a request", s.MsPerRequest), measured("%sms more than before", s.AddedMs), flag(s.Spawned, spawned),
			when("in the service %s, called over the network", s.ServiceName))
	})
	c.rows("Calls between services, from spans", len(r.Hops), 0, wideRoom/6, func(i int) string {
		h := r.Hops[i]
		return entry(fmt.Sprintf("%s calls %s of %s", h.CallerService, h.CalleeEndpoint, h.CalleeService),
			fmt.Sprintf("mean %sms, p95 %sms over %d calls", number(h.AvgLatencyMs), number(h.P95LatencyMs), h.MatchedCalls))
	})
	c.places("Functions that match the question", r.Matches, 0)
	c.advise(r, &r.Recommendation)
	c.fitInto(wideObjectRoom, part(&r.PerformanceAnomalies, &r.AnomaliesOmitted, 1), part(&r.ErrorAnomalies, &r.AnomaliesOmitted, 1),
		part(&r.FunctionAnomalies, &r.AnomaliesOmitted, 1), part(&r.Stuck, &r.StuckOmitted, 1))
	return r, nil
}

func (p *page) anomalies(r *api.AskReply) {
	const room = wideRoom / 6
	p.rows("Endpoints that became slower", len(r.PerformanceAnomalies), 0, room, func(i int) string {
		a := r.PerformanceAnomalies[i]
		return entry(a.Endpoint+" of "+a.ServiceName, regression(a.Regression))
	})
	p.rows("Endpoints that fail", len(r.ErrorAnomalies), 0, room, func(i int) string {
		a := r.ErrorAnomalies[i]
		return entry(a.Endpoint+" of "+a.ServiceName, errorRates(&a.ErrorRate, a.BaselineErrorRate), statuses(a.StatusCounts), when("%d panics", a.Panics))
	})
	p.rows("Functions that became worse", len(r.FunctionAnomalies), 0, room, func(i int) string {
		a := r.FunctionAnomalies[i]
		return entry(name(a.FunctionName)+" in "+a.ServiceName, regression(a.Regression), errorRates(a.ErrorRate, a.BaselineErrorRate))
	})
	if r.AnomaliesOmitted > 0 {
		p.line("(%d lesser anomalies left out)", r.AnomaliesOmitted)
	}
}

func regression(r api.Regression) string {
	return fmt.Sprintf("p95 %sms over %d calls, was %sms over %d (%+.0f%%)", number(r.CurrentP95Ms), r.Calls, number(r.BaselineP95Ms), r.BaselineCalls, r.RegressionPct)
}

func errorRates(now, before *float64) string {
	return join(", ", percentage("%s errors", percent(now)), percentage("was %s", percent(before)))
}
