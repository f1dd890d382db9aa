package api

import (
	"slices"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/dwarf"
)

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
