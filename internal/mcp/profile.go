package mcp

import (
	"fmt"
	"strings"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/present"
)

func (c *call) profile(r *api.AttachReply) {
	c.line("Service: %s", present.Join(", ", fmt.Sprintf("%s (%s), %ss measured", r.ServiceName, present.Whereabouts(r.PID, r.Hosts), present.Number(r.To.Sub(r.From).Seconds())),
		measured("%s cores busy", r.CPUCores), measured("%s idle "+r.Runners()+" not shown", r.IdleGoroutines)))
	writeRows(c, "Endpoints, most time first", r.Endpoints, r.EndpointsOmitted, wideRoom/4, endpointText)
	c.stuck(r.Stuck, r.StuckOmitted)
	fitPaths(r.Paths, maxFunctions-len(r.Endpoints)-2*len(r.Stuck), &r.Notes)
	c.paths(r.Paths, r.PathsOmitted)
	c.bottleneck(r.Bottleneck)
	c.advise(&r.Recommendation)
	c.fitInto(wideObjectRoom, part(&r.Paths, &r.PathsOmitted, 4), part(&r.Endpoints, &r.EndpointsOmitted, 1), part(&r.Stuck, &r.StuckOmitted, 1))
}

func (c *call) requestPath(r *api.RequestPathReply) {
	c.line("Service: %s, %ss measured", r.ServiceName, present.Number(r.To.Sub(r.From).Seconds()))
	c.line("Endpoint: %s", endpointText(r.Endpoint))
	fitPaths(r.Paths, maxFunctions-1, &r.Notes)
	c.paths(r.Paths, 0)
	c.bottleneck(r.Bottleneck)
	c.advise(&r.Recommendation)
}

// fitPaths shortens each step's Via, whose functions only pass time on, until the paths
// name at most the given number of functions.
func fitPaths(paths []api.PathStep, most int, notes *api.Notes) {
	left := 0
	for between := maxFunctions; between >= 0; between-- {
		names := map[string]bool{}
		walk(paths, 0, func(s *api.PathStep, _ int) {
			s.Via = keep(s.Via, between, &left)
			for _, function := range append([]string{s.FunctionName}, s.Via...) {
				names[function] = true
			}
		})
		if len(names) <= most {
			break
		}
	}
	if left > 0 {
		notes.Warnings = append(notes.Warnings, fmt.Sprintf("%d functions that only pass time on are left out of via", left))
	}
}

func walk(steps []api.PathStep, depth int, visit func(s *api.PathStep, depth int)) {
	for i := range steps {
		visit(&steps[i], depth)
		walk(steps[i].Steps, depth+1, visit)
	}
}

func (c *call) paths(paths []api.PathStep, omitted int) {
	if len(paths) == 0 {
		return
	}
	c.line("Busiest paths, each share being of the function that it is indented under:")
	walk(paths, 0, func(s *api.PathStep, depth int) {
		var timed, via string
		if s.Performance != nil {
			timed = present.Join(", ", measured("p50 %sms", s.Performance.P50LatencyMs), measured("p95 %sms", s.Performance.P95LatencyMs))
		}
		if len(s.Via) > 0 {
			via = "via " + name(s.Via[0]) + present.If(len(s.Via) > 1, " and others")
		}
		figures := share(&s.Callee)
		if s.Goroutines != nil {
			figures = present.Join(", ", measured("%s goroutines at once", s.Goroutines), present.Spent(s.CPUPct, s.WaitReason))
		}
		c.line("%s- %s", strings.Repeat("  ", depth), entry(located(s.FunctionName, s.FilePath, s.LineNumber), figures, timed, present.If(s.Spawned, spawned), via))
	})
	c.lineIf("(%d more paths left out)", omitted)
}

const spawned = "in a goroutine that was waited for"

func (c *call) bottleneck(b *api.Bottleneck) {
	if b != nil {
		c.line("Bottleneck: %s", entry(locatedFully(b.FunctionName, b.FilePath, b.LineNumber), present.When("in the service %s", b.ServiceName),
			present.When("%s%% of the path's time", present.If(b.PathPct > 0, present.Number(b.PathPct))), present.Spent(b.CPUPct, b.WaitReason)))
	}
}

func (c *call) stuck(stuck []api.Stuck, omitted int) {
	writeRows(c, "Stuck", stuck, omitted, wideRoom/3, func(s api.Stuck) string {
		return entry(located(s.FunctionName, s.FilePath, s.LineNumber), fmt.Sprintf("%d goroutines", s.Goroutines),
			fmt.Sprintf("waiting: %s, the longest for %ss or more", s.WaitReason, present.Number(s.WaitedMs/1e3)), "under "+name(s.Under))
	})
}

func endpointText(e api.Endpoint) string {
	requests, handler := present.Measured("%d requests", e.TotalCalls), ""
	if e.Handler != nil {
		handler = "handler " + name(e.Handler.FunctionName)
	}
	if e.TotalCalls != nil && e.ObservedCalls != nil {
		requests = fmt.Sprintf("about %d requests (%d seen)", *e.TotalCalls, *e.ObservedCalls)
	}
	return entry(e.Endpoint, requests, performance(e.Performance), measured("p95 was %sms", e.BaselineP95Ms),
		present.When("%d still running", e.InFlightCalls), statuses(e.StatusCounts), handler)
}

func statuses(counts map[string]int64) string {
	return present.When("statuses %s", present.Counts("%s×%d", " ", counts))
}
