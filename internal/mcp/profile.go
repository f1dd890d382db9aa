package mcp

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/present"
)

func profile(ctx context.Context, c *call) (reply, error) {
	r, err := api.AttachProcess.On(ctx, c.backend, api.AttachRequest{ServiceFirst: true,
		Target: c.text("service"), Host: c.text("host"), Duration: c.duration("duration"), Type: c.text("type"), Focus: c.text("focus"),
	})
	if err != nil {
		return nil, err
	}
	c.concerns(r.ServiceName)
	c.line("Service: %s", join(", ", fmt.Sprintf("%s (%s), %ss measured", r.ServiceName, present.Whereabouts(r.PID, r.Hosts), number(r.To.Sub(r.From).Seconds())),
		measured("%s cores busy", r.CPUCores), measured("%s idle "+r.Runners()+" not shown", r.IdleGoroutines)))
	c.rows("Endpoints, most time first", len(r.Endpoints), r.EndpointsOmitted, wideRoom/4, func(i int) string { return endpointText(&r.Endpoints[i]) })
	c.stuck(r.Stuck, r.StuckOmitted)
	fitPaths(r.Paths, maxFunctions-len(r.Endpoints)-2*len(r.Stuck), &r.Notes)
	c.paths(r.Paths, r.PathsOmitted)
	c.bottleneck(r.Bottleneck)
	c.advise(r, &r.Recommendation)
	c.fitInto(wideObjectRoom, part(&r.Paths, &r.PathsOmitted, 4), part(&r.Endpoints, &r.EndpointsOmitted, 1), part(&r.Stuck, &r.StuckOmitted, 1))
	return r, nil
}

func requestPath(ctx context.Context, c *call) (reply, error) {
	r, err := api.TraceRequestPath.On(ctx, c.backend, api.RequestPathRequest{Service: c.text("service"), Host: c.text("host"), Path: c.text("path"), Duration: c.duration("duration")})
	if err != nil {
		return nil, err
	}
	c.concerns(r.ServiceName)
	c.line("Service: %s, %ss measured", r.ServiceName, number(r.To.Sub(r.From).Seconds()))
	c.line("Endpoint: %s", endpointText(&r.Endpoint))
	fitPaths(r.Paths, maxFunctions-1, &r.Notes)
	c.paths(r.Paths, 0)
	c.bottleneck(r.Bottleneck)
	c.advise(r, &r.Recommendation)
	return r, nil
}

// fitPaths shortens the lists of functions between steps, which hardly matter,
// until the paths name at most so many.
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

func (p *page) paths(paths []api.PathStep, omitted int) {
	if len(paths) == 0 {
		return
	}
	p.line("Busiest paths, each share being of the function that it is indented under:")
	walk(paths, 0, func(s *api.PathStep, depth int) {
		var timed, via string
		if s.Performance != nil {
			timed = join(", ", measured("p50 %sms", s.Performance.P50LatencyMs), measured("p95 %sms", s.Performance.P95LatencyMs))
		}
		if len(s.Via) > 0 {
			via = "via " + name(s.Via[0]) + flag(len(s.Via) > 1, " and others")
		}
		figures := share(&s.Callee)
		if s.Goroutines != nil {
			figures = join(", ", measured("%s goroutines at once", s.Goroutines), present.Spent(s.CPUPct, s.WaitReason))
		}
		p.line("%s- %s", strings.Repeat("  ", depth), entry(located(s.FunctionName, s.FilePath, s.LineNumber), figures, timed, flag(s.Spawned, spawned), via))
	})
	if omitted > 0 {
		p.line("(%d more paths left out)", omitted)
	}
}

const spawned = "in a goroutine that was waited for"

func (p *page) bottleneck(b *api.Bottleneck) {
	if b != nil {
		p.line("Bottleneck: %s", entry(join(" ", name(b.FunctionName), position(b.FilePath, b.LineNumber)), when("in the service %s", b.ServiceName),
			when("%s%% of the path's time", flag(b.PathPct > 0, number(b.PathPct))), present.Spent(b.CPUPct, b.WaitReason)))
	}
}

func (p *page) stuck(stuck []api.Stuck, omitted int) {
	p.rows("Stuck", len(stuck), omitted, wideRoom/3, func(i int) string {
		s := stuck[i]
		return entry(located(s.FunctionName, s.FilePath, s.LineNumber), fmt.Sprintf("%d goroutines", s.Goroutines),
			fmt.Sprintf("waiting: %s for %ss or more", s.WaitReason, number(s.WaitedMs/1e3)), "under "+name(s.Under))
	})
}

func endpointText(e *api.Endpoint) string {
	var handler, requests string
	if e.Handler != nil {
		handler = "handler " + name(e.Handler.FunctionName)
	}
	if e.TotalCalls != nil && e.ObservedCalls != nil {
		requests = fmt.Sprintf("about %d requests (%d seen)", *e.TotalCalls, *e.ObservedCalls)
	} else if e.TotalCalls != nil {
		requests = fmt.Sprintf("%d requests", *e.TotalCalls)
	}
	return entry(e.Endpoint, requests, performance(e.Performance), measured("p95 was %sms", e.BaselineP95Ms),
		when("%d still running", e.InFlightCalls), statuses(e.StatusCounts), handler)
}

func statuses(counts map[string]int64) string {
	var parts []string
	for _, status := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%s×%d", status, counts[status]))
	}
	return when("statuses %s", strings.Join(parts, " "))
}
