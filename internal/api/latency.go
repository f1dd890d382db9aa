package api

import "github.com/probe/probe/internal/access"

// GetFunctionLatency merges a function's stored timings.
var GetFunctionLatency = define[LatencyRequest, LatencyReply]("GetFunctionLatency", access.Read, needsDiscovery)

// LatencyRequest asks for what is stored of a function's timed calls.
type LatencyRequest struct {
	Selection
	Function string `json:"function"`
}

// LatencyReply has no figures if the function was not timed.
type LatencyReply struct {
	ServiceName string `json:"service_name"`
	Period
	Function   string `json:"function"`
	TotalCalls *int64 `json:"total_calls"`
	Performance
	MaxLatencyMs *float64          `json:"max_latency_ms"`
	Histogram    []HistogramBucket `json:"histogram"`
	// SlowOutliers have no arguments, results or error texts.
	SlowOutliers []Outlier `json:"slow_outliers"`
	Notes
}
