package fleet

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/indexer"
	"github.com/probe/probe/internal/present"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/uprobe"
)

// readIndex returns the index of the run's build, which is empty if the colony lacks it.
// The right to probe is enough for this, as it is on one host.
func (r *Run) readIndex() *static.Index {
	x, index := r.fleet.Indexer, &static.Index{}
	_ = x.ReadWhenIndexed(r.fleet.Lifetime, func(tx store.Reader) error {
		build, found, err := tx.Build(r.members[0].BuildID)
		if err != nil || !found {
			return err
		}
		if err := errors.Join(x.CheckIndexed(r.service, build), x.Cache.CompleteOwn(tx, &build)); err != nil {
			return err
		}
		graph, err := tx.Graph(build.ID)
		if err == nil {
			index, graph.Build.OwnCode = graph, build.OwnCode
		}
		return err
	})
	return index
}

// resolve finds a function in the index of the run's build. After an error the function has its name alone.
func (r *Run) resolve(name string) (report.TimedFunction, error) {
	index := r.graph()
	match, err := discovery.Resolve(index.Functions, indexer.Own(r.fleet.Indexer.Config, index.Build).Package, name)
	if err != nil {
		return report.TimedFunction{Name: name, Matches: func(other string) bool { return other == name }, Functions: index.Functions}, err
	}
	return report.NewTimedFunction(index, match), nil
}

// merge adds up the members' latest outcomes.
func (r *Run) merge() *report.Run {
	index := r.graph()
	r.mu.Lock()
	defer r.mu.Unlock()
	merged := &report.Run{SessionID: r.id, Exited: true, Notes: r.notes.Clone(), Instances: map[string][]api.InstanceResult{}, OutlierHosts: map[int64]string{}}
	var said api.Notes               // the parts of all the members' warnings
	hostsOf := map[string][]string{} // by warning
	var functions []string
	results := map[string][]memberResult{}
	var waits []callgraph.Wait
	for _, m := range r.members {
		var notes api.Notes
		if m.err != nil {
			notes.Warn("%v", m.err)
		}
		if out := m.outcome; out != nil && out.Measurement.Key != "" {
			waits = append(waits, addOutcome(merged, m.Host, out)...)
			notes.AddWarnings(out.Notes)
			for _, result := range out.Results {
				if results[result.Function] == nil {
					functions = append(functions, result.Function)
				}
				results[result.Function] = append(results[result.Function], m.result(result, &notes))
			}
		}
		said.AddWarnings(notes)
		for _, warning := range notes.Warnings {
			hostsOf[warning] = append(hostsOf[warning], m.Host)
		}
	}
	merged.Samples.Profile().Waits = waits
	// An older agent does not say which code is the build's own.
	merged.Build.OwnCode = cmp.Or(merged.Build.OwnCode, index.Build.OwnCode)
	merged.Measurement.Service, merged.Measurement.PID, merged.Own = r.service, r.pid(), indexer.Own(r.fleet.Indexer.Config, merged.Build)
	slices.SortStableFunc(merged.Traffic, func(a, b store.TrafficPeriod) int { return a.From.Compare(b.From) })
	for _, name := range functions {
		timed, _ := r.resolve(name) // a library's function is in no index
		merged.Timed, merged.Results = append(merged.Timed, timed), append(merged.Results, mergeResults(merged, results[name]))
	}
	for _, warning := range slices.Sorted(maps.Keys(hostsOf)) {
		merged.Notes.Warn("on %s: %v", present.ListSorted(hostsOf[warning]), said.TextOf(warning))
	}
	return merged
}

type memberResult struct {
	member *member
	uprobe.Result
}

// result returns one of the member's results, and moves its warnings to notes.
func (m *member) result(r uprobe.Result, notes *api.Notes) memberResult {
	if m.ended && r.Stop.Cause == 0 {
		r.Stop = uprobe.Stop{Cause: uprobe.Requested, Reason: "its agent went silent"}
	}
	notes.AddWarnings(api.Notes{Warnings: r.Warnings, Advice: r.Advice})
	if r.Stop.Cause == uprobe.OverBudget || r.Stop.Cause == uprobe.TargetEnded {
		notes.Warn("timing %s stopped early: %v", r.Function, notes.TextOf(r.Stop.Reason))
	}
	return memberResult{m, r}
}

