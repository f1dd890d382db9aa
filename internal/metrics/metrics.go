// Package metrics offers a daemon's counters to Prometheus.
package metrics

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/probe/probe/internal/colony"
	"github.com/probe/probe/internal/flush"
	"github.com/probe/probe/internal/ingest"
)

// Sources are what a scrape reads.
type Sources struct {
	// Totals returns those of the services that the scraper may read.
	Totals func() []flush.ServiceTotals
	Spans  *ingest.Spans
	// Either may be nil.
	Agent *colony.Agent
	Hub   *colony.Hub
}

// Handler returns the page of metrics.
func Handler(s Sources) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{s}, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("probe_"+name, help, labels, nil)
}

var (
	endpointLatency = describe("endpoint_duration_seconds", "Duration of the requests that were counted. Both sources may count the same request.", "service", "endpoint", "source")
	endpointErrors  = describe("endpoint_errors_total", "Counted requests that the server failed.", "service", "endpoint", "source")
	watched         = describe("watched_seconds_total", "Time in which probes could have counted requests, summed over processes.", "service")
	counted         = describe("counted_seconds_total", "Time in which probes did count requests. It falls behind while they are over their budget.", "service")
	functionLatency = describe("function_duration_seconds", "Duration of the calls of continuously timed functions.", "service", "function")
	functionErrors  = describe("function_errors_total", "Timed calls that returned an error.", "service", "function")

	samples       = describe("cpu_samples_total", "CPU samples taken on this host.", "service")
	lostSamples   = describe("lost_samples_total", "CPU samples lost on this host, because probe could not keep up.", "service")
	budgetTrips   = describe("budget_trips_total", "Functions whose timing was stopped on this host for costing more than the budget.", "service")
	acceptedSpans = describe("accepted_spans_total", "OpenTelemetry spans that were accepted.")
	rejectedSpans = describe("rejected_spans_total", "OpenTelemetry spans that were rejected for their content.")

	backlogFlushes = describe("backlog_reports", "Reports that wait on this host's disk for the colony.")
	backlogBytes   = describe("backlog_bytes", "Disk that those reports take.")
	dropped        = describe("backlog_dropped_reports_total", "Reports that will never reach the colony.")
	reached        = describe("colony_up", "Whether the colony took the last report.")

	agents   = describe("colony_agents", "Agents that this colony knows.", "state")
	receipts = describe("colony_reports_total", "Reports from agents, by what became of them.", "outcome")
)

// collector describes nothing, which leaves its metrics to be checked as they come.
type collector struct{ Sources }

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	counter := func(d *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(d, prometheus.CounterValue, value, labels...)
	}
	gauge := func(d *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, labels...)
	}
	series := func(latency, errors *prometheus.Desc, s *flush.Series, labels ...string) {
		buckets, within := map[float64]uint64{}, uint64(0)
		for i, bound := range flush.LatencyBounds {
			within += s.Buckets[i]
			buckets[bound.Seconds()] = within
		}
		out <- prometheus.MustNewConstHistogram(latency, s.Calls, s.Seconds, buckets, labels...)
		if s.Checked {
			counter(errors, float64(s.Errors), labels...)
		}
	}
	for _, t := range c.Totals() {
		for _, e := range t.Endpoints {
			source := "probes"
			if e.FromSpans {
				source = "spans"
			}
			series(endpointLatency, endpointErrors, &e, t.Service, e.Name, source)
		}
		for _, f := range t.Functions {
			series(functionLatency, functionErrors, &f, t.Service, f.Name)
		}
		if t.Watched > 0 {
			counter(watched, t.Watched.Seconds(), t.Service)
			counter(counted, t.Counted.Seconds(), t.Service)
		}
		if t.Local {
			counter(samples, float64(t.Samples), t.Service)
			counter(lostSamples, float64(t.LostSamples), t.Service)
			counter(budgetTrips, float64(t.BudgetTrips), t.Service)
		}
	}
	accepted, rejected := c.Spans.Counts()
	counter(acceptedSpans, float64(accepted))
	counter(rejectedSpans, float64(rejected))
	if c.Agent != nil {
		stats, up := c.Agent.Stats(), 0.0
		if stats.Reached {
			up = 1
		}
		gauge(backlogFlushes, float64(stats.Flushes))
		gauge(backlogBytes, float64(stats.Bytes))
		counter(dropped, float64(stats.Dropped))
		gauge(reached, up)
	}
	if c.Hub != nil {
		stats := c.Hub.Stats()
		gauge(agents, float64(stats.Agents-stats.Silent), "answering")
		gauge(agents, float64(stats.Silent), "silent")
		for outcome, n := range stats.Flushes {
			counter(receipts, float64(n), outcome)
		}
	}
}
