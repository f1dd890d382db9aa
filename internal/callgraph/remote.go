package callgraph

import "time"

// Link is one end of a call from one service to another, as a span reported it. The two ends come
// from different processes, in any order.
type Link struct {
	// ID is a hash of the trace's ID and the calling span's, so both ends have the
	// same. It is spread evenly from 0 to math.MaxInt64.
	ID       int64         `json:"id"`
	Served   bool          `json:"served,omitzero"` // it is the callee's end
	End      time.Time     `json:"end"`
	Duration time.Duration `json:"duration_ns"`
	// Endpoint is the one that was served, or under which the call was made.
	// Function made the call. Each is empty if it is not known.
	Endpoint string `json:"endpoint,omitzero"`
	Function string `json:"function,omitzero"`
	Failed   bool   `json:"failed,omitzero"`
	// Weight is a power of two. Under heavy traffic only the links with an ID up to
	// math.MaxInt64/Weight are kept. Both ends choose alike, so a pair stands for as
	// many calls as the greater of its weights.
	Weight int64 `json:"weight"`
}

// RemoteCall is the calls that one place in a service made to an endpoint of another.
type RemoteCall struct {
	CallerService, CallerEndpoint, CallerFunction string
	CalleeService, CalleeEndpoint                 string
	// Matched counts the calls of which both ends are stored. The figures below
	// count each of those as often as its weight.
	Matched int64
	// Latency and Total are as the caller saw them. Served is the part of Total in
	// which the callee worked on the request.
	Latency       Histogram
	Total, Served time.Duration
	Max           time.Duration
	Errors        int64 // calls that failed at the callee
	LastSeen      time.Time
}

// Percentile returns the duration within which a fraction q of the calls ended.
func (c *RemoteCall) Percentile(q float64) (time.Duration, bool) {
	return c.Latency.percentile(q, c.Max)
}
