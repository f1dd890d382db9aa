package api

import (
	"cmp"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
)

// ListEndpoints lists the routes that a binary registers, and those that requests took.
var ListEndpoints = define[EndpointsRequest, EndpointsReply]("ListEndpoints", access.Read)

// EndpointsRequest asks for a service's routes and their traffic.
type EndpointsRequest struct {
	Selection
	// Unused keeps only the routes that no measured request took.
	Unused bool `json:"unused"`
}

// EndpointsReply has the endpoints that took most time first.
type EndpointsReply struct {
	ServiceName string `json:"service_name"`
	Period
	// MeasuredPct is the part of the period that the counts stand for.
	MeasuredPct *float64   `json:"measured_pct"`
	Endpoints   []Endpoint `json:"endpoints"`
	Omitted     int        `json:"omitted,omitempty"`
	Notes
}

// Endpoint is a route, and what was measured of it.
type Endpoint struct {
	Endpoint   string `json:"endpoint"`
	Handler    *Place `json:"handler"`
	TotalCalls *int64 `json:"total_calls"`
	// ObservedCalls is set if the counts are estimates. It is how many requests were seen.
	ObservedCalls *int64 `json:"observed_calls,omitempty"`
	Performance
	InFlightCalls int64            `json:"in_flight_calls,omitempty"`
	StatusCounts  map[string]int64 `json:"status_counts,omitempty"`
	// BaselineP95Ms is set if the endpoint has become slower, and so is CurrentP95Ms,
	// which is of the time since then.
	BaselineP95Ms *float64 `json:"baseline_p95_ms,omitempty"`
	CurrentP95Ms  *float64 `json:"current_p95_ms,omitempty"`
}

// GetEndpointHistory gives an endpoint's latency over time.
var GetEndpointHistory = define[SeriesRequest, SeriesReply]("GetEndpointHistory", access.Read)

// SeriesRequest asks for an endpoint's latency over time. Unless it names a
// build, it spans those of the service.
type SeriesRequest struct {
	Selection
	// Endpoint defaults to the one that took most time among those with an anomaly,
	// or else among all.
	Endpoint string `json:"endpoint"`
	Points   int    `json:"points"` // the most to return
}

// Check refuses a request that is wrong in itself. It also fills in the default number of points.
func (req *SeriesRequest) Check() error {
	const defaultPoints, maxPoints = 240, 1000
	if req.Points < 0 || req.Points > maxPoints {
		return advice.Invalid.Errorf("ask for 1 to %d points, not %d", maxPoints, req.Points)
	}
	req.Points = cmp.Or(req.Points, defaultPoints)
	return nil
}

// SeriesReply has one endpoint's points, the oldest first, and the anomalies of all.
type SeriesReply struct {
	ServiceName string `json:"service_name"`
	Period
	Endpoint  string            `json:"endpoint"`
	Points    []Point           `json:"points"`
	Omitted   int               `json:"omitted,omitempty"` // older points, where builds outnumber them
	Anomalies []EndpointAnomaly `json:"anomalies"`
	Notes
}

// Point is an endpoint's requests over some time, in one build.
type Point struct {
	Period
	// AfterGap means that nothing was measured just before it.
	AfterGap   bool   `json:"after_gap,omitempty"`
	TotalCalls *int64 `json:"total_calls"`
	Performance
	// Slower and Failing compare it with the earlier points that are neither.
	Slower  bool `json:"slower,omitempty"`
	Failing bool `json:"failing,omitempty"`
}

// EndpointAnomaly is a change that lasts to the end of the selection.
type EndpointAnomaly struct {
	Endpoint string    `json:"endpoint"`
	Since    time.Time `json:"since"`
	// Slower is set if the endpoint has become slower, and ErrorRate if it fails more often.
	Slower            *Regression `json:"slower,omitempty"`
	ErrorRate         *float64    `json:"error_rate,omitempty"`
	BaselineErrorRate *float64    `json:"baseline_error_rate,omitempty"`
}
