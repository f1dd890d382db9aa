package engine

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/probe/probe/internal/discovery"
)

// maxAnomalies bounds each list of them in a reply.
const maxAnomalies = 5

// PerformanceAnomaly is an endpoint that has become slower.
type PerformanceAnomaly struct {
	ServiceName string `json:"service_name"`
	Endpoint    string `json:"endpoint"`
	Regression
}

// FunctionAnomaly is a function that has become slower, or fails more often.
type FunctionAnomaly struct {
	ServiceName  string `json:"service_name"`
	FunctionName string `json:"function_name"`
	Regression
	ErrorRate         *float64 `json:"error_rate,omitempty"`
	BaselineErrorRate *float64 `json:"baseline_error_rate,omitempty"`
}

// Regression compares a p95 with an earlier one.
type Regression struct {
	CurrentP95Ms  float64 `json:"current_p95_ms"`
	BaselineP95Ms float64 `json:"baseline_p95_ms"`
	RegressionPct float64 `json:"regression_pct"`
	Calls         int64   `json:"total_calls"`
	BaselineCalls int64   `json:"baseline_calls"`
}

// ErrorAnomaly is an endpoint that fails more often than it did, or that fails
// and has no baseline.
type ErrorAnomaly struct {
	ServiceName       string           `json:"service_name"`
	Endpoint          string           `json:"endpoint"`
	StatusCounts      map[string]int64 `json:"status_counts"`
	ErrorRate         float64          `json:"error_rate"`
	BaselineErrorRate *float64         `json:"baseline_error_rate"`
	Panics            int64            `json:"panics,omitempty"`
}

func regression(c *discovery.Change) Regression {
	now, then := c.Current.P95(), c.Baseline.P95()
	return Regression{
		CurrentP95Ms: inMillis(now), BaselineP95Ms: inMillis(then), RegressionPct: rounded(100 * (float64(now)/float64(max(then, 1)) - 1)),
		Calls: c.Current.Latency.Total(), BaselineCalls: c.Baseline.Latency.Total(),
	}
}

func errorRate(c *discovery.Calls) *float64 {
	return figureIf(float64(c.Errors)/float64(c.Checked), c.Checked > 0)
}

// addAnomalies adds a service's to the reply.
func (r *AskReply) addAnomalies(service string, h *history) {
	for _, name := range slices.Sorted(maps.Keys(h.endpoints)) {
		c := h.endpoints[name]
		if c.Slower {
			r.PerformanceAnomalies = append(r.PerformanceAnomalies, PerformanceAnomaly{service, name, regression(&c)})
		}
		if !c.Failing && !c.FailsUnjudged() {
			continue
		}
		if e := h.between(c.Since, time.Time{}).Endpoint(name); e != nil {
			a := ErrorAnomaly{ServiceName: service, Endpoint: name, StatusCounts: e.Statuses, ErrorRate: *errorRate(&c.Current), BaselineErrorRate: errorRate(&c.Baseline)}
			for _, p := range e.Panics {
				a.Panics += p.Count
			}
			r.ErrorAnomalies = append(r.ErrorAnomalies, a)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(h.functions)) {
		if c := h.functions[name]; c.Slower || c.Failing {
			a := FunctionAnomaly{ServiceName: service, FunctionName: name, Regression: regression(&c)}
			if c.Failing {
				a.ErrorRate, a.BaselineErrorRate = errorRate(&c.Current), errorRate(&c.Baseline)
			}
			r.FunctionAnomalies = append(r.FunctionAnomalies, a)
		}
	}
}

// rankAnomalies puts the worst first, and cuts the lists.
func (r *AskReply) rankAnomalies() {
	slices.SortStableFunc(r.PerformanceAnomalies, func(a, b PerformanceAnomaly) int { return cmp.Compare(b.RegressionPct, a.RegressionPct) })
	slices.SortStableFunc(r.FunctionAnomalies, func(a, b FunctionAnomaly) int { return cmp.Compare(b.RegressionPct, a.RegressionPct) })
	slices.SortStableFunc(r.ErrorAnomalies, func(a, b ErrorAnomaly) int { return cmp.Compare(b.ErrorRate, a.ErrorRate) })
	var left [3]int
	r.PerformanceAnomalies, left[0] = cut(r.PerformanceAnomalies, maxAnomalies)
	r.FunctionAnomalies, left[1] = cut(r.FunctionAnomalies, maxAnomalies)
	r.ErrorAnomalies, left[2] = cut(r.ErrorAnomalies, maxAnomalies)
	r.AnomaliesOmitted += left[0] + left[1] + left[2]
}
