package api

import (
	"context"
	"time"
)

// Observer hears of an operation while it runs. Any field may be nil.
type Observer struct {
	// Running is called as soon as a measurement's instruments are in place, and
	// Attached once it has its row in the store.
	Running  func()
	Attached func(service string, pid int)
	// Progress is called a few times a second during a measurement.
	Progress func(Progress)
	// Indexing is called when the operation has to wait for an index.
	Indexing func()
}

// Progress is the state of a measurement.
type Progress struct {
	Elapsed    time.Duration `json:"elapsed_ns"`
	Duration   time.Duration `json:"duration_ns"` // 0 if there is no set end
	CPUSamples int64         `json:"cpu_samples"`
	Goroutines int           `json:"goroutines"`
	Timings    []TraceResult `json:"timings,omitempty"` // with counts and latency only
}

type observerKey struct{}

// WithObserver returns a context whose operations report to o.
func WithObserver(ctx context.Context, o Observer) context.Context {
	return context.WithValue(ctx, observerKey{}, o)
}

// ObserverOf returns the observer of a context, or else a zero one.
func ObserverOf(ctx context.Context) Observer {
	o, _ := ctx.Value(observerKey{}).(Observer)
	return o
}

// ProgressEvery is how often a measurement reports its progress.
const ProgressEvery = 250 * time.Millisecond

// TellAttached calls Attached, if it is set.
func (o Observer) TellAttached(service string, pid int) {
	if o.Attached != nil {
		o.Attached(service, pid)
	}
}

// TellIndexing calls Indexing, if it is set.
func (o Observer) TellIndexing() {
	if o.Indexing != nil {
		o.Indexing()
	}
}
