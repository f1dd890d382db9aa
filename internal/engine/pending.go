package engine

import (
	"context"
	"errors"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/config"
)

// These declarations are final. Their bodies are being written, and each then
// moves to a file of its own.

var errPending = errors.New("not built yet")

// ErrDenied is in the chain of every refusal for lack of a right.
var ErrDenied = errors.New("permission denied")

// For returns the engine as one of a daemon's callers may use it.
func (e *Engine) For(policy *access.Policy, caller access.Caller) *Engine { return e }

// Close ends the debug sessions and stores their results.
func (e *Engine) Close() {}

// Maintain profiles the watched services and applies retention, until ctx ends.
// It returns at once with an error if a watch is wrong in itself.
func (e *Engine) Maintain(ctx context.Context, watches []config.Watch, log func(format string, args ...any)) error {
	<-ctx.Done()
	return nil
}

// SessionRequest asks to time a function in the background.
type SessionRequest struct {
	// Service is a stored service, a pid or a process's name. It may be left out
	// if there is one service.
	Service  string `json:"service"`
	Function string `json:"function"`
	TimingOptions
}

// SessionInfo says what a debug session times, and until when.
type SessionInfo struct {
	SessionID   string    `json:"session_id"`
	ServiceName string    `json:"service_name"`
	PID         int       `json:"pid"`
	Function    string    `json:"function"`
	Offset      *uint64   `json:"offset"`
	Status      string    `json:"status"` // active, expired or stopped
	StartedAt   time.Time `json:"started_at"`
	ExpiresAt   time.Time `json:"expires_at"`
}

// StartSessionReply describes a session that has begun.
type StartSessionReply struct {
	SessionInfo
	Notes
}

// SessionID names a debug session.
type SessionID struct {
	SessionID string `json:"session_id"`
}

// SessionReply is what a session has measured so far.
type SessionReply struct {
	ServiceName string `json:"service_name"`
	Period
	TraceResult
	Notes
}

// SessionsRequest asks for debug sessions.
type SessionsRequest struct {
	Service string `json:"service"`
	Status  string `json:"status"` // active (the default), expired (which takes in stopped) or all
}

// SessionsReply lists sessions, the newest first.
type SessionsReply struct {
	Sessions []SessionInfo `json:"sessions"`
	Omitted  int           `json:"omitted,omitempty"`
	Notes
}

// StartSession begins a debug session, which outlives ctx.
func (e *Engine) StartSession(ctx context.Context, req SessionRequest) (*StartSessionReply, error) {
	return nil, errPending
}

// Session returns a session's results so far.
func (e *Engine) Session(ctx context.Context, req SessionID) (*SessionReply, error) {
	return nil, errPending
}

// AwaitSession waits for a session's end. If ctx ends first it stops the
// session, so a client that keeps this call open takes its probes with it.
func (e *Engine) AwaitSession(ctx context.Context, req SessionID) (*SessionReply, error) {
	return nil, errPending
}

// StopSession ends a session. For one that has ended, it is Session.
func (e *Engine) StopSession(ctx context.Context, req SessionID) (*SessionReply, error) {
	return nil, errPending
}

// Sessions lists the sessions that the caller may read.
func (e *Engine) Sessions(ctx context.Context, req SessionsRequest) (*SessionsReply, error) {
	return nil, errPending
}

// EndpointsRequest asks for a service's routes and their traffic.
type EndpointsRequest struct {
	Selection
	// Unused keeps only the routes that no measured request took.
	Unused bool `json:"unused"`
}

// Endpoint is a route, and what was measured of it.
type Endpoint struct {
	Endpoint   string `json:"endpoint"`
	Handler    *Place `json:"handler"`
	TotalCalls *int64 `json:"total_calls"`
	Performance
	InFlightCalls int64            `json:"in_flight_calls,omitempty"`
	StatusCounts  map[string]int64 `json:"status_counts,omitempty"`
	// BaselineP95Ms is set if the endpoint has become slower.
	BaselineP95Ms *float64 `json:"baseline_p95_ms,omitempty"`
}

// EndpointsReply has the endpoints that took most time first.
type EndpointsReply struct {
	ServiceName string `json:"service_name"`
	Period
	// MeasuredPct is the part of the period in which requests were counted.
	MeasuredPct *float64   `json:"measured_pct"`
	Endpoints   []Endpoint `json:"endpoints"`
	Omitted     int        `json:"omitted,omitempty"`
	Notes
}

// Endpoints lists routes.
func (e *Engine) Endpoints(ctx context.Context, req EndpointsRequest) (*EndpointsReply, error) {
	return nil, errPending
}

// RequestPathRequest asks to measure the requests to one route.
type RequestPathRequest struct {
	Service string `json:"service"` // as for a SessionRequest
	// Path is an endpoint, its pattern, or a path that it would serve.
	Path     string        `json:"path"`
	Duration time.Duration `json:"duration_ns"` // zero is ten seconds
}

// RequestPathReply says where a route's requests spent their time.
type RequestPathReply struct {
	ServiceName string `json:"service_name"`
	Period
	Endpoint
	Paths          []PathStep  `json:"paths"`
	Bottleneck     *Bottleneck `json:"bottleneck"`
	Recommendation string      `json:"recommendation"`
	Notes
}

// RequestPath measures a service, and reports on one route.
func (e *Engine) RequestPath(ctx context.Context, req RequestPathRequest) (*RequestPathReply, error) {
	return nil, errPending
}

// AskRequest is a question about a service.
type AskRequest struct {
	Selection
	Question string `json:"question"`
	// Duration is how long to measure if nothing recent is stored. Zero is ten seconds.
	Duration time.Duration `json:"duration_ns"`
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

// AskStep is a function on the way to the bottleneck. Its share is of the step
// before, over the requests that were followed.
type AskStep struct {
	Callee
	// Spawned marks the first function of a goroutine that the step before waited for.
	Spawned bool `json:"spawned,omitempty"`
	// MsPerRequest is its time in a mean request, and AddedMs the rise of that
	// over the baseline.
	MsPerRequest *float64 `json:"ms_per_request,omitempty"`
	AddedMs      *float64 `json:"added_ms,omitempty"`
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
	Endpoint             *Endpoint            `json:"endpoint,omitempty"` // the one that was followed
	Stuck                []Stuck              `json:"stuck,omitempty"`
	ErrorOrigin          *ErrorOrigin         `json:"error_origin"`
	Path                 []AskStep            `json:"path"`
	Bottleneck           *Bottleneck          `json:"bottleneck"`
	// Matches are the search results for the keywords, given where nothing better is known.
	Matches []Place `json:"matches,omitempty"`
	// Confidence is high, low or none. Warnings say why it is not high.
	Confidence     string   `json:"confidence"`
	SuggestedTools []string `json:"suggested_tools"`
	Recommendation string   `json:"recommendation"`
	Notes
}

// Ask investigates a question.
func (e *Engine) Ask(ctx context.Context, req AskRequest) (*AskReply, error) { return nil, errPending }
