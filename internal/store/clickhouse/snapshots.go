package clickhouse

import (
	"fmt"
	"time"

	"github.com/probe/probe/internal/store"
)

// A snapshot is something that a measurement replaces as it goes on. The server
// computes nothing from one, so its content is a String of RowBinary.
const (
	waitsSnapshot  uint8 = iota
	timingSnapshot       // one for each function
	slowCallsSnapshot
	busySnapshot
)

type snapshot struct {
	store.Origin
	row           // the content
	version       int64
	measuredSince time.Time
	from, to      time.Time
	inScope       bool // by from and to
}

// putSnapshot replaces a snapshot. Its end must not be before that of the one
// that it replaces.
func (b *batch) putSnapshot(f *attempt, kind uint8, name string, from, to time.Time, content *rows) {
	m := &f.Measurement
	b.snapshots.int(f.service).byte(kind).int(f.build, f.measurement).text(name).int(f.id).
		text(m.BuildID, m.Host).int(int64(m.PID)).time(m.From, from, to).blob(content.data)
}

// snapshots returns the current ones of a kind that do not end before the scope
// begins.
func (s *session) snapshots(scope store.Scope, kind uint8) (all []*snapshot) {
	b := s.boundsOf(scope)
	where := serviceCondition(scope) + sourceTerms(scope)
	s.each(fmt.Sprintf(`SELECT measurement, build_id, host, pid, version, measured_since, from_time, to_time, content FROM snapshots
		WHERE %s AND kind = %d AND to_time >= %d ORDER BY version DESC LIMIT 1 BY measurement, name`, where, kind, max(b.from, b.kept)), func(r *row) {
		snap := &snapshot{
			Origin:  store.Origin{Measurement: r.int(), BuildID: r.text(), Host: r.text(), PID: int(r.int())},
			version: r.int(), measuredSince: r.time(), from: r.time(), to: r.time(), row: row{rest: r.blob()},
		}
		snap.inScope = b.admit(snap.from.UnixMicro(), snap.to.UnixMicro())
		all = append(all, snap)
	})
	return all
}

// checkSnapshots reports any content that could not be read.
func (s *session) checkSnapshots(all []*snapshot) {
	for _, snap := range all {
		if snap.err != nil {
			s.check(fmt.Errorf("a row of snapshots: %w", snap.err))
		}
	}
}
