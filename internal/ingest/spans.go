package ingest

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/endpoint"
	"github.com/probe/probe/internal/fleet"
	"github.com/probe/probe/internal/flush"
	"github.com/probe/probe/internal/measure"
	"github.com/probe/probe/internal/store"
)

const (
	// spanStep is the length of the periods of spans. An attach hides all that it
	// overlaps, so they are short.
	spanStep = 10 * time.Second
	// A service that sends none for this long begins a new measurement.
	spanSilence = time.Hour
)

// Spans turns the spans that this host receives into measurements.
type Spans struct {
	host   string
	step   time.Duration
	writer *flush.Writer
	totals *flush.Totals

	tally              *endpoint.Spans
	services           spanServices
	accepted, rejected atomic.Int64

	mu      sync.Mutex // held through a flush
	flushed time.Time
	records map[string]*spanRecord // by service
	refused []*store.Flush
}

// NewSpans returns a receiver that stores at least every flushInterval. The fleet tells it
// which services probes know.
func NewSpans(db store.Database, f *fleet.Fleet, writer *flush.Writer, totals *flush.Totals, flushInterval time.Duration) *Spans {
	step := min(spanStep, flushInterval)
	return &Spans{
		host: f.Host, step: step, writer: writer, totals: totals, tally: endpoint.NewSpans(step),
		services: spanServices{store: db, fleet: f}, records: map[string]*spanRecord{},
	}
}

type spanRecord struct {
	store.Measurement
	sequence int64
}

// Accept counts spans, which Keep stores. It says how many it rejected, and why.
func (s *Spans) Accept(spans []endpoint.Span) (rejected int, why string) {
	s.services.rename(spans)
	rejected, why = s.tally.Add(spans, time.Now())
	s.accepted.Add(int64(len(spans) - rejected))
	s.rejected.Add(int64(rejected))
	return rejected, why
}

// Counts returns how many spans Accept has accepted and rejected.
func (s *Spans) Counts() (accepted, rejected int64) {
	return s.accepted.Load(), s.rejected.Load()
}

// Keep stores accepted spans until ctx ends, and then the rest of them.
func (s *Spans) Keep(ctx context.Context, log func(format string, args ...any)) error {
	var failing bool
	for tick := time.Tick(s.step); ; {
		select {
		case <-ctx.Done():
			return s.flush(context.WithoutCancel(ctx), s.tally.Drain)
		case <-tick:
		}
		err := s.flush(ctx, func(now time.Time) []endpoint.SpanReport { return s.tally.Take(now, false) })
		if err != nil && !failing && ctx.Err() == nil {
			log("storing spans was delayed: %v", err)
		}
		failing = err != nil
	}
}

// Refresh stores the spans so far, for a query.
func (s *Spans) Refresh(ctx context.Context) {
	_ = s.flush(ctx, func(now time.Time) []endpoint.SpanReport { // Keep reports a lasting failure
		if now.Sub(s.flushed) < measure.FreshEnough {
			return nil
		}
		s.flushed = now
		return s.tally.Take(now, true)
	})
}

// flush stores what take returns. While the store fails, spans stay in the
// tally, which bounds them.
func (s *Spans) flush(ctx context.Context, take func(now time.Time) []endpoint.SpanReport) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.refused != nil {
		if err := s.write(ctx, s.refused); err != nil {
			return err
		}
		s.refused = nil
	}
	now := time.Now()
	maps.DeleteFunc(s.records, func(_ string, r *spanRecord) bool { return now.Sub(r.To) > spanSilence })
	var flushes []*store.Flush
	for _, report := range take(now) {
		flushes = append(flushes, s.spanFlush(report, now))
	}
	if flushes == nil {
		return nil
	}
	err := s.write(ctx, flushes)
	if err != nil {
		s.refused = flushes
	}
	return err
}

func (s *Spans) spanFlush(report endpoint.SpanReport, now time.Time) *store.Flush {
	r := s.records[report.Service]
	if r == nil {
		r = &spanRecord{Measurement: store.Measurement{
			Key: rand.Text(), Service: report.Service, Host: s.host, BuildID: store.SpanBuild.ID, Kind: store.Spans, From: now,
		}}
		if len(report.Traffic) > 0 && report.Traffic[0].From.Before(now) {
			r.From = report.Traffic[0].From
		}
		s.records[report.Service] = r
	}
	r.sequence++
	r.To = now
	f := &store.Flush{Measurement: r.Measurement, Build: store.SpanBuild, Sequence: r.sequence, Links: report.Links}
	for i := range report.Traffic {
		f.Periods = append(f.Periods, store.Period{Traffic: &report.Traffic[i]})
		s.totals.Add(&r.Measurement, &f.Periods[i])
	}
	return f
}

// write stores flushes. If the store rejects some, those are emptied, so that the next try
// gets past them.
func (s *Spans) write(ctx context.Context, flushes []*store.Flush) error {
	_, err := s.writer.Write(ctx, access.Unrestricted, flushes...)
	if errors.Is(err, store.ErrRejected) {
		for _, f := range flushes {
			if _, err := s.writer.Write(ctx, access.Unrestricted, f); errors.Is(err, store.ErrRejected) {
				f.Periods, f.Links = nil, nil
			}
		}
	}
	return err
}
