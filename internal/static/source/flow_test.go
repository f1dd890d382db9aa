package source

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/static"
)

// callsSeen runs testdata/decoys, and returns the callees of each caller that it prints.
func callsSeen(t *testing.T, built string) map[string][]string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), built).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	seen := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		caller, callee, _ := strings.Cut(strings.TrimSpace(line), " ")
		if callee == "main.started" { // a goroutine's stack does not hold its creator
			caller = "main.viaGo"
		}
		caller = dwarf.WithoutBrackets(caller)
		seen[caller] = append(seen[caller], dwarf.WithoutBrackets(callee))
		slices.Sort(seen[caller])
	}
	if len(seen) < 20 {
		t.Fatalf("the fixture printed only %d callers:\n%s", len(seen), out)
	}
	return seen
}

// calleesOf returns, for some callers, their callees outside the runtime that report themselves.
func calleesOf(x *static.Index, callers map[string][]string) map[string][]string {
	callees := map[string][]string{}
	for _, e := range x.Edges {
		caller, callee := dwarf.WithoutBrackets(x.Functions[e.Caller].Name), dwarf.WithoutBrackets(x.Functions[e.Callee].Name)
		silent := (e.Kind == static.Direct || e.Kind == static.Inline) && (callee == "main.seen" || x.Functions[e.Callee].Package == "runtime")
		if callers[caller] != nil && !silent && !slices.Contains(callees[caller], callee) {
			callees[caller] = append(callees[caller], callee)
			slices.Sort(callees[caller])
		}
	}
	return callees
}

func TestIndirectCallsHaveExactlyTheTargetsSeenAtRunTime(t *testing.T) {
	t.Parallel()
	built := fixture.Build(t, "decoys", fixture.Stripped)
	x := analyze(t, built, Options{})
	wantWarning(t, x, "")
	seen := callsSeen(t, built)
	if diff := cmp.Diff(seen, calleesOf(x, seen)); diff != "" {
		t.Errorf("callees (-run time +graph):\n%s", diff)
	}
	for label, want := range map[string]uint16{
		"viaInterface interface dog.speak": 2, "viaField value inField": 1, "viaGo go started": 1, "viaMethodValue value bee.speak": 1,
	} {
		if _, edges := labelled(x, label+"\n"); len(edges) != 1 || edges[0].Targets != want || edges[0].Origin&static.FromSource == 0 {
			t.Errorf("%s: got %+v, want one edge from source with %d targets", label, edges, want)
		}
	}
}

// wantSuperset checks that no call that was seen is missing, and that the source
// has not ruled out the decoy, as it has no grounds to.
func wantSuperset(t *testing.T, x *static.Index, seen map[string][]string) {
	t.Helper()
	got := calleesOf(x, seen)
	for caller, callees := range seen {
		for _, callee := range callees {
			if !slices.Contains(got[caller], callee) {
				t.Errorf("no edge from %s to %s among %q", caller, callee, got[caller])
			}
		}
	}
	if !slices.Contains(got["main.viaInterface"], "main.decoy.speak") {
		t.Errorf("viaInterface was narrowed to %q", got["main.viaInterface"])
	}
}

func TestLargeProgramsAreFollowedInPartOrNotAtAll(t *testing.T) {
	t.Parallel()
	built := fixture.Build(t, "decoys", fixture.Default)
	seen := callsSeen(t, built)
	for limit, warning := range map[int]string{4000: "only in its own packages", 100: "were not followed"} {
		t.Run(warning, func(t *testing.T) {
			t.Parallel()
			x, want := analyze(t, built, Options{NoSource: true}), maps.Clone(seen)
			if err := add(t.Context(), x, open(t, built), Options{}, limit); err != nil {
				t.Fatal(err)
			}
			wantWarning(t, x, warning)
			if limit == 100 {
				maps.DeleteFunc(want, func(caller string, _ []string) bool { return !strings.Contains(caller, "Interface") })
			}
			wantSuperset(t, x, want)
			if doc := textOf(t, x, "main.seen").Doc; doc == "" {
				t.Error("docs were lost")
			}
		})
	}
}

