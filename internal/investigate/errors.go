package investigate

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/measure"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/search"
)

const (
	// maxSuspects bounds the functions among which those to trace are chosen.
	maxSuspects = 2000
	// maxRounds bounds the traces, each of which goes on below the last one's origin.
	maxRounds = 3
	// An origin is doubtful if fewer traced failures than this lead to it, or fewer than half.
	leastVotes = 3
)

// followErrors finds a panic's origin, or else the functions to trace for an error's.
func (t *evidence) followErrors(hits []search.Hit) {
	r := t.reply
	roots := []string{t.handler}
	if t.traffic == nil && !t.subject.Matched && len(hits) > 0 {
		// What fails at once is seldom sampled.
		t.subject, roots = discovery.Subject{Function: hits[0].Name, Matched: true}, []string{hits[0].Name}
	}
	t.finding = fmt.Sprintf("No call of %s was seen to fail.", cmp.Or(t.name(), t.view.Service))
	t.next = advice.Textf("Ask again while it fails, or look for the error's text with %v.", advice.Search)
	if e := t.traffic; e != nil {
		t.thin = e.Errors == 0
		if t.thin {
			t.finding = fmt.Sprintf("None of the %d requests to %s that were counted failed in the server.", e.Observed().Checked(), t.name())
			return
		}
		t.finding = fmt.Sprintf("%d of %d requests to %s failed.", e.Errors, e.Checked(), t.name())
		if e.Estimated() {
			t.finding = "An estimated " + t.finding
		}
		if t.followPanics() {
			return
		}
		// Middleware can fail a request too.
		for _, s := range discovery.Requests(t.profile, t.view.Own, e.Name, "").Samples {
			for _, id := range t.profile.Stacks[s.Stack] {
				if name := t.profile.Frames[id].Function; t.view.Own.Frame(t.profile.Frames[id]) && !slices.Contains(roots, name) {
					roots = append(roots, name)
				}
			}
		}
	}
	t.suspects = t.graph.Below(roots, maxSuspects)
	if t.handler != "" {
		t.next = advice.Textf("See what it calls with %v, and which calls fail with %v.", advice.Context(t.handler), advice.Trace(""))
	}

	// If nothing can be traced now, the deepest function whose errors rose must do.
	for _, name := range slices.Backward(t.suspects) {
		if change := t.history.Functions[name]; change.Failing {
			r.ErrorOrigin, r.Confidence = &api.ErrorOrigin{Place: t.placeOf(name), Error: api.Error{ErrorType: "unknown"}}, api.LowConfidence
			break
		}
	}
}

// followPanics reports whether panics explain most of the endpoint's failures.
func (t *evidence) followPanics() bool {
	e, r := t.traffic, t.reply
	if len(e.Panics) == 0 {
		return false
	}
	p := slices.MaxFunc(e.Panics, func(a, b callgraph.Panic) int { return cmp.Compare(a.Count, b.Count) })
	if 2*p.Count < e.Errors {
		return false
	}
	r.ErrorOrigin = &api.ErrorOrigin{
		Place: api.Place{FunctionName: p.Function, FilePath: p.File, LineNumber: p.Line}, Error: api.Error{ErrorType: p.Type}, Panic: true,
		FailedPct: api.Figure(min(100*float64(p.Count)/float64(e.Errors), 100)),
	}
	if from, to := t.graph.Find(t.handler), t.graph.Find(p.Function); from >= 0 && to >= 0 {
		for _, path := range t.graph.Paths([]int32{from}, []int32{to}, 1) {
			r.Path = append(r.Path, t.askStep(t.handler, api.Static))
			for _, l := range path.Links {
				r.Path = append(r.Path, t.askStep(t.graph.Functions[l.To].Name, api.Static))
			}
		}
		cutPath(r)
	}
	r.Confidence = api.HighConfidence
	t.finding += fmt.Sprintf(" %s panicked %d times with a %s, at %s:%d.", dwarf.ShortName(p.Function), p.Count, p.Type, p.File, p.Line)
	t.next = advice.Textf("See who calls it with %v.", advice.Context(p.Function))
	return true
}

