package api

import (
	"errors"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/uprobe"
)

// TraceFunctions times every call of some functions, and stores the result. The end of the
// context, of the process or of the probe budget ends it early, which is no error.
var TraceFunctions = define[TraceRequest, TraceReply](advice.OpTrace, access.Probe)

// TraceRequest asks to time every call of some functions.
type TraceRequest struct {
	Target    string   `json:"target"`
	Service   string   `json:"service"`
	Host      string   `json:"host,omitempty"` // as for an AttachRequest
	Functions []string `json:"functions"`
	TimingOptions
}

// Check refuses a request that is wrong in itself.
func (req *TraceRequest) Check() error {
	return errors.Join(req.check(len(req.Functions)), CheckServiceName(req.Service))
}

// TimingOptions are as in uprobe.Options.
type TimingOptions struct {
	// Duration is at most ten minutes, which zero also means.
	Duration    time.Duration `json:"duration_ns"`
	Callees     bool          `json:"callees"`
	Args        bool          `json:"capture_args"`
	Every       int           `json:"sample_rate"`
	MinDuration time.Duration `json:"min_duration_ns"`
	MaxDuration time.Duration `json:"max_duration_ns"`
}

// Options returns those for the probes, without the duration.
func (o *TimingOptions) Options() uprobe.Options {
	return uprobe.Options{Callees: o.Callees, Args: o.Args, Every: o.Every, MinDuration: o.MinDuration, MaxDuration: o.MaxDuration}
}

func (o *TimingOptions) check(functions int) error {
	opts := o.Options()
	opts.Duration = o.Duration
	if err := opts.Check(functions); err != nil {
		return advice.Invalid.Errorf("%w", err)
	}
	return nil
}

// TraceReply has a result for each function named.
type TraceReply struct {
	ServiceName string   `json:"service_name"`
	PID         int      `json:"pid"`
	Hosts       []string `json:"hosts,omitempty"` // as in an AttachReply
	Period
	Results []TraceResult `json:"results"`
	Notes
}

// The statuses of a function's timing, and so of a debug session.
const Active, Expired, Stopped = "active", "expired", "stopped"

// TraceResult is what timing one function found.
type TraceResult struct {
	SessionID  string     `json:"session_id"`
	Function   string     `json:"function"`
	Status     string     `json:"status"` // active, expired or stopped
	StopReason string     `json:"stop_reason,omitempty"`
	Statistics Statistics `json:"statistics"`

	Histogram     []HistogramBucket `json:"histogram"`
	Calls         []Callee          `json:"calls"`
	CallsOmitted  int               `json:"calls_omitted,omitempty"`
	SelfPct       *float64          `json:"self_pct"`
	Errors        []ErrorCount      `json:"errors,omitempty"`
	ErrorsOmitted int               `json:"errors_omitted,omitempty"`
	SlowOutliers  []Outlier         `json:"slow_outliers"`
	// Instances are the processes whose results a colony has merged, the slowest first.
	Instances        []InstanceResult `json:"instances,omitempty"`
	InstancesOmitted int              `json:"instances_omitted,omitempty"`
}

// InstanceResult is one process's part in a result that a colony has merged.
type InstanceResult struct {
	Host       string `json:"host"`
	PID        int    `json:"pid"`
	TotalCalls int64  `json:"total_calls"`
	Latency
}

// Statistics counts a function's calls. TotalCalls counts those that began.
type Statistics struct {
	TotalCalls      int64 `json:"total_calls"`
	UnfinishedCalls int64 `json:"unfinished_calls"`
	InFlightCalls   int64 `json:"in_flight_calls"`
	// TimedCalls were timed to their return, and MatchingCalls are those of them
	// within the request's bounds on duration.
	TimedCalls    int64 `json:"timed_calls"`
	MatchingCalls int64 `json:"matching_calls"`
	// UntimedCalls are native calls that left by a tail call whose end was not seen.
	UntimedCalls int64  `json:"untimed_calls,omitempty"`
	ErrorCalls   *int64 `json:"error_calls"`
	LostEvents   int64  `json:"lost_events"`
	Performance
	MaxLatencyMs *float64 `json:"max_latency_ms"`
	// MeasuredMs is how long the probes were in place, and ProbeCostMs an
	// estimate of the processor time that they took from the target.
	MeasuredMs  float64 `json:"measured_ms"`
	ProbeCostMs float64 `json:"probe_cost_ms"`
}

// HistogramBucket counts the calls that lasted from FromMs to below ToMs.
type HistogramBucket struct {
	FromMs float64 `json:"from_ms"`
	ToMs   float64 `json:"to_ms"`
	Calls  int64   `json:"calls"`
}

// Error is a value that a function returned as its error.
type Error struct {
	ErrorType string `json:"error_type"`
	// IsSentinel marks a package-level value, and Sentinel names it if it can.
	IsSentinel bool   `json:"is_sentinel"`
	Sentinel   string `json:"sentinel,omitempty"`
	Text       string `json:"text,omitempty"`
	// TextIsExample means that the error stands for several, whose texts may differ.
	TextIsExample bool `json:"text_is_example,omitempty"`
}

// StandingFor returns the error as one of some number of its kind. Only a sentinel
// is sure to have the same text each time.
func (e Error) StandingFor(count int64) Error {
	e.TextIsExample = count > 1 && !e.IsSentinel && e.Text != ""
	return e
}

// ErrorCount is how often one sentinel, or other errors of one type, were
// returned. In the second case Text is that of the first.
type ErrorCount struct {
	Error
	Count int64 `json:"count"`
}

// Outlier is one of the slowest calls.
type Outlier struct {
	DurationMs float64       `json:"duration_ms"`
	Timestamp  time.Time     `json:"timestamp"`      // of its start
	Host       string        `json:"host,omitempty"` // only at a colony
	Goroutine  uint64        `json:"goroutine,omitempty"`
	Thread     int           `json:"thread,omitempty"` // in native code
	Stack      []StackFrame  `json:"stack"`            // its callers, innermost first
	Calls      []OutlierCall `json:"calls,omitempty"`
	Error      *Error        `json:"error,omitempty"`
	Args       []Value       `json:"args,omitempty"`
	Results    []Value       `json:"results,omitempty"`
}

// StackFrame is a caller, at the line of its call.
type StackFrame struct {
	FunctionName string `json:"function_name"`
	FilePath     string `json:"file_path"`
	LineNumber   int    `json:"line_number"`
}

// OutlierCall is what one call spent in one callee. For an inlined callee, that
// is the time in the calls that it made.
type OutlierCall struct {
	FunctionName string  `json:"function_name"`
	Inlined      bool    `json:"inlined,omitempty"`
	Calls        int64   `json:"total_calls"`
	DurationMs   float64 `json:"duration_ms"`
}

// Value is an argument or a result.
type Value struct {
	Name        string `json:"name"`
	Type        string `json:"type"`
	Value       string `json:"value,omitempty"`
	Unavailable string `json:"unavailable,omitempty"` // the reason
	Redacted    bool   `json:"redacted,omitempty"`
}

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