func TestIllTypedFunctionRulesOutNothingAndLosesOnlyItself(t *testing.T) {
	t.Parallel()
	built, root := fixture.Build(t, "decoys", fixture.Default), t.TempDir()
	if err := os.CopyFS(filepath.Join(root, "decoys"), os.DirFS(fixture.Dir("decoys"))); err != nil {
		t.Fatal(err)
	}
	write(t, filepath.Join(root, "go.mod"), "module example.com/fixtures\n\ngo 1.18\n")
	edit(t, filepath.Join(root, "decoys", "main.go"), "func inMap()      { seen() }", "func inMap() { seen(); undefined.x() }")
	x := analyze(t, built, Options{SourceDir: root})
	wantWarning(t, x, "does not compile")
	wantSuperset(t, x, callsSeen(t, built))
}

func TestOnlyGuessesThatTheSourceRulesOutAreDropped(t *testing.T) {
	guess := func(callee int32, targets uint16) static.Edge {
		return static.Edge{Callee: callee, Kind: static.Interface, Origin: static.FromBinary, Targets: targets}
	}
	for followed, want := range map[bool][]string{
		true:  {"a interface found", "a interface only", "a interface unlisted"},
		false: {"a interface found", "a interface only", "a interface ruledOut", "a interface unlisted"},
	} {
		x := &static.Index{
			Functions: []static.Function{{Name: "a"}, {Name: "found"}, {Name: "only"}, {Name: "ruledOut"}, {Name: "unlisted"}},
			Edges:     []static.Edge{guess(1, 3), guess(2, 1), guess(3, 3), guess(4, 3)},
		}
		l := &listing{Targets: [][]target{{{Func: 1}}}, Calls: []sourceCall{{Kind: static.Interface, Indirect: true, Followed: followed}}}
		for _, f := range x.Functions[:4] {
			l.Funcs = append(l.Funcs, sourceFunc{Name: f.Name, File: "a.go"})
		}
		merge(x, &reply{Listing: l})
		wantLabels(t, x, "", want...)
	}
}

func TestEarlierStagesSurviveAChildThatDies(t *testing.T) {
	const sent = `{"Declarations":[{"Name":"main.a"}],"Listing":{"Packages":["main"]}} {"Tests":[{"Name":"TestA"}]} {"Listing":{"Pack`
	got, err := readReplies(strings.NewReader(sent), maxReply)
	if err == nil || got == nil || len(got.Declarations) != 1 || len(got.Tests) != 1 || len(got.Listing.Packages) != 1 {
		t.Errorf("got %+v and %v, want the first two stages and an error", got, err)
	}
}

func TestReflectionReachesWhatIsHandedToIt(t *testing.T) {
	t.Parallel()
	root := unpack(t, `
-- go.mod --
module example.com/mirror

go 1.22
-- main.go --
package main

import "reflect"

type Service struct{ n int }
type Record struct{ n int }

func (s *Service) Get() { s.n++ }
func (r *Record) Get()  { r.n++ }
func handler()          { println() }

func serve(receiver any) { reflect.ValueOf(receiver).Method(0).Call(nil) }

func main() {
	serve(&Service{})
	reflect.ValueOf(handler).Call(nil)
	println(reflect.ValueOf(&Record{}).Kind())
}
`)
	runGo(t, root, "build", "-o", "built")
	x := analyze(t, filepath.Join(root, "built"), Options{})
	wantWarning(t, x, "")
	var got []string
	labels, edges := labelled(x, reflectedCaller+" value ")
	for i, e := range edges {
		if e.Origin&static.FromSource != 0 && x.Functions[e.Callee].Package == "main" {
			got = append(got, strings.Fields(labels[i])[2])
		}
	}
	if want := []string{"(*Service).Get", "handler"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