func (a *investigation) placeOf(function string) api.Place {
	return api.PlaceOf(discovery.Lookup(a.graph.Functions, function))
}

func (a *investigation) askStep(function, evidence string) api.AskStep {
	f := discovery.Lookup(a.graph.Functions, function)
	return api.AskStep{Callee: api.Callee{FunctionName: f.Name, FilePath: f.File, LineNumber: f.Line, Evidence: evidence}}
}

// traceErrors times the suspects, to see which of them fail in the requests that do.
func (a *investigation) traceErrors(ctx context.Context) error {
	r, finding := a.reply, a.finding
	var chain []string
	for range maxRounds {
		origin, found, err := a.traceRound(ctx)
		if err != nil || origin == nil {
			return err
		}
		for _, f := range origin.Chain {
			if !slices.Contains(chain, f.Function) {
				chain = append(chain, f.Function)
			}
		}
		last := origin.Chain[len(origin.Chain)-1]
		r.ErrorOrigin = &api.ErrorOrigin{
			Place: a.placeOf(last.Function), Error: found.Kinds[last.Function][last.Kind].StandingFor(int64(origin.InFailed + origin.InOthers)),
			FailedPct: api.Figure(100 * float64(origin.InFailed) / float64(origin.Failed)),
			OtherPct:  api.FigureIf(100*float64(origin.InOthers)/float64(origin.Others), origin.Others > 0),
		}
		r.Path, r.Confidence = nil, api.HighConfidence
		for _, name := range chain {
			r.Path = append(r.Path, a.askStep(name, api.Timed))
		}
		cutPath(r)
		if a.subject.Endpoint == "" {
			finding = ""
		}
		others := ""
		if origin.Others > 0 {
			others = fmt.Sprintf(" and %d of %d other requests", origin.InOthers, origin.Others)
		}
		a.finding = fmt.Sprintf("%s The error arises in %s, which returned %s in %d of %d failures that were traced%s.", finding, dwarf.ShortName(last.Function),
			errorText(r.ErrorOrigin.Error), origin.InFailed, origin.Failed, others)
		a.next = advice.Textf("See its arguments with %v, or what it calls with %v.", advice.TraceArgs(last.Function), advice.Context(last.Function))

		a.suspects = a.graph.Below([]string{last.Function}, maxSuspects)
		if ctx.Err() != nil || !slices.ContainsFunc(a.suspects, func(name string) bool { return slices.Contains(found.Rest, name) }) {
			if origin.Votes < leastVotes || 2*origin.Votes < origin.Failed {
				doubt(r, "only %d of %d traced failures lead there", origin.Votes, origin.Failed)
			}
			return nil
		}
	}
	doubt(r, "not every function below %s was traced", dwarf.ShortName(r.ErrorOrigin.FunctionName))
	return nil
}

// traceRound traces as many suspects as a session takes, wherever the service runs.
func (a *investigation) traceRound(ctx context.Context) (*discovery.Origin, *report.ErrorsFound, error) {
	query := measure.ErrorQuery{Suspects: a.suspects, Endpoint: a.subject.Endpoint, Duration: a.duration}
	found, err := a.Measurer.FindErrors(ctx, a.permit, api.AttachRequest{Target: a.target, Host: a.req.Host, Service: a.req.Service}, query, &a.notes)
	if err != nil {
		return nil, nil, err
	}
	origin, ok := discovery.FindOrigin(found.Attempts)
	if !ok {
		a.reply.Warn("%d functions were traced for %v, and none returned an error that goes with the failures", found.Traced, a.duration)
		return nil, nil, nil
	}
	return &origin, found, nil
}

func errorText(e api.Error) string {
	text := cmp.Or(e.Sentinel, "a "+e.ErrorType)
	if e.TextIsExample {
		text += fmt.Sprintf(" (for example %q)", e.Text)
	} else if e.Text != "" && e.Sentinel == "" {
		text += fmt.Sprintf(" (%q)", e.Text)
	}
	return text
}
