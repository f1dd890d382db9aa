package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/fixture"
)

func stepNames(p api.Path) (names []string) {
	for _, s := range p.Steps {
		names = append(names, dwarf.ShortName(s.FunctionName))
	}
	return names
}

func firstResult(t *testing.T, sh shell, args ...string) api.SearchResult {
	t.Helper()
	results := ask[api.SearchReply](t, sh, append([]string{"search"}, args...)...).Results
	if len(results) == 0 {
		t.Fatalf("nothing matches %q", args)
	}
	return results[0]
}

func TestStrippedBinaryAloneGivesPathsRoutesAndMessages(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.run(t, "index", built(t, "shop", fixture.Stripped), "--no-source")

	want := []string{"main.handleCheckout", "main.processPayment", "payment.(*HTTPGateway).Charge"}
	j := sh.run(t, "path", "handleCheckout", "Charge", "--json")
	hasFields(t, j, "paths.0.steps.0.", "function_name")
	if path := decode[api.PathReply](t, j); !slices.Equal(stepNames(path.Paths[0]), want) || path.Paths[0].Steps[2].Kind != "interface" || path.Neighbours != nil {
		t.Errorf("got %s", j)
	}
	// Many types have a Do, and only one is near.
	if steps := stepNames(ask[api.PathReply](t, sh, "path", "Charge", "Do").Paths[0]); !slices.Equal(steps, []string{want[2], "http.(*Client).Do"}) {
		t.Errorf("from Charge to Do: %q", steps)
	}
	j = sh.run(t, "path", "salesTax", "handleCheckout")
	contains(t, j.stdout.String(), "No path", "main.cart.total", "main.processPayment")
	contains(t, j.stderr.String(), "the other way")

	impact := ask[api.ImpactReply](t, sh, "impact", "Charge")
	if !slices.Equal(impact.Routes, []api.Route{{Endpoint: "POST /api/checkout", FunctionName: want[0]}}) || len(impact.Callers) != 2 {
		t.Errorf("got %+v", impact)
	}
	contains(t, strings.Join(impact.Warnings, "\n"), "only from source")
	contains(t, sh.run(t, "context", "handleCheckout").stdout.String(), "handles: POST /api/checkout")

	best := firstResult(t, sh, "2026/01/02 15:04:05 order 240: card declined", "--explain")
	if !strings.Contains("main.processPayment example.com/shop/payment.verdict", best.FunctionName) || len(best.Explanation) == 0 {
		t.Errorf("a pasted line finds %+v", best)
	}
	for _, query := range []string{"the of and", `.*(['";-- DROP TABLE functions`, "支付 оплата"} {
		sh.run(t, "search", query)
	}
	sh.refuses(t, 2, []string{"search", " "}, "no words")
	sh.refuses(t, 2, []string{"impact"}, "--files")
}

func TestPathPutsWhatWasMeasuredFirst(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	_, pid := startDesk(t, fixture.Default, "serve")
	sh.run(t, "attach", pid, "--duration=1s", "--no-source")
	path := ask[api.PathReply](t, sh, "path", "main.serveAll", "main.lookUp").Paths[0]
	if last := path.Steps[len(path.Steps)-1]; !path.Observed || last.Evidence != api.Sampled || last.ContributionPct == nil {
		t.Errorf("got %+v", path)
	}
	if parts := fmt.Sprint(firstResult(t, sh, "look up", "--explain").Explanation); !strings.Contains(parts, "time") {
		t.Errorf("measured time is not among the parts of its score: %s", parts)
	}
}

// project is a small module that a test edits and rebuilds.
type project struct{ dir, exe string }

func newProject(t *testing.T, sh shell) project {
	p := project{sh.path("till"), sh.path("till-bin")}
	check(t, os.Mkdir(p.dir, 0o755))
	p.write(t, "go.mod", "module example.com/till\n\ngo 1.21\n")
	p.write(t, "main.go", "package main\n\nfunc main() { println(total(1), greet()) }\n\n//go:noinline\nfunc greet() string { return \"hello\" }\n")
	p.write(t, "sum.go", "package main\n\n//go:noinline\nfunc total(n int) int { return surcharge(n) }\n\n//go:noinline\nfunc surcharge(n int) int { return n + 1 }\n")
	p.write(t, "till_test.go", `package main

import "testing"

func TestTotal(t *testing.T) { t.Run("one", func(*testing.T) { helper() }) }
func TestGreet(t *testing.T) { greet() }
func helper()                { total(1) }
`)
	p.build(t)
	return p
}

func (p project) write(t *testing.T, name, content string) {
	check(t, os.WriteFile(filepath.Join(p.dir, name), []byte(content), 0o644))
}

