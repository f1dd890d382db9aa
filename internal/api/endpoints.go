package api

import "github.com/probe/probe/internal/access"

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
