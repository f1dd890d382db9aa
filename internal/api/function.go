package api

import (
	"cmp"

	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

// Place is a function and where it is declared.
type Place struct {
	FunctionName string `json:"function_name"`
	FilePath     string `json:"file_path"`
	LineNumber   int    `json:"line_number,omitempty"`
}

// PlaceOf returns where a function is declared.
func PlaceOf(f static.Function) Place { return Place{f.Name, f.File, f.Line} }

// Function says which function is meant, and where it is.
type Function struct {
	FunctionID   string `json:"function_id"`
	FunctionName string `json:"function_name"`
	FilePath     string `json:"file_path"`
	LineNumber   int    `json:"line_number"`
	// Offset is that of the entry in the file, or nil if there is none because
	// the function exists only inlined.
	Offset *uint64 `json:"offset"`
}

// FunctionOf describes a function of a service.
func FunctionOf(service string, f static.Function) Function {
	out := Function{FunctionID: store.FunctionID(service, f.Name), FunctionName: f.Name, FilePath: f.File, LineNumber: f.Line}
	if f.Offset != 0 {
		out.Offset = new(uint64(f.Offset))
	}
	return out
}

// The evidence for a figure.
const (
	Timed   = "timed"
	Sampled = "sampled"
	Static  = "static"
)

// The types of a call: the code has it, it was seen to happen, or both.
const StaticCall, DynamicCall, BothCalls = "static", "dynamic", "both"

// Callee is a function's share of its caller.
type Callee struct {
	FunctionName string `json:"function_name"`
	FilePath     string `json:"file_path"`
	LineNumber   int    `json:"line_number,omitempty"`
	CallType     string `json:"call_type,omitempty"` // static, dynamic or both
	Evidence     string `json:"evidence"`
	Inlined      bool   `json:"inlined,omitempty"`
	// PossibleTargets is set for a static edge whose call may go to any of so
	// many functions.
	PossibleTargets int `json:"possible_targets,omitempty"`

	ContributionPct       *float64 `json:"contribution_pct"`
	EstimatedContribution *float64 `json:"estimated_contribution"`
	P95ContributionPct    *float64 `json:"p95_contribution_pct"`
	MarginPct             *float64 `json:"margin_pct"`
	Samples               *int64   `json:"samples"`
	// CPUSharePct is the share of the caller's CPU time. It is given only where
	// wall time could not be measured.
	CPUSharePct *float64 `json:"cpu_share_pct,omitempty"`

	CPUPct     *float64 `json:"cpu_pct"`
	WaitReason string   `json:"wait_reason,omitempty"`

	Calls         *int64   `json:"total_calls,omitempty"`
	AvgDurationMs *float64 `json:"avg_duration_ms"`
}

// SetContribution sets the share, as a percentage and as a fraction.
func (c *Callee) SetContribution(pct float64) {
	c.ContributionPct, c.EstimatedContribution = Figure(pct), Figure(pct/100)
}

// Share returns the percentage by which to rank a callee, or -1 if it has none.
func (c *Callee) Share() float64 {
	if share := cmp.Or(c.ContributionPct, c.CPUSharePct); share != nil {
		return *share
	}
	return -1
}

// Latency is the percentiles of a function's timed calls.
type Latency struct {
	P50LatencyMs *float64 `json:"p50_latency_ms"`
	P95LatencyMs *float64 `json:"p95_latency_ms"`
	P99LatencyMs *float64 `json:"p99_latency_ms"`
}

// Performance is what timing a function found.
type Performance struct {
	Latency
	CallsPerMinute *float64 `json:"calls_per_minute"`
	// CallsPerMinuteMargin is set if the counts are estimates. The true rate lies within
	// it 19 times in 20.
	CallsPerMinuteMargin *float64 `json:"calls_per_minute_margin,omitempty"`
	ErrorRate            *float64 `json:"error_rate"`
}
