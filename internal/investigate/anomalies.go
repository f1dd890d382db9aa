package investigate

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/view"
)

// maxAnomalies bounds each list of them in a reply.
const maxAnomalies = 5

// addAnomalies adds a service's to the reply.
func addAnomalies(r *api.AskReply, service string, h *view.History) {
	for _, name := range slices.Sorted(maps.Keys(h.Endpoints)) {
		c := h.Endpoints[name]
		if c.Slower {
			r.PerformanceAnomalies = append(r.PerformanceAnomalies, api.PerformanceAnomaly{ServiceName: service, Endpoint: name, Regression: report.RegressionOf(&c)})
		}
		if !c.Failing && !c.FailsUnjudged() {
			continue
		}
		if e := h.Between(c.Since, time.Time{}).Endpoint(name); e != nil {
			a := api.ErrorAnomaly{ServiceName: service, Endpoint: name, StatusCounts: e.Statuses}
			a.ErrorRate, a.BaselineErrorRate = *report.ErrorRateOf(&c.Current), report.ErrorRateOf(&c.Baseline)
			for _, p := range e.Panics {
				a.Panics += p.Count
			}
			r.ErrorAnomalies = append(r.ErrorAnomalies, a)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(h.Functions)) {
		if c := h.Functions[name]; c.Slower || c.Failing {
			a := api.FunctionAnomaly{ServiceName: service, FunctionName: name, Regression: report.RegressionOf(&c)}
			if c.Failing {
				a.ErrorRate, a.BaselineErrorRate = report.ErrorRateOf(&c.Current), report.ErrorRateOf(&c.Baseline)
			}
			r.FunctionAnomalies = append(r.FunctionAnomalies, a)
		}
	}
}

// rankAnomalies puts the worst first, and cuts the lists.
func rankAnomalies(r *api.AskReply) {
	slices.SortStableFunc(r.PerformanceAnomalies, func(a, b api.PerformanceAnomaly) int { return cmp.Compare(b.RegressionPct, a.RegressionPct) })
	slices.SortStableFunc(r.FunctionAnomalies, func(a, b api.FunctionAnomaly) int { return cmp.Compare(b.RegressionPct, a.RegressionPct) })
	slices.SortStableFunc(r.ErrorAnomalies, func(a, b api.ErrorAnomaly) int { return cmp.Compare(b.ErrorRate, a.ErrorRate) })
	var left [3]int
	r.PerformanceAnomalies, left[0] = api.Cut(r.PerformanceAnomalies, maxAnomalies)
	r.FunctionAnomalies, left[1] = api.Cut(r.FunctionAnomalies, maxAnomalies)
	r.ErrorAnomalies, left[2] = api.Cut(r.ErrorAnomalies, maxAnomalies)
	r.AnomaliesOmitted += left[0] + left[1] + left[2]
}

// takeAnomalies copies those of one service from another reply.
func takeAnomalies(r *api.AskReply, service string, from *api.AskReply) {
	r.PerformanceAnomalies = append(r.PerformanceAnomalies,
		slices.DeleteFunc(slices.Clone(from.PerformanceAnomalies), func(a api.PerformanceAnomaly) bool { return a.ServiceName != service })...)
	r.FunctionAnomalies = append(r.FunctionAnomalies,
		slices.DeleteFunc(slices.Clone(from.FunctionAnomalies), func(a api.FunctionAnomaly) bool { return a.ServiceName != service })...)
	r.ErrorAnomalies = append(r.ErrorAnomalies,
		slices.DeleteFunc(slices.Clone(from.ErrorAnomalies), func(a api.ErrorAnomaly) bool { return a.ServiceName != service })...)
}
