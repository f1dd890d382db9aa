package report

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/static"
)

// MaxCallees is the most callees that a reply lists for one function.
const MaxCallees = 25

// MergeCallType returns the type of a call that is also known as another. known may be empty.
func MergeCallType(known, also string) string {
	if known != "" && known != also {
		return api.BothCalls
	}
	return also
}

// SetSampled fills in what samples of one kind say of part, within whole.
func SetSampled(c *api.Callee, part, whole *callgraph.Usage, kind callgraph.Kind) {
	pct, margin, ok := part.Of(kind).Share(whole.Of(kind))
	if !ok || part.Of(kind).Count == 0 {
		return
	}
	c.Evidence, c.MarginPct, c.Samples = api.Sampled, api.Figure(margin), new(part.Of(kind).Count)
	if kind == callgraph.CPU {
		c.CPUSharePct = api.Figure(pct)
		return
	}
	c.SetContribution(pct)
	c.CPUPct, c.WaitReason = TimeSplit(part)
}

// TimeSplit returns how much of some wall time was on CPU, and what the rest waited for.
func TimeSplit(u *callgraph.Usage) (cpuPct *float64, waitReason string) {
	pct, reason, ok := u.Split()
	return api.FigureIf(pct, ok), string(reason)
}

// SetTimed replaces a sampled share with a timed one.
func SetTimed(c *api.Callee, t *callgraph.Timing, callee *callgraph.TimedCallee) {
	pct, ok := t.Share(callee.Time)
	if t.Distorted() && !callee.Inlined {
		c.Evidence, c.Calls = api.Timed, new(callee.Calls)
	}
	if !ok {
		return
	}
	c.SetContribution(pct)
	if callee.Sampled() {
		c.Evidence, c.Inlined = api.Sampled, callee.Inlined
		c.MarginPct, c.Samples = api.Figure(100*float64(callee.Margin)/float64(t.Time.Total())), new(callee.Samples)
		return
	}
	c.Evidence, c.Inlined, c.MarginPct, c.Samples, c.Calls = api.Timed, false, nil, nil, new(callee.Calls)
	c.P95ContributionPct = api.FigureIf(t.P95Share(callee.Time))
	c.AvgDurationMs = api.Millis(time.Duration(callee.Nanos/max(callee.Calls, 1)), callee.Calls > 0)
}

// Calls is all that is known of the calls that one function makes.
type Calls struct {
	Functions []static.Function
	Own       discovery.Own
	Edges     []static.Edge // from the function
	Kind      callgraph.Kind
	Sampled   *callgraph.Breakdown
	Timing    *callgraph.Timing
}

// GatherCalls collects what was measured of the function whose names matches accepts.
func GatherCalls(functions []static.Function, matches func(string) bool, p *callgraph.Profile, timings []callgraph.Timing) *Calls {
	known := &Calls{Functions: functions, Kind: discovery.SampleKind(p), Sampled: p.Breakdown(matches), Timing: &callgraph.Timing{}}
	for i := range timings {
		if matches(timings[i].Function) {
			known.Timing.Merge(&timings[i])
		}
	}
	// Only a trace's own result can be distorted, and its samples were taken under the same probes.
	if known.Timing.Distorted() {
		known.Sampled = &callgraph.Breakdown{}
	}
	return known
}

// FewestTargets returns how many functions a call may go to, given one more edge to the same
// callee. The surest edge counts. known is 0 before the first.
func FewestTargets(known int, edge static.Edge) int {
	return min(cmp.Or(known, math.MaxInt), max(int(edge.Targets), 1))
}

// Callees merges static, sampled and timed edges into one row for each callee,
// the largest share first.
func (known *Calls) Callees() []api.Callee {
	rows := map[string]*api.Callee{}
	row := func(name, callType string) *api.Callee {
		c := rows[name]
		if c == nil {
			f := discovery.Lookup(known.Functions, name)
			c = &api.Callee{FunctionName: name, FilePath: f.File, LineNumber: f.Line, Evidence: api.Static}
			rows[name] = c
		}
		c.CallType = MergeCallType(c.CallType, callType)
		return c
	}
	for _, edge := range known.Edges {
		if edge.Kind != static.Go {
			c := row(known.Functions[edge.Callee].Name, api.StaticCall)
			c.Inlined, c.PossibleTargets = c.Inlined || edge.Kind == static.Inline, FewestTargets(c.PossibleTargets, edge)
		}
	}
	for name, seen := range known.Sampled.Callees {
		if seen.Of(known.Kind).Count > 0 {
			c := row(name, api.DynamicCall)
			c.Inlined = seen.Frame.Inlined
			if c.FilePath == "" {
				c.FilePath, c.LineNumber = seen.Frame.File, seen.Frame.StartLine
			}
			SetSampled(c, &seen.Usage, &known.Sampled.Total, known.Kind)
		}
	}
	for i, timed := range known.Timing.Callees {
		SetTimed(row(timed.Function, api.DynamicCall), known.Timing, &known.Timing.Callees[i])
	}
	for _, c := range rows {
		if c.PossibleTargets == 1 || c.CallType != api.StaticCall {
			c.PossibleTargets = 0
		}
	}
	return SortRows(rows, func(a, b api.Callee) int {
		return cmp.Or(cmp.Compare(b.Share(), a.Share()),
			cmp.Compare(known.Rank(a.FunctionName, a.PossibleTargets), known.Rank(b.FunctionName, b.PossibleTargets)))
	})
}

// SortRows lists rows in the order of compare, and those that it finds equal by their names.
func SortRows[Row any](rows map[string]*Row, compare func(a, b Row) int) []Row {
	sorted := []Row{}
	for _, name := range slices.Sorted(maps.Keys(rows)) {
		sorted = append(sorted, *rows[name])
	}
	slices.SortStableFunc(sorted, compare)
	return sorted
}

// Rank orders neighbours that have no figure: the service's own first, and then
// the surest.
func (known *Calls) Rank(function string, possibleTargets int) int {
	if f := discovery.Lookup(known.Functions, function); known.Own.Package(f.Home()) {
		return possibleTargets
	}
	return math.MaxUint16 + 1 + possibleTargets
}

// SelfPct returns the share of the function's wall time that is in no callee.
func (known *Calls) SelfPct() *float64 {
	if pct, ok := known.Timing.Share(known.Timing.Self()); ok {
		return api.Figure(pct)
	}
	pct, _, ok := known.Sampled.Self.Wall.Share(&known.Sampled.Total.Wall)
	return api.FigureIf(pct, ok)
}
