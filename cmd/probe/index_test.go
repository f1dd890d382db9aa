package main

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

func TestIndexNeedsNoPrivilegesAndIsDoneOnce(t *testing.T) {
	t.Parallel()
	sh, desk := newShell(t), built(t, "desk", fixture.Default)
	if os.Geteuid() == 0 {
		_, sh = ordinaryUser(t)
	}
	sh.refuses(t, 1, []string{"search", "serve"}, "nothing is stored yet", "probe index")
	contains(t, sh.run(t, "services").stderr.String(), "nothing is stored yet")

	first := ask[api.IndexReply](t, sh, "index", desk, "--no-source")
	second := ask[api.IndexReply](t, sh, "index", desk, "--no-source")
	if first.Unchanged || !second.Unchanged || first.Functions == 0 || first.Functions != second.Functions || first.BuildID != second.BuildID {
		t.Errorf("first %+v, then %+v", first, second)
	}
	contains(t, sh.run(t, "index", desk, "--no-source").stdout.String(), "Already indexed desk")
	contains(t, sh.run(t, "context", "main.serve").stdout.String(), "main.lookUp", "main.serveAll", "static edges only")
	sh.refuses(t, 1, []string{"export"}, "no samples", "probe attach")
	sh.refuses(t, 1, []string{"search", "serve", "--service", "till"}, `"till"`, "desk")
	contains(t, sh.start(t, nil, "context", "lookUq").exits(t, 1).stderr.String(), "main.lookUp")
}

func TestProgramsWithOneFileNameStayApart(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	for _, program := range []string{"desk", "shares", "desk"} {
		sh.run(t, "index", "--no-source", writeExecutable(t, sh.path("app"), readFile(t, built(t, program, fixture.Default))))
	}
	var names []string
	for _, s := range ask[api.ServicesReply](t, sh, "services").Services {
		if names = append(names, s.ServiceName); s.Builds != 1 {
			t.Errorf("%s has %d builds", s.ServiceName, s.Builds)
		}
	}
	if want := []string{"app", "app@example.com/fixtures/shares"}; !slices.Equal(names, want) {
		t.Fatalf("the services are %q, want %q", names, want)
	}
	contains(t, sh.run(t, "context", "main.lookUp").stderr.String(), "using app,")
	sh.run(t, "context", "main.contend", "--service", names[1])
	sh.start(t, nil, "context", "main.contend").exits(t, 1)
}

func TestBuildsDoNotBlend(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	_, oldPID := startDesk(t, fixture.Default, "doze")
	_, newPID := startDesk(t, fixture.Stripped, "doze")
	old := ask[api.AttachReply](t, sh, "attach", oldPID, "--duration", "1s", "--no-source", "--func", "main.serve")
	before := ask[api.ContextReply](t, sh, "context", "main.serve")
	newer := ask[api.AttachReply](t, sh, "attach", newPID, "--duration", "1s", "--no-source", "--no-uprobes")

	r := ask[api.ContextReply](t, sh, "context", "main.serve")
	if r.BuildID != newer.BuildID || r.BuildID == old.BuildID || r.Samples == 0 || r.From.Before(old.To) || r.Performance.P50LatencyMs != nil || r.Function.HasDWARF {
		t.Errorf("the newest build has %+v", r)
	}
	if r.Function.FunctionID != before.Function.FunctionID {
		t.Error("the function's id changed with the build")
	}
	r = ask[api.ContextReply](t, sh, "context", "main.serve", "--build", old.BuildID[:12])
	if r.BuildID != old.BuildID || r.Samples != before.Samples || r.Performance.P50LatencyMs == nil {
		t.Errorf("the old build had %+v, and now has %+v", before, r)
	}
	sh.refuses(t, 1, []string{"search", "serve", "--build", "no-such"}, old.BuildID, newer.BuildID)
}

func TestDoctorTellsRootFromAUser(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	root, user := ordinaryUser(t)
	needRoot := []string{"privileges", "CPU sampling", "wall sampling", "uprobes"}
	for sh, want := range map[*shell]bool{&root: true, &user: false} {
		checks := ask[api.DoctorReply](t, *sh, "doctor").Checks
		for _, name := range needRoot {
			i := slices.IndexFunc(checks, func(c api.Check) bool { return c.Name == name })
			if i < 0 || checks[i].OK != want || !want && !strings.Contains(checks[i].Detail, "sudo") {
				t.Errorf("want %s to be %v in %+v", name, want, checks)
			}
		}
	}
	contains(t, user.run(t, "doctor").stdout.String(), "no  privileges", "not made yet")
	if made, _ := filepath.Glob(user.path("*")); len(made) > 0 {
		t.Errorf("doctor made %q", made)
	}
}

func TestVersionAndHelp(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	contains(t, sh.run(t, "version").stdout.String(), "probe ", runtime.Version())
	hasFields(t, sh.run(t, "version", "--json"), "", "version go_version arch")
	contains(t, sh.run(t, "--help").stdout.String(), "sudo probe attach", "trace", "export")
}
