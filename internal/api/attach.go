package api

import (
	"errors"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/sampler"
	"github.com/probe/probe/internal/uprobe"
)

// AttachProcess indexes, samples and times a process, stores all that, and reports where
// its time goes. The end of the context or of the process ends it early, which is no error.
var AttachProcess = define[AttachRequest, AttachReply](advice.OpAttach, access.Probe)

// AttachRequest asks to measure a live process.
type AttachRequest struct {
	// Target is a pid, a process's name, container:ID or a stored service. It may
	// be left out if there is one service.
	Target string `json:"target"`
	// ServiceFirst takes Target for a stored service before a process's name.
	ServiceFirst bool `json:"service_first,omitempty"`
	// Host narrows a colony's measurement to one of its agents.
	Host     string        `json:"host,omitempty"`
	Service  string        `json:"service"` // defaults to the executable's name
	Duration time.Duration `json:"duration_ns"`
	Source   Source        `json:"source,omitzero"`
	// Functions are timed. If there are none, probe picks some unless NoUprobes,
	// which also leaves requests unmeasured.
	Functions []string `json:"functions,omitempty"`
	NoUprobes bool     `json:"no_uprobes,omitempty"`
	// Hz is the CPU sampler's rate, and twice the wall sampler's. Zero is the default.
	Hz int `json:"hz,omitempty"`
	// Type is wall or cpu, and Focus a function. They choose what the report shows.
	Type  string `json:"type,omitempty"`
	Focus string `json:"focus,omitempty"`
	// Format, if set, asks for the profile in the reply's Content.
	Format string `json:"format,omitempty"`
}

// Check refuses a request that is wrong in itself.
func (req *AttachRequest) Check() error {
	switch {
	case req.Duration < 0:
		return advice.Invalid.Errorf("the duration cannot be negative; 0 measures until interrupted")
	case req.Hz < 0 || req.Hz > sampler.MaxHz:
		return advice.Invalid.Errorf("the rate must be from 1 to %d Hz, not %d", sampler.MaxHz, req.Hz)
	case req.NoUprobes && len(req.Functions) > 0:
		return advice.Invalid.Errorf("--func needs uprobes, which --no-uprobes turns off; give one")
	case len(req.Functions) > uprobe.MaxFunctions:
		return advice.Invalid.Errorf("a session times at most %d functions, not %d", uprobe.MaxFunctions, len(req.Functions))
	}
	return errors.Join(CheckServiceName(req.Service), req.Source.check())
}

// AttachReply says where a process's time went.
type AttachReply struct {
	ServiceName string `json:"service_name"`
	PID         int    `json:"pid"`
	// Hosts are those that a colony has measured. PID is then 0, unless there was one process.
	Hosts     []string `json:"hosts,omitempty"`
	GoVersion string   `json:"go_version,omitempty"`
	Native    bool     `json:"native,omitempty"` // it is not a Go program
	Period
	CPUSamples  int64 `json:"cpu_samples"`
	WallSamples int64 `json:"wall_samples"`
	LostSamples int64 `json:"lost_samples"`
	// CPUCores is how many processors the process kept busy, on average.
	CPUCores       *float64 `json:"cpu_cores"`
	IdleGoroutines *float64 `json:"idle_goroutines"`

	// Endpoints are those that took most time.
	Endpoints        []Endpoint `json:"endpoints,omitempty"`
	EndpointsOmitted int        `json:"endpoints_omitted,omitempty"`

	Stuck        []Stuck     `json:"stuck"`
	StuckOmitted int         `json:"stuck_omitted,omitempty"`
	Paths        []PathStep  `json:"paths"`
	PathsOmitted int         `json:"paths_omitted,omitempty"`
	Bottleneck   *Bottleneck `json:"bottleneck"`
	// Results are of the functions that the request named.
	Results []TraceResult `json:"results,omitempty"`
	Output
	Recommendation string `json:"recommendation"`
	Notes
}

// Runners returns what the program's code runs in. Fields that count goroutines
// count threads for a native program.
func (r *AttachReply) Runners() string {
	if r.Native {
		return "threads"
	}
	return "goroutines"
}

// FailToExport notes that the profile that was asked for could not be made or written.
func (r *AttachReply) FailToExport(err error) {
	if !r.Failed {
		err = advice.Errorf("the measurement is stored, and %v can still write it: %w", advice.Export, err)
	}
	r.Output = Output{}
	r.Fail(err)
}

// PathStep is a function on a path that does work. Its figures hold for that
// path, and its share is of the step above it.
type PathStep struct {
	Callee
	// Via names the functions between the step above and this one, which pass
	// at least 95% of their time on.
	Via []string `json:"via,omitempty"`
	// Spawned marks the first function of a goroutine that the step above waited for.
	Spawned bool `json:"spawned,omitempty"`
	// Goroutines is how many were in the path's first function, on average.
	Goroutines  *float64     `json:"goroutines,omitempty"`
	Performance *Performance `json:"performance,omitempty"`
	Steps       []PathStep   `json:"calls,omitempty"`
}

// Stuck is goroutines that hang at one line.
type Stuck struct {
	ServiceName  string `json:"service_name,omitempty"` // as for a Bottleneck
	FunctionName string `json:"function_name"`
	FilePath     string `json:"file_path"`
	LineNumber   int    `json:"line_number"`
	// Under is the handler, or the function at which the goroutine's job began.
	Under      string `json:"under"`
	WaitReason string `json:"wait_reason"`
	Goroutines int    `json:"goroutines"`
	// WaitedMs is how long probe saw the longest of their waits go on. It may have begun earlier.
	WaitedMs float64 `json:"waited_ms"`
}

// Bottleneck is the deepest of the service's own functions on the dominant path.
type Bottleneck struct {
	// ServiceName is set if ask has followed a wait into another service.
	ServiceName  string   `json:"service_name,omitempty"`
	FunctionName string   `json:"function_name"`
	FilePath     string   `json:"file_path"`
	LineNumber   int      `json:"line_number"`
	PathPct      float64  `json:"path_pct"` // of the path's first function
	CPUPct       *float64 `json:"cpu_pct"`
	WaitReason   string   `json:"wait_reason,omitempty"`
	// Call is the library function in which it spends that time. Only ask gives it.
	Call string `json:"call,omitempty"`
}

// TraceRequestPath measures a service, and reports on the requests to one route.
var TraceRequestPath = define[RequestPathRequest, RequestPathReply]("TraceRequestPath", access.Probe)

// RequestPathRequest asks to measure the requests to one route.
type RequestPathRequest struct {
	Service string `json:"service"` // as for a SessionRequest
	Host    string `json:"host,omitempty"`
	// Path is an endpoint, its pattern, or a path that it would serve.
	Path     string        `json:"path"`
	Duration time.Duration `json:"duration_ns"` // zero is ten seconds
}

// Check refuses a request that is wrong in itself.
func (req *RequestPathRequest) Check() error {
	if req.Path == "" {
		return advice.Invalid.Errorf("name a route, such as /api/checkout")
	}
	return CheckMeasuring(req.Duration)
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

// DefaultMeasuring is how long a question measures for, and MaxMeasuring is the limit.
const DefaultMeasuring, MaxMeasuring = 10 * time.Second, 10 * time.Minute

// CheckMeasuring refuses a duration that a question may not measure for.
func CheckMeasuring(d time.Duration) error {
	if d < 0 || d > MaxMeasuring {
		return advice.Invalid.Errorf("the duration must be above 0 and at most %v, not %v", MaxMeasuring, d)
	}
	return nil
}
