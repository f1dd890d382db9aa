package store

import (
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/static"
)

// Flush is what a measurement has gained since its last flush. Its JSON is what
// an agent sends to a colony.
type Flush struct {
	// Measurement is as it stands now. Its Key finds it, and its ID is not used.
	Measurement Measurement  `json:"measurement"`
	Build       static.Build `json:"build"`
	// Sequence rises from 1 with each of the measurement's flushes.
	Sequence int64    `json:"sequence"`
	Periods  []Period `json:"periods,omitempty"`
	// Links are the ends of calls between services that spans reported.
	Links []callgraph.Link `json:"links,omitempty"`

	// These are over the whole measurement so far, and replace what is stored: each timing
	// that of its function, and the other two all of theirs, unless they are empty.
	Timings   []callgraph.Timing `json:"timings,omitempty"`
	SlowCalls []SlowCall         `json:"slow_calls,omitempty"`
	Busy      map[string]float64 `json:"busy,omitempty"`

	// Reported marks a flush that was sent to the colony, and still waits to be stored here.
	Reported bool `json:"-"`
}

// Period is what was collected at one time. Each part may be missing.
type Period struct {
	Profile *callgraph.Profile `json:"profile,omitempty"`
	Traffic *callgraph.Traffic `json:"traffic,omitempty"`
	Timings []callgraph.Timing `json:"timings,omitempty"`
}

// HasProfile reports whether the period's profile is worth storing.
func (p *Period) HasProfile() bool { return p.Profile != nil && p.Profile.Measured > 0 }

// HasTraffic reports whether the period's traffic is worth storing. That includes a
// period in which requests were being counted and none came.
func (p *Period) HasTraffic() bool {
	return p.Traffic != nil && (p.Traffic.Measured > 0 || len(p.Traffic.Endpoints) > 0)
}

// Rows returns roughly how many rows the flush adds.
func (f *Flush) Rows() int {
	rows := 1 + len(f.Links) + len(f.Timings) + len(f.SlowCalls) + len(f.Busy)
	for _, p := range f.Periods {
		rows += len(p.Timings)
		if p.Profile != nil {
			rows += len(p.Profile.Samples)
		}
		if p.Traffic != nil {
			rows += len(p.Traffic.Endpoints)
		}
	}
	return rows
}

// SlowCall is one of a function's slowest calls. It has no place for a value from
// the target's memory, because the right to read is not the right to capture.
type SlowCall struct {
	Function  string        `json:"function,omitzero"`
	Start     time.Time     `json:"start,omitzero"`
	Duration  time.Duration `json:"duration_ns,omitzero"`
	Goroutine uint64        `json:"goroutine,omitzero"`
	ErrorType string        `json:"error_type,omitzero"`
	Callers   []CallSite    `json:"callers,omitzero"` // innermost first
	Callees   []CalleeTime  `json:"callees,omitzero"` // longest first
}

// CallSite is a caller, at the line of its call.
type CallSite struct {
	Function string `json:"function_name"`
	File     string `json:"file_path"`
	Line     int    `json:"line_number"`
}

// CalleeTime is what one call spent in one callee.
type CalleeTime struct {
	Function string        `json:"function_name"`
	Inlined  bool          `json:"is_inlined"`
	Calls    int64         `json:"calls"`
	Duration time.Duration `json:"duration_ns"`
}

// flushBytes bounds the profiles of one flush, as callgraph.Profile.Size counts them. It
// keeps a transaction small, and a report far below what a colony accepts.
const flushBytes = 8 << 20

// Split divides periods among as many flushes as they need, and at least one.
func Split(periods []Period) [][]Period {
	flushes, size := make([][]Period, 1), 0
	add := func(p Period, bytes int) {
		if last := flushes[len(flushes)-1]; len(last) == maxPeriods || size > 0 && size+bytes > flushBytes {
			flushes, size = append(flushes, nil), 0
		}
		flushes[len(flushes)-1], size = append(flushes[len(flushes)-1], p), size+bytes
	}
	for _, p := range periods {
		if !p.HasProfile() {
			add(p, 0)
			continue
		}
		for _, p.Profile = range p.Profile.Split(flushBytes) {
			add(p, p.Profile.Size())
			p = Period{}
		}
	}
	return flushes
}
