package endpoint

import (
	"time"

	"github.com/probe/probe/internal/callgraph"
)

// Spans turns spans into traffic and links. It is safe for concurrent use.
type Spans struct{}

// SpanReport is what one service's spans have told since the last report.
type SpanReport struct {
	Service string
	// Executable and PID are from the latest span.
	Executable string
	PID        int
	Traffic    []callgraph.Traffic // the oldest first
	Links      []callgraph.Link
}

// NewSpans returns a Spans whose periods are one step long.
func NewSpans(step time.Duration) *Spans { return &Spans{} }

// Add counts spans. It returns how many it could not, and why for the first.
func (s *Spans) Add(spans []Span, now time.Time) (rejected int, why string) { return 0, "" }

// Take returns the periods that ended at least a step ago, or all of them.
func (s *Spans) Take(now time.Time, all bool) []SpanReport { return nil }

// Drain is Take for a shutdown: it also gives the calls that await their ancestors.
func (s *Spans) Drain(now time.Time) []SpanReport { return nil }
