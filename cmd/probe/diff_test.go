package main

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

func TestDiffRanksTheSlowedFunctionFirst(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	s := newShell(t)
	measure := func(mode fixture.Mode, clients string) api.AttachReply {
		target := startFavoured(t, built(t, "releases", mode), clients)
		defer target.Kill()
		// The clients move in step, so the margin goes by the number of passes.
		return ask[api.AttachReply](t, s, "attach", strconv.Itoa(target.PID), "--duration", "8s", "--hz", "400", "--no-source")
	}
	first := measure(fixture.Default, "16")
	s.refuses(t, 1, []string{"diff"}, "@prev needs 2 measurements", "probe attach")
	// The load halves too, so that every function's total time falls.
	next := measure(fixture.Mode{Name: "next", Flags: []string{"-tags=next"}}, "8")

	window := func(r api.AttachReply) string {
		return r.From.Format(time.RFC3339Nano) + ".." + r.To.Format(time.RFC3339Nano)
	}
	for _, sides := range [][]string{{}, {"@1", "@0"}, {"build:" + first.BuildID[:8], "build:" + next.BuildID}, {window(first), window(next)}} {
		r := ask[api.DiffReply](t, s, append([]string{"diff"}, sides...)...)
		if len(r.Regressions) == 0 || r.Old.BuildID != first.BuildID || r.BuildID != next.BuildID {
			t.Fatalf("%v gave %+v", sides, r)
		}
		top := r.Regressions[0]
		if top.FunctionName != "main.lookUpTax" || top.Per != "GET /order" || top.Call != "time.Sleep" || top.Inherited {
			t.Errorf("%v ranked %+v first", sides, top)
		}
		between(t, "the 10 ms that were added", &top.AddedMs, 5, 15)
		if !slices.ContainsFunc(r.Regressions, func(s api.Shift) bool { return s.FunctionName == "main.price" && s.Inherited }) {
			t.Errorf("its caller does not inherit the time: %+v", r.Regressions)
		}
		if len(r.Added) != 1 || r.Added[0].FunctionName != "main.roundToEven" || len(r.Removed) != 1 || r.Removed[0].FunctionName != "main.roundDown" ||
			!slices.Equal(r.AddedEdges, []api.Call{{Caller: "main.lookUpTax", Callee: "main.roundToEven"}}) || len(r.RemovedEdges) != 1 {
			t.Errorf("added %v and %v, removed %v and %v", r.Added, r.AddedEdges, r.Removed, r.RemovedEdges)
		}
	}
	if r := ask[api.DiffReply](t, s, "diff", "@latest", "@prev"); len(r.Improvements) == 0 || r.Improvements[0].FunctionName != "main.lookUpTax" {
		t.Errorf("backwards, the improvements are %+v", r.Improvements)
	}
	text := s.run(t, "diff", "-o", "diff.svg").stdout.String()
	fitsOneScreen(t, text)
	contains(t, text, "main.lookUpTax adds", "Wrote diff.svg")
	contains(t, string(readFile(t, s.path("diff.svg"))), "main.lookUpTax")

	s.refuses(t, 2, []string{"diff", "@prev"}, "both sides")
	s.refuses(t, 2, []string{"diff", "yesterday", "@latest"}, "build:ID")
	s.refuses(t, 2, []string{"diff", "1h..2h", "@latest"}, "earlier time first")
	s.refuses(t, 1, []string{"diff", "9d..8d", "@latest"}, "nothing of releases was measured")
	s.refuses(t, 1, []string{"diff", "build:zz", "@latest"}, "its builds")
}
