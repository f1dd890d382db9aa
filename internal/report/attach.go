package report

import (
	"fmt"
	"math"
	"slices"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/endpoint"
	"github.com/probe/probe/internal/present"
	"github.com/probe/probe/internal/uprobe"
)

// The most rows of each kind in a report.
const MaxStuck, maxReportedEndpoints = 5, 4

const (
	// EnoughSamples is the least from which a path is more than a guess.
	EnoughSamples = 30
	// FewSamples is the warning for less. It takes their number and the path's name.
	FewSamples = "only %d samples fell in %s; measure for longer, or under more load"
)

// Attach says where a run's time went. output is the request's format and type, checked.
func (run *Run) Attach(req api.AttachRequest, output api.ExportRequest) *api.AttachReply {
	r := &api.AttachReply{Notes: run.Notes}
	run.fillAttach(r, req)
	if req.Format == "" {
		return r
	}
	exported := api.ExportReply{ServiceName: r.ServiceName}
	if err := WriteProfile(output, &exported, run.Build, run.Own, run.Samples.Profile()); err != nil {
		r.FailToExport(err)
	} else {
		r.Output = exported.Output
	}
	return r
}

func (run *Run) fillAttach(r *api.AttachReply, req api.AttachRequest) {
	p := run.Samples.Profile()
	shown, spawns := discovery.Through(p, run.Own)
	if req.Type == callgraph.CPU.String() {
		shown = shown.Filter(func(s *callgraph.Sample) bool { return s.Kind == callgraph.CPU })
	}
	s, functions := run.requests()
	r.Endpoints, r.EndpointsOmitted = api.Cut(s.DescribeAll(functions), maxReportedEndpoints)
	taken := 0 // lines of the screen, which the paths must leave to the endpoints
	if len(r.Endpoints) > 0 {
		taken = len(r.Endpoints) + min(r.EndpointsOmitted, 1) + 2 // with a heading and a gap
	}
	summary := discovery.SummariseBeside(shown, run.Own, taken)
	if run.Focus != nil {
		summary.Focus(shown, run.Own, run.Focus.Matches)
		if len(summary.Paths) == 0 {
			r.Warn("no sample fell in %s", run.Focus.Name)
		}
	}
	r.ServiceName, r.PID, r.GoVersion, r.Period = run.Measurement.Service, run.Measurement.PID, run.Build.GoVersion, run.Period()
	r.Native, r.Hosts = run.Native, run.Hosts

	total := TotalOf(p)
	r.CPUSamples, r.WallSamples, r.LostSamples = total.CPU.Count, total.Wall.Count, run.Measurement.Lost
	r.CPUCores = api.FigureIf(total.CPU.Duration().Seconds()/p.To.Sub(p.From).Seconds(), p.Measured > 0)
	r.IdleGoroutines = api.FigureIf(summary.Idle, summary.Kind == callgraph.Wall)

	r.Stuck, r.StuckOmitted = api.Cut(DescribeStuck(summary.Stuck), MaxStuck)
	r.Paths, r.Bottleneck = run.paths(summary, spawns)
	r.PathsOmitted = summary.OmittedPaths
	if len(summary.Paths) > 0 && len(r.Stuck) == 0 {
		first := summary.Paths[0]
		if n := first.Of(summary.Kind).Count; n < EnoughSamples {
			r.Warn(FewSamples, n, dwarf.ShortName(first.Frame.Function))
		}
	}
	if !run.Unasked {
		r.Results = run.traceResults(&r.Notes)
	}
	recommendation := adviseAttach(r, run.Exited)
	if stop := StopOf(p); stop.Whole() {
		recommendation = advice.Textf("%s %s", stop.Finding(), AfterStop)
	} else if stop >= notedStop {
		r.Warn("the %v", stop)
	}
	r.Recommendation = r.Recommend(recommendation)
}

