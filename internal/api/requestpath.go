package api

import (
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
)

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
