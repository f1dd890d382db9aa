package clickhouse

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
)

func (b *batch) addProfile(f *attempt, p *callgraph.Profile, withWaits bool) {
	stackIDs := b.stacks.add(f.build, p)
	start := b.addPeriod(f, profilePeriod, p.From, p.To, p.Measured, 0)
	for i := range p.Samples {
		s := &p.Samples[i]
		var awaited int64
		if s.Awaited.State != "" {
			awaited = stackIDs[s.Awaited.Stack]
		}
		start(samples).byte(uint8(s.Kind)).int(stackIDs[s.Stack]).text(string(s.State), s.Endpoint).bool(s.Slow).
			int(awaited).text(string(s.Awaited.State)).int(s.Count).int(s.Nanos[:]...)
	}
	if withWaits {
		content := new(rows).length(len(p.Waits))
		for _, w := range p.Waits {
			content.int(stackIDs[w.Stack]).text(string(w.State)).int(int64(w.Goroutines), int64(w.Longest))
		}
		b.putSnapshot(f, waitsSnapshot, "", p.From, p.To, content)
	}
}

func (s *session) Profile(scope store.Scope) (*callgraph.Profile, error) {
	p := new(callgraph.Profile)
	scope, found := s.narrow(scope)
	if !found {
		return p, s.err()
	}
	sel := s.selectPeriods(scope, profilePeriod)
	if sel.count == 0 {
		return p, s.err()
	}
	stacks, thinner := store.Numbering{}, callgraph.Thinner{Budget: store.ProfileBytes}
	var waits []*snapshot
	concurrently(func() {
		s.each(fmt.Sprintf("SELECT %s FROM %s WHERE kind = %d GROUP BY kind", periods.sums(), sel.rowsOf(periods), profilePeriod),
			func(r *row) { p.From, p.To, p.Measured = r.time(), r.time(), r.period().measured })
	}, func() {
		s.each(fmt.Sprintf("SELECT %[1]s, %[2]s FROM %[3]s GROUP BY %[1]s ORDER BY %[1]s", samples.keyNames(), samples.list("%[3]s(%[1]s)", ""), sel.rowsOf(samples)),
			func(r *row) { thinner.Add(r.sample()) })
	}, func() {
		waits = s.snapshots(scope, waitsSnapshot)
	})
	p.Samples = stacks.Samples(thinner.Items())
	p.Thinned, p.Waits = thinner.Thinned, mergeWaits(waits, scope.To, stacks)
	s.checkSnapshots(waits)
	s.readStacks(p, scope.BuildID, stacks)
	return p, s.err()
}

// usualDepth stands for the depth of a stack, which the rows of samples do not tell.
const usualDepth = 32

func (r *row) sample() callgraph.Item {
	s := callgraph.Item{Frames: usualDepth}
	s.Kind, s.StackID, s.State = callgraph.Kind(r.byte()), r.int(), callgraph.State(r.text())
	s.Endpoint, s.Slow = r.text(), r.bool()
	s.AwaitedID, s.Awaited.State, s.Count = r.int(), callgraph.State(r.text()), r.int()
	for fold := range s.Nanos {
		s.Nanos[fold] = r.int()
	}
	return s
}

// mergeWaits adds up the waits that store.Reader.Profile describes.
func mergeWaits(snapshots []*snapshot, until time.Time, stacks store.Numbering) (waits []callgraph.Wait) {
	newest := map[store.Origin]*snapshot{} // by process
	for _, snap := range snapshots {
		process := store.Origin{Host: snap.Host, PID: snap.PID}
		continues := !until.IsZero() && snap.measuredSince.Before(until) && !snap.from.Before(until)
		if old := newest[process]; (snap.inScope || continues) && (old == nil || snap.measuredSince.After(old.measuredSince)) {
			newest[process] = snap
		}
	}
	began, ended := map[string]time.Time{}, map[string]time.Time{} // the latest on each host
	for _, snap := range newest {
		end := until
		if snap.inScope {
			end = snap.to
		}
		began[snap.Host] = callgraph.Later(began[snap.Host], snap.measuredSince)
		ended[snap.Host] = callgraph.Later(ended[snap.Host], end)
	}
	maps.DeleteFunc(newest, func(_ store.Origin, snap *snapshot) bool {
		beside := snap.to.After(began[snap.Host]) && snap.to.After(ended[snap.Host].Add(-store.WaitsLast))
		return !beside && snap.measuredSince.Before(began[snap.Host])
	})
	position := map[callgraph.Wait]int{}
	for _, snap := range slices.SortedFunc(maps.Values(newest), func(a, b *snapshot) int { return cmp.Compare(a.version, b.version) }) {
		if !snap.inScope {
			continue
		}
		for range snap.length() {
			place := callgraph.Wait{Stack: stacks.Of(snap.int()), State: callgraph.State(snap.text())}
			if _, seen := position[place]; !seen {
				position[place], waits = len(waits), append(waits, place)
			}
			w := &waits[position[place]]
			w.Goroutines += int(snap.int())
			w.Longest = max(w.Longest, snap.duration())
		}
	}
	return waits
}