// DescribeStuck lists the goroutines that hang.
func DescribeStuck(stuck []discovery.Stuck) []api.Stuck {
	out := []api.Stuck{}
	for _, s := range stuck {
		out = append(out, api.Stuck{
			FunctionName: s.At.Function, FilePath: s.At.File, LineNumber: s.At.Line, Under: s.Entry.Function,
			WaitReason: string(s.State), Goroutines: s.Goroutines, WaitedMs: api.InMillis(s.Longest),
		})
	}
	return out
}

// paths describes a summary's paths, and the bottleneck of the first.
func (run *Run) paths(summary *discovery.Summary, spawns discovery.Spawns) ([]api.PathStep, *api.Bottleneck) {
	paths := []api.PathStep{}
	// A report that was narrowed to a function is about that, wherever it is.
	works := summary.PutRuntimeLast() || run.Focus != nil
	for _, path := range summary.Paths {
		step := run.pathStep(path, path, summary.Kind, spawns)
		// The first function has no caller to be a share of.
		step.ContributionPct, step.EstimatedContribution, step.CPUSharePct, step.MarginPct = nil, nil, nil, nil
		step.Goroutines = api.Figure(path.Of(summary.Kind).Duration().Seconds() / run.Samples.Profile().Measured.Seconds())
		paths = append(paths, step)
	}
	if len(paths) == 0 || !works {
		return paths, nil
	}
	first := summary.Paths[0]
	step := first.Bottleneck(summary.Kind)
	if step.Frame.Function == callgraph.CutFrame && len(step.Steps) > 0 {
		step = step.Steps[0]
	}
	return paths, NewBottleneck(step.Node, first.Node, summary.Kind)
}

// NewBottleneck describes a node of a call tree, as a part of root.
func NewBottleneck(n, root *callgraph.Node, kind callgraph.Kind) *api.Bottleneck {
	pct, _, _ := n.Of(kind).Share(root.Of(kind))
	b := &api.Bottleneck{FunctionName: n.Frame.Function, FilePath: n.Frame.File, LineNumber: n.Frame.StartLine, PathPct: api.Rounded(pct)}
	b.CPUPct, b.WaitReason = TimeSplit(&n.Usage)
	return b
}

func (run *Run) pathStep(step, above *discovery.Step, kind callgraph.Kind, spawns discovery.Spawns) api.PathStep {
	f := step.Frame
	out := api.PathStep{Callee: api.Callee{FunctionName: f.Function, FilePath: f.File, LineNumber: f.StartLine, Inlined: f.Inlined}, Via: step.Via}
	chain := slices.Concat([]string{above.Frame.Function}, step.Via, []string{f.Function})
	for i := range chain[1:] {
		out.Spawned = out.Spawned || spawns[[2]string(chain[i:])]
	}
	SetSampled(&out.Callee, &step.Usage, &above.Usage, kind)
	if i := slices.IndexFunc(run.Results, func(r uprobe.Result) bool { return r.Function == f.Function }); i >= 0 && len(run.Results[i].Latency) > 0 {
		out.Performance = new(PerformanceOf(&run.Results[i].Timing))
	}
	for _, below := range step.Steps {
		out.Steps = append(out.Steps, run.pathStep(below, step, kind, spawns))
	}
	return out
}

func adviseAttach(r *api.AttachReply, exited bool) advice.Text {
	switch {
	case len(r.Stuck) > 0:
		s := r.Stuck[0]
		return advice.Textf("%s has been waiting (%s) for %.1f s or more. See who else gets there with %v.",
			dwarf.ShortName(s.FunctionName), s.WaitReason, WaitedSeconds(s), advice.Context(s.FunctionName))
	case r.Bottleneck != nil:
		return adviseBottleneck(r.Bottleneck, r.Paths[0].FunctionName)
	case exited:
		return advice.Textf("The program ended before a sample caught it at work. Time a quick function with %v%v.",
			advice.Func, advice.Optional(", or raise %v", advice.Hz))
	case len(r.Paths) > 0:
		return advice.Textf("Only the runtime was seen at work, and none of the program's code. Send it some load, or measure for longer with %v.", advice.Duration)
	}
	return advice.Textf("The service did no work while it was measured. Send it some load, or measure for longer with %v.", advice.Duration)
}