func (p project) edit(t *testing.T, name, old, replacement string) {
	p.write(t, name, strings.ReplaceAll(string(readFile(t, filepath.Join(p.dir, name))), old, replacement))
}

func (p project) build(t *testing.T) {
	check(t, os.Rename(fixture.BuildDir(t, p.dir, fixture.Default), p.exe))
}

func TestImpactsCommandRunsTheTestsThatReachTheChange(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	p := newProject(t, sh)
	sh.run(t, "index", p.exe)

	byFunction := ask[api.ImpactReply](t, sh, "impact", "surcharge")
	byFile := ask[api.ImpactReply](t, sh, "impact", "--files", "README.md", "sum.go")
	if byFunction.TestPattern != "^(TestTotal)$" || byFile.TestCommand != byFunction.TestCommand {
		t.Errorf("by function %+v\nby file %+v", byFunction, byFile)
	}
	contains(t, strings.Join(byFile.Warnings, "\n"), "README.md")
	cmd := exec.Command("sh", "-c", byFunction.TestCommand+" -v -vet=off")
	cmd.Dir = p.dir
	if output, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(output), "PASS: TestTotal") || strings.Contains(string(output), "TestGreet") {
		t.Errorf("%s: %v\n%s", byFunction.TestCommand, err, output)
	}
	if edited := ask[api.ImpactReply](t, sh, "impact", "--files=till_test.go"); len(edited.Tests) != 2 {
		t.Errorf("an edited test file reaches %+v", edited.Tests)
	}
}

func TestWatchFollowsEditsAndRebuilds(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	p := newProject(t, sh)
	watch := sh.start(t, nil, "index", p.exe, "--watch")
	awaitIndexes := func(times int) {
		t.Helper()
		fixture.Eventually(t, "it has indexed again", func() bool { return strings.Count(watch.stdout.String(), "Indexed") >= times })
	}
	awaitIndexes(1)

	p.edit(t, "main.go", "}\n\n//go:noinline\nfunc greet", "}\n// greet is a salutation.\n//go:noinline\nfunc greet")
	awaitIndexes(2)
	if got := firstResult(t, sh, "salutation").FunctionName; got != "main.greet" {
		t.Errorf("the new comment finds %s", got)
	}

	p.edit(t, "sum.go", "surcharge", "gratuity")
	p.build(t)
	fixture.Eventually(t, "the new build is stored", func() bool {
		return sh.number(t, "SELECT count(*) FROM functions WHERE function_name = 'main.gratuity'") == 1
	})
	for _, args := range [][]string{{"search", "surcharge"}, {"context", "total"}, {"sql", "FROM call_graph WHERE caller_name = 'main.total'"}} {
		if out := sh.run(t, args...).stdout.String(); strings.Contains(out, "main.surcharge") {
			t.Errorf("%q shows a deleted function:\n%s", args, out)
		}
	}
	watch.interrupt(t)
}

func TestVectorsAreMadeOnceFusedAndOptional(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	p := newProject(t, sh)
	server := fixture.StartEmbeddings(t, 384, map[string]string{"zuschlag": "surcharge"})
	check(t, os.Mkdir(sh.path("probe"), 0o755))
	settings := fmt.Sprintf("colony:\n  discovery:\n    search:\n      vector: {endpoint: %s}\n      embeddings: {batch_size: 500}\n", server.URL)
	check(t, os.WriteFile(sh.path("probe/config.yaml"), []byte(settings), 0o644))

	first := ask[api.IndexReply](t, sh, "index", p.exe, "--no-source")
	if sent := server.Texts.Load(); sent < 500 || sent != int64(first.Embedded) || server.Requests.Load() != (sent+499)/500 {
		t.Errorf("%d texts in %d requests, for %+v", sent, server.Requests.Load(), first)
	}
	if best := firstResult(t, sh, "zuschlag"); best.FunctionName != "main.surcharge" || !strings.Contains(best.Reason, "similar in meaning") {
		t.Errorf("a word that only the server knows finds %+v", best)
	}
	if best := firstResult(t, sh, "surcharge"); best.Score != 1 {
		t.Errorf("the first of both rankings is %+v", best)
	}

	p.edit(t, "sum.go", "surcharge", "gratuity")
	p.build(t)
	if second := ask[api.IndexReply](t, sh, "index", p.exe, "--no-source"); second.Embedded != 1 {
		t.Errorf("after one rename, %d texts were embedded", second.Embedded)
	}

	server.Close()
	j := sh.run(t, "search", "gratuity")
	contains(t, j.stdout.String(), "main.gratuity")
	contains(t, j.stderr.String(), "keywords alone", server.URL)
}