// addOutcome adds all of an outcome but its results. It returns the outcome's waits, as
// they are numbered in the merged profile.
func addOutcome(merged *report.Run, host string, out *report.Outcome) []callgraph.Wait {
	if !slices.Contains(merged.Hosts, host) {
		merged.Hosts = append(merged.Hosts, host)
	}
	r := out.Measurement
	if merged.Measurement.Key == "" {
		merged.Measurement, merged.Build, merged.Native, merged.Unasked = r, out.Build, out.Native, out.Unasked
	} else {
		if r.From.Before(merged.Measurement.From) {
			merged.Measurement.From = r.From
		}
		merged.Measurement.To, merged.Measurement.Lost = callgraph.Later(merged.Measurement.To, r.To), merged.Measurement.Lost+r.Lost
	}
	merged.Exited = merged.Exited && out.Departed
	if out.Traffic != nil {
		merged.Counted, merged.Traffic = true, append(merged.Traffic, store.TrafficPeriod{Origin: store.Origin{Host: host, PID: r.PID}, Traffic: *out.Traffic})
	}
	if out.Profile == nil {
		return nil
	}
	merged.Sampled = true
	merged.Samples.Append(out.Profile)
	// Append takes each profile to be later than the last.
	if p := merged.Samples.Profile(); !out.Profile.From.IsZero() && out.Profile.From.Before(p.From) {
		p.From = out.Profile.From
	}
	return merged.Samples.Profile().Waits
}

// mergeResults adds up one function's histograms, and notes each process's part.
func mergeResults(merged *report.Run, parts []memberResult) uprobe.Result {
	sum := uprobe.Result{Timing: callgraph.Timing{Function: parts[0].Function}}
	var longest time.Duration
	var rate float64 // calls a nanosecond
	var instances []api.InstanceResult
	for _, r := range parts {
		sum.Merge(&r.Timing)
		sum.Matching, sum.Untimed, sum.Cost = sum.Matching+r.Matching, sum.Untimed+r.Untimed, sum.Cost+r.Cost
		longest = max(longest, r.Measured)
		if r.Measured > 0 {
			rate += float64(r.Calls) / float64(r.Measured)
		}
		for _, kind := range r.ErrorKinds {
			sum.ErrorKinds = addErrors(sum.ErrorKinds, kind)
		}
		for _, slow := range r.Outliers {
			sum.Outliers, merged.OutlierHosts[slow.Start.UnixNano()] = append(sum.Outliers, slow), r.member.Host
		}
		latency := report.PerformanceOf(&r.Timing).Latency
		instances = append(instances, api.InstanceResult{Host: r.member.Host, PID: r.member.PID, TotalCalls: r.Calls, Latency: latency})
	}
	// The processes ran side by side, so their rates add up and their times do not.
	sum.Measured = longest
	if rate > 0 {
		sum.Measured = time.Duration(float64(sum.Calls) / rate)
	}
	// The sum is active while any part is, and has run its time if any part has.
	decisive := slices.MinFunc(parts, func(a, b memberResult) int { return cmp.Compare(stopRank(a.Stop), stopRank(b.Stop)) })
	sum.Stop, sum.Advice = decisive.Stop, decisive.Advice
	slices.SortStableFunc(sum.ErrorKinds, func(a, b uprobe.ErrorCount) int { return cmp.Compare(b.Count, a.Count) })
	slices.SortStableFunc(sum.Outliers, func(a, b uprobe.Outlier) int { return cmp.Compare(b.Duration, a.Duration) })
	sum.Outliers, _ = api.Cut(sum.Outliers, uprobe.MaxOutliers)
	slices.SortStableFunc(instances, func(a, b api.InstanceResult) int {
		return cmp.Compare(*cmp.Or(b.P95LatencyMs, new(0.0)), *cmp.Or(a.P95LatencyMs, new(0.0)))
	})
	merged.Instances[sum.Function] = instances
	return sum
}

// stopRank orders the causes of a stop by how well they stand for a whole run. 0 is no stop.
func stopRank(s uprobe.Stop) int {
	return slices.Index([]uprobe.Cause{0, uprobe.Expired, uprobe.Requested, s.Cause}, s.Cause)
}

func addErrors(kinds []uprobe.ErrorCount, more uprobe.ErrorCount) []uprobe.ErrorCount {
	i := slices.IndexFunc(kinds, func(k uprobe.ErrorCount) bool {
		return k.Error == more.Error || !k.IsSentinel && !more.IsSentinel && k.Type == more.Type
	})
	if i < 0 {
		return append(kinds, more)
	}
	kinds[i].Count += more.Count
	return kinds
}