// WaitedSeconds rounds a wait down to tenths, so that "or more" stays true.
func WaitedSeconds(s api.Stuck) float64 { return math.Floor(s.WaitedMs/100) / 10 }

// adviseBottleneck says what to do about the bottleneck of a path that begins at first.
func adviseBottleneck(b *api.Bottleneck, first string) advice.Text {
	finding := fmt.Sprintf("%s takes %.0f%% of %s", dwarf.ShortName(b.FunctionName), b.PathPct, dwarf.ShortName(first))
	if first == b.FunctionName || first == callgraph.CutFrame {
		finding = "Most time is in " + dwarf.ShortName(b.FunctionName)
	}
	next := advice.Textf("%v", advice.FlameGraph)
	if b.FilePath != "" {
		next = advice.Textf("%v%v", advice.Context(b.FunctionName), advice.Optional(" or %v", advice.FlameGraph))
	}
	return advice.Textf("%s%s. Go on with %v.", finding, present.InBrackets(present.Spent(b.CPUPct, b.WaitReason)), next)
}

// RequestPath reports on the run's requests to one route.
func (run *Run) RequestPath(path string) (*api.RequestPathReply, error) {
	service := run.Measurement.Service
	s, functions := run.requests()
	var names []string
	for _, e := range s.DescribeAll(functions) {
		names = append(names, e.Endpoint)
	}
	matches := endpoint.Match(names, path)
	switch {
	case !run.Counted:
		return nil, advice.Errorf("%s has no net/http or gRPC server that could be probed; see where its time goes with %v", service, advice.Attach)
	case len(names) == 0:
		return nil, fmt.Errorf("%s got no request while it was measured; send it some load, or measure for longer", service)
	case len(matches) == 0:
		return nil, fmt.Errorf("no request to %.200q came while %s was measured; these did: %s", path, service, present.ListFirst(names))
	}
	found := s.Endpoint(matches[0])
	reply := &api.RequestPathReply{ServiceName: service, Period: run.Period(), Endpoint: s.Describe(found, functions), Notes: run.Notes}
	if len(matches) > 1 {
		reply.Warn("%q also matches %s", path, present.ListFirst(matches[1:]))
	}
	requests := discovery.Requests(run.Samples.Profile(), run.Own, found.Name, s.SoleHandler(found.Name, found.Handler))
	requests, spawns := discovery.Through(requests, run.Own)
	reply.Paths, reply.Bottleneck = run.paths(discovery.Summarise(requests, run.Own), spawns)
	recommendation := advice.Textf("Its requests were too few or too quick for a sample to catch. Time its handler with %v.", advice.TraceCallees(""))
	if reply.Bottleneck != nil {
		recommendation = adviseBottleneck(reply.Bottleneck, reply.Paths[0].FunctionName)
	}
	reply.Recommendation = reply.Recommend(recommendation)
	return reply, nil
}

// Stop is the part of a profile, in percent, for which the process was stopped. That
// holds up all its code alike, so no function is to blame.
type Stop float64

// A stop is worth a warning from notedStop, and is the whole finding from wholeStop.
const notedStop, wholeStop Stop = 5, 90

// AfterStop is the advice for a process that is stopped.
const AfterStop = "Let it go on, as `kill -CONT` does after a signal, and measure again."

// StopOf finds for how much of a profile the process was stopped.
func StopOf(p *callgraph.Profile) Stop {
	var all, stopped callgraph.Amount
	for i := range p.Samples {
		if s := &p.Samples[i]; s.Kind == callgraph.Wall {
			all.Add(s)
			if s.State == callgraph.Stopped {
				stopped.Add(s)
			}
		}
	}
	pct, _, _ := stopped.Share(&all)
	return Stop(pct)
}

// Whole reports whether the stop is all that there is to say of the profile.
func (s Stop) Whole() bool { return s >= wholeStop }

// Finding says the stop as a sentence.
func (s Stop) Finding() string { return "The " + s.String() + "." }

func (s Stop) String() string {
	return fmt.Sprintf("process was stopped for %.0f%% of the time, by a signal, a debugger or a frozen cgroup", float64(s))
}
