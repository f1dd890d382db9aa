package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"time"

	"github.com/probe/probe/internal/store"
)

// Inserts are not atomic with each other, and one that failed may still take effect.
// A flush counts once all the same:
//
//  1. Each attempt at a flush has a new ID, which its rows in the series carry.
//  2. Its one row in the table flushes is inserted after all others, and commits it.
//  3. A flush that is already committed is not attempted again (progress.go).
//  4. If a commit lands only after that check, two attempts are committed. They
//     are duplicates, and readers take the first (committedFlushes).
const (
	// attemptLimit is how long AddFlushes may take.
	attemptLimit = time.Minute
	// settleTime is how long after its ID a commit is assumed to have landed, if it
	// ever does. The roll-up waits so long.
	settleTime = 2 * attemptLimit
	// duplicateSpan is how far before an attempt readers look for a duplicate.
	duplicateSpan = int64(2*settleTime/time.Second) * idSecond
)

var errSlow = fmt.Errorf("no answer within %v", attemptLimit)

// attempt is a flush on its way into the tables.
type attempt struct {
	*store.Flush
	id                          int64
	service, build, measurement int64
	periods                     int32
	from, to                    int64 // enclose the periods
}

// batch holds the rows of several flushes, for one insert into each table.
type batch struct {
	series                   map[*series]*rows
	snapshots, links, commit rows
	stacks                   newStacks
}

func (s *session) AddFlushes(flushes []*store.Flush) (added []bool, err error) {
	if len(flushes) == 0 {
		return nil, s.err()
	}
	outer := s.ctx
	ctx, cancel := context.WithTimeoutCause(outer, attemptLimit, errSlow)
	s.ctx = ctx
	defer func() { cancel(); s.ctx = outer }()

	attempts := make([]*attempt, len(flushes))
	for i, f := range flushes {
		if err := checkFlush(f); err != nil {
			return nil, s.fail(err)
		}
		m := &f.Measurement
		attempts[i] = &attempt{
			Flush: f, id: s.ids.next(), service: keyOf(m.Service), build: keyOf(m.BuildID), measurement: keyOf(m.Service, m.Key),
			from: math.MaxInt64, to: -math.MaxInt64,
		}
	}
	s.cache.refresh(s.failures.Load(), attempts[0].id/idWeek)
	known := s.readProgress(attempts)

	b := newBatch(&s.cache)
	added = make([]bool, len(flushes))
	latest := map[int64]*attempt{}
	var begun []serviceSeen
	for i, f := range attempts {
		p := known[f.measurement]
		if p == nil {
			p = &progress{began: f.id}
			known[f.measurement] = p
		} else if last := latest[f.measurement]; f.Sequence <= p.settled || last != nil && f.Sequence <= last.Sequence {
			continue
		}
		if !p.listed {
			p.listed, begun = true, append(begun, serviceSeen{f.Measurement.Service, f.Build, f.Measurement.From})
		}
		p.try(f)
		b.add(f)
		added[i], latest[f.measurement] = true, f
	}
	s.putServices(begun)
	if err := s.insertBatch(b, latest, known); err != nil {
		return nil, err
	}
	return added, nil
}

func checkFlush(f *store.Flush) error {
	if f.Measurement.BuildID != f.Build.ID {
		return fmt.Errorf("a flush of build %q has a measurement of build %q", f.Build.ID, f.Measurement.BuildID)
	}
	var errs []error
	for i := range f.Periods {
		if p := &f.Periods[i]; p.HasProfile() {
			errs = append(errs, p.Profile.Check())
		}
	}
	return errors.Join(errs...)
}

func (s *session) insertBatch(b *batch, latest map[int64]*attempt, known map[int64]*progress) error {
	first := []*rows{&b.stacks.stacks, &b.stacks.frames}
	for _, of := range allSeries {
		first = append(first, b.series[of])
	}
	s.insert(first...)

	// These need no commit, because a second copy changes nothing. Waits name stacks,
	// so they come after those.
	measurements := &rows{table: "measurements"}
	for id, f := range latest {
		measurements.measurement(&f.Measurement, f.id, known[id])
	}
	s.insert(measurements, &b.snapshots, &b.links)
	s.insert(&b.commit)
	if err := s.err(); err != nil {
		return err
	}
	maps.Copy(s.cache.content, b.stacks.added)
	for id, f := range latest {
		if f.Sequence == known[id].tried {
			s.cache.committed[id] = f.id
		}
	}
	return nil
}

func newBatch(w *writeCache) *batch {
	b := &batch{
		series: map[*series]*rows{}, snapshots: rows{table: "snapshots"}, links: rows{table: "links"}, commit: rows{table: "flushes"},
		stacks: newStacks{cache: w, added: map[int64]struct{}{}, stacks: rows{table: "stacks"}, frames: rows{table: "frames"}},
	}
	for _, of := range allSeries {
		b.series[of] = &rows{table: of.table}
	}
	return b
}

func (b *batch) add(f *attempt) {
	lastProfile := -1
	for i := range f.Periods {
		if f.Periods[i].HasProfile() {
			lastProfile = i
		}
	}
	for i := range f.Periods {
		p := &f.Periods[i]
		if p.HasProfile() {
			b.addProfile(f, p.Profile, i == lastProfile)
		}
		if p.HasTraffic() {
			b.addTraffic(f, p.Traffic)
		}
		for j := range p.Timings {
			b.addTiming(f, &p.Timings[j])
		}
	}
	last := map[string]int{}
	for i := range f.Timings {
		last[store.Storable(f.Timings[i].Function)] = i
	}
	for _, i := range last {
		b.putTiming(f, &f.Timings[i])
	}
	b.putSlowCalls(f)
	b.putBusy(f)
	b.addLinks(f)
	b.commit.int(f.service, f.build, f.id, f.measurement, f.Sequence).text(f.Measurement.Host).int(int64(f.Measurement.PID), f.from, f.to, int64(f.Rows()))
}

// addPeriod adds a row to periods. It returns a function that starts a row of that
// period in another series.
func (b *batch) addPeriod(f *attempt, kind uint8, from, to time.Time, measured time.Duration, lost int64) func(*series) *rows {
	prefix := new(rows).int(f.service, f.build, f.id).int32(f.periods).time(from, to).data
	f.periods++
	f.from, f.to = min(f.from, from.UnixMicro()), max(f.to, from.UnixMicro(), to.UnixMicro())
	start := func(of *series) *rows {
		w := b.series[of]
		w.data = append(w.data, prefix...)
		return w
	}
	start(periods).byte(kind).int(int64(measured), lengthOf(from, to), lost, 1).time(from, to).int(f.id, f.id)
	return start
}

// lengthOf returns the nanoseconds between two times as they are stored.
func lengthOf(from, to time.Time) int64 { return (to.UnixMicro() - from.UnixMicro()) * 1000 }

// period is the figures of a row of periods.
type period struct {
	measured, spanned time.Duration
	lost              int64
}

func (r *row) period() period {
	r.byte() // kind
	p := period{r.duration(), r.duration(), r.int()}
	r.take(5 * 8) // what selectPeriods reads
	return p
}
