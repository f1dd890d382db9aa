package api

import (
	"time"

	"github.com/probe/probe/internal/access"
)

// Investigate leads from a question to a function. It measures the service if too little
// is stored, but only for a caller who also has the right to probe it.
var Investigate = define[AskRequest, AskReply]("Investigate", access.Read, limited, needsDiscovery)

// How far a reply can be trusted.
const HighConfidence, LowConfidence, NoConfidence = "high", "low", "none"

// AskRequest is a question about a service.
type AskRequest struct {
	Selection
	Question string `json:"question"`
	// Duration is how long to measure if nothing recent is stored. Zero is ten seconds.
	Duration time.Duration `json:"duration_ns"`
}

// AskReply leads from a question to a function.
type AskReply struct {
	Intent      string   `json:"intent"`
	Services    []string `json:"services"`
	Keywords    []string `json:"keywords"`
	ServiceName string   `json:"service_name"` // the one that was followed
	Period
	PerformanceAnomalies []PerformanceAnomaly `json:"performance_anomalies"`
	FunctionAnomalies    []FunctionAnomaly    `json:"function_anomalies"`
	ErrorAnomalies       []ErrorAnomaly       `json:"error_anomalies"`
	AnomaliesOmitted     int                  `json:"anomalies_omitted,omitempty"`
	Endpoint             *Endpoint            `json:"endpoint,omitempty"` // the one that was followed
	Stuck                []Stuck              `json:"stuck,omitempty"`
	StuckOmitted         int                  `json:"stuck_omitted,omitempty"`
	ErrorOrigin          *ErrorOrigin         `json:"error_origin"`
	Path                 []AskStep            `json:"path"`
	PathOmitted          int                  `json:"path_omitted,omitempty"` // steps after the first
	Bottleneck           *Bottleneck          `json:"bottleneck"`
	// Hops are the calls by which the path leads from one service into another.
	Hops []Hop `json:"hops,omitempty"`
	// LockHolder is where time most likely goes under the lock that the bottleneck
	// waits for. A Go mutex does not record its holder, so this is an inference.
	LockHolder *LockHolder `json:"lock_holder,omitempty"`
	// Matches are the search results for the keywords, given where nothing better is known.
	Matches []Place `json:"matches,omitempty"`
	// Confidence is high, low or none. Warnings say why it is not high.
	Confidence     string   `json:"confidence"`
	SuggestedTools []string `json:"suggested_tools"`
	Recommendation string   `json:"recommendation"`
	Notes
}

// AskStep is a function on the way to the bottleneck. Its share is of the step
// before, over the requests that were followed.
type AskStep struct {
	Callee
	// ServiceName marks the first function in another service, which the step before
	// called over the network.
	ServiceName string `json:"service_name,omitempty"`
	// Spawned marks the first function of a goroutine that the step before waited for.
	Spawned bool `json:"spawned,omitempty"`
	// MsPerRequest is its time in a mean request, and AddedMs the rise of that
	// over the baseline.
	MsPerRequest *float64 `json:"ms_per_request,omitempty"`
	AddedMs      *float64 `json:"added_ms,omitempty"`
}

// LockHolder is a function that takes a lock, and where its time goes.
type LockHolder struct {
	Place
	Bottleneck *Bottleneck `json:"bottleneck"`
}

// ErrorOrigin is where an error or a panic arises.
type ErrorOrigin struct {
	Place
	Error
	Panic bool `json:"panic,omitempty"`
	// FailedPct and OtherPct are the parts of the failed requests, and of the
	// others, in which it arose.
	FailedPct *float64 `json:"in_failed_requests_pct"`
	OtherPct  *float64 `json:"in_other_requests_pct"`
}

// Hop is a call to another service that a question followed. Its figures are from spans.
type Hop struct {
	CallerService  string  `json:"caller_service"`
	CallerFunction string  `json:"caller_function,omitempty"`
	CalleeService  string  `json:"callee_service"`
	CalleeEndpoint string  `json:"callee_endpoint"`
	AvgLatencyMs   float64 `json:"avg_latency_ms"`
	P95LatencyMs   float64 `json:"p95_latency_ms"`
	MatchedCalls   int64   `json:"matched_calls"`
	// ContributionPct is the share of the time of the caller's last function on the
	// path, or of the request's if it has none, in which the callee worked on these calls.
	ContributionPct float64 `json:"contribution_pct"`
}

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

// Regression compares a p95 with an earlier one.
type Regression struct {
	CurrentP95Ms  float64 `json:"current_p95_ms"`
	BaselineP95Ms float64 `json:"baseline_p95_ms"`
	RegressionPct float64 `json:"regression_pct"`
	Calls         int64   `json:"total_calls"`
	BaselineCalls int64   `json:"baseline_calls"`
}
