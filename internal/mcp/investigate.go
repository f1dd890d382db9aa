package mcp

import (
	"fmt"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/present"
)

func (c *call) investigation(r *api.AskReply) {
	if r.Bottleneck != nil && r.Bottleneck.ServiceName != "" {
		c.concerns(r.Bottleneck.ServiceName)
	}
	c.line("Service: %s, %s", r.ServiceName, span(r.Period))
	c.line("Confidence: %s", r.Confidence)
	c.bottleneck(r.Bottleneck)
	if h := r.LockHolder; h != nil {
		c.line("Likely holder of the lock (inferred): %s", locatedFully(h.FunctionName, h.FilePath, h.LineNumber))
		if b := h.Bottleneck; b != nil && b.FunctionName != h.FunctionName {
			c.line("Its time goes to: %s", entry(located(b.FunctionName, b.FilePath, b.LineNumber), present.Spent(b.CPUPct, b.WaitReason)))
		}
	}
	if o := r.ErrorOrigin; o != nil {
		c.line("Error origin: %s", entry(locatedFully(o.FunctionName, o.FilePath, o.LineNumber), present.If(o.Panic, "panics"), errorText(&o.Error),
			percentage("in %s of failed requests", o.FailedPct), percentage("in %s of the others", o.OtherPct)))
	}
	if r.Endpoint != nil {
		c.line("Endpoint: %s", endpointText(*r.Endpoint))
	}
	c.anomalies(r)
	c.stuck(r.Stuck, r.StuckOmitted)
	heading := "Path, each share being of the step before" + present.When(" (%d steps after the first are left out)", r.PathOmitted)
	writeRows(c, heading, r.Path, 0, wideRoom, func(s api.AskStep) string {
		return entry(located(s.FunctionName, s.FilePath, s.LineNumber), share(&s.Callee),
			measured("%sms a request", s.MsPerRequest), measured("%sms more than before", s.AddedMs), present.If(s.Spawned, spawned),
			present.When("in the service %s, called over the network", s.ServiceName))
	})
	writeRows(c, "Calls between services, from spans", r.Hops, 0, wideRoom/6, func(h api.Hop) string {
		return entry(fmt.Sprintf("%s calls %s of %s", h.CallerService, h.CalleeEndpoint, h.CalleeService),
			fmt.Sprintf("mean %sms, p95 %sms over %d calls", present.Number(h.AvgLatencyMs), present.Number(h.P95LatencyMs), h.MatchedCalls))
	})
	c.places("Functions that match the question", r.Matches, 0)
	c.advise(&r.Recommendation)
	c.fitInto(wideObjectRoom, part(&r.PerformanceAnomalies, &r.AnomaliesOmitted, 1), part(&r.ErrorAnomalies, &r.AnomaliesOmitted, 1),
		part(&r.FunctionAnomalies, &r.AnomaliesOmitted, 1), part(&r.Stuck, &r.StuckOmitted, 1))
}

func (c *call) anomalies(r *api.AskReply) {
	const room = wideRoom / 6
	writeRows(c, "Endpoints that became slower", r.PerformanceAnomalies, 0, room, func(a api.PerformanceAnomaly) string {
		return entry(a.Endpoint+" of "+a.ServiceName, regression(a.Regression))
	})
	writeRows(c, "Endpoints that fail", r.ErrorAnomalies, 0, room, func(a api.ErrorAnomaly) string {
		return entry(a.Endpoint+" of "+a.ServiceName, errorRates(&a.ErrorRate, a.BaselineErrorRate), statuses(a.StatusCounts), present.When("%d panics", a.Panics))
	})
	writeRows(c, "Functions that became worse", r.FunctionAnomalies, 0, room, func(a api.FunctionAnomaly) string {
		return entry(name(a.FunctionName)+" in "+a.ServiceName, regression(a.Regression), errorRates(a.ErrorRate, a.BaselineErrorRate))
	})
	c.lineIf("(%d lesser anomalies left out)", r.AnomaliesOmitted)
}

func regression(r api.Regression) string {
	return fmt.Sprintf("p95 %sms over %d calls, was %sms over %d (%+.0f%%)", present.Number(r.CurrentP95Ms), r.Calls, present.Number(r.BaselineP95Ms), r.BaselineCalls, r.RegressionPct)
}

func errorRates(now, before *float64) string {
	return present.Join(", ", percentage("%s errors", present.InPercent(now)), percentage("was %s", present.InPercent(before)))
}
