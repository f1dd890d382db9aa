package clickhouse

import "fmt"

// progress is how far a measurement's flushes have come. It is stored with the
// measurement before each commit, and says where in flushes to look for the outcome.
type progress struct {
	began   int64 // the ID at which the measurement was first stored
	settled int64 // a sequence that is known to be committed
	// The sequences past settled, up to tried, have been attempted, with IDs from
	// triedSince on.
	tried, triedSince int64
	// listed is not stored. It is false if the measurement is new, or was idle for so
	// long that retention may have removed its service.
	listed bool
}

func (p *progress) try(f *attempt) {
	if p.tried <= p.settled {
		p.triedSince = f.id
	}
	p.tried = max(p.tried, f.Sequence)
}

// readProgress returns the progress of those of the flushes' measurements that are
// stored, each settled as far as it is committed.
func (s *session) readProgress(flushes []*attempt) map[int64]*progress {
	var services, measurements, unconfirmed []int64
	for _, f := range flushes {
		services, measurements = append(services, f.service), append(measurements, f.measurement)
	}
	known := map[int64]*progress{}
	type idRange struct{ first, last int64 }
	unconfirmedIDs := map[int64]idRange{} // by service
	s.each(`SELECT service, measurement, version, began, settled, tried, tried_since,
		to_time >= ifNull((SELECT argMax(data_before, version) FROM cutoffs), 0) FROM measurements WHERE `+
		in("service", services)+" AND "+in("measurement", measurements)+" ORDER BY version DESC LIMIT 1 BY measurement", func(r *row) {
		service, id, version := r.int(), r.int(), r.int()
		p := &progress{began: r.int(), settled: r.int(), tried: r.int(), triedSince: r.int(), listed: r.bool()}
		known[id] = p
		if s.cache.committed[id] == version {
			p.settled = p.tried
		}
		if p.tried > p.settled {
			ids, seen := unconfirmedIDs[service]
			if !seen {
				ids.first = p.triedSince
			}
			unconfirmedIDs[service], unconfirmed = idRange{min(ids.first, p.triedSince), max(ids.last, version)}, append(unconfirmed, id)
		}
	})
	if len(unconfirmed) == 0 {
		return known
	}
	var ranges []string
	for service, ids := range unconfirmedIDs {
		ranges = append(ranges, fmt.Sprintf("service = %d AND flush BETWEEN %d AND %d", service, ids.first, ids.last))
	}
	s.each("SELECT measurement, max(sequence) FROM flushes WHERE "+anyOf(ranges)+" AND "+in("measurement", unconfirmed)+" GROUP BY measurement", func(r *row) {
		if p, sequence := known[r.int()], r.int(); p != nil {
			p.settled = max(p.settled, sequence)
		}
	})
	return known
}

// writeCache is what this process remembers having stored. Forgetting it costs only time.
type writeCache struct {
	failures, week int64
	content        map[int64]struct{} // the IDs of this week's stacks and frames
	committed      map[int64]int64    // by measurement, a version whose flushes are all committed
}

// The bounds of a writeCache, which come to about 40 MB.
const (
	maxContent   = 1_500_000
	maxCommitted = 100_000
)

// refresh empties a map that is too large or too old, or whose rows a failed server may have lost.
func (w *writeCache) refresh(failures, week int64) {
	if w.content == nil || failures != w.failures || week != w.week || len(w.content) > maxContent {
		w.content = map[int64]struct{}{}
	}
	if w.committed == nil || failures != w.failures || len(w.committed) > maxCommitted {
		w.committed = map[int64]int64{}
	}
	w.failures, w.week = failures, week
}
