package api

import (
	"cmp"
	"slices"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/dwarf"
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

// GetFunctionContext merges all that is stored of one function.
var GetFunctionContext = define[ContextRequest, ContextReply](advice.OpContext, access.Read, needsDiscovery)

// ContextRequest asks for a function's neighbours and measurements.
type ContextRequest struct {
	Selection
	Function string `json:"function"`
}

// ContextReply is a function among its callers and callees.
type ContextReply struct {
	ServiceName string `json:"service_name"`
	Period
	Function FunctionDetail `json:"function"`
	// Endpoints are the routes that it handles.
	Endpoints        []string `json:"endpoints,omitempty"`
	EndpointsOmitted int      `json:"endpoints_omitted,omitempty"`
	CalledBy         []Caller `json:"called_by"`
	CalledByOmitted  int      `json:"called_by_omitted,omitempty"`
	Calls            []Callee `json:"calls"`
	CallsOmitted     int      `json:"calls_omitted,omitempty"`
	SelfPct          *float64 `json:"self_pct"`
	Spawns           []Callee `json:"spawns"`
	SpawnsOmitted    int      `json:"spawns_omitted,omitempty"`
	// Samples, CPUPct and WaitReason are of the function's whole wall time. Where no wall
	// sample fell in it, Samples counts its CPU samples, as CPUSamples always does.
	Samples        int64       `json:"samples"`
	CPUSamples     int64       `json:"cpu_samples"`
	CPUPct         *float64    `json:"cpu_pct"`
	WaitReason     string      `json:"wait_reason,omitempty"`
	Performance    Performance `json:"performance"`
	Recommendation string      `json:"recommendation"`
	Notes
}

// FunctionDetail is all that is statically known of a function.
type FunctionDetail struct {
	Function
	PackageName string `json:"package_name"`
	IsExported  bool   `json:"is_exported"`
	HasDWARF    bool   `json:"has_dwarf"`
	// Instances are the linker's names for a generic function, whose FunctionName has no
	// type arguments.
	Instances        []string `json:"instances,omitempty"`
	InstancesOmitted int      `json:"instances_omitted,omitempty"`
}

// Title returns the function's name for a heading.
func (f *FunctionDetail) Title() string {
	return dwarf.Abbreviate(append(slices.Clip(f.Instances), f.FunctionName)[0])
}

// Caller is a function that calls the one asked about.
type Caller struct {
	FunctionName string `json:"function_name"`
	FilePath     string `json:"file_path"`
	LineNumber   int    `json:"line_number,omitempty"` // of the call
	// CallFrequency is always, sometimes or rarely, by how many of the caller's
	// timed calls made this one.
	CallFrequency *string `json:"call_frequency"`
	// TimePct is the share of the callee's sampled wall time under this caller.
	TimePct *float64 `json:"time_pct,omitempty"`
	// PossibleTargets is as for a Callee.
	PossibleTargets int `json:"possible_targets,omitempty"`
}
