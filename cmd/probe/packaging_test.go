package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/engine"
	"github.com/probe/probe/internal/fixture"
)

func TestPackagedConfigurationLoadsWithAndWithoutItsComments(t *testing.T) {
	t.Parallel()
	path := filepath.Join(fixture.Root(), "packaging", "config.yaml")
	c, err := config.Load(path)
	check(t, err)
	if diff := cmp.Diff(config.Default(), c); diff != "" {
		t.Error(diff)
	}
	uncommented := filepath.Join(t.TempDir(), "config.yaml")
	check(t, os.WriteFile(uncommented, regexp.MustCompile(`(?m)^#`).ReplaceAll(readFile(t, path), nil), 0o600))
	if c, err = config.Load(uncommented); err != nil || len(c.Serve.Watch) != 1 || len(c.Access.Grants) != 2 {
		t.Errorf("%+v, %v", c, err)
	}
}

func TestUnitsCapabilitiesAreEnough(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	unit := readFile(t, filepath.Join(fixture.Root(), "packaging", "probe.service"))
	set := "-all"
	for name := range strings.FieldsSeq(string(regexp.MustCompile(`(?m)^CapabilityBoundingSet=(.*)`).FindSubmatch(unit)[1])) {
		set += ",+" + strings.ToLower(strings.TrimPrefix(name, "CAP_"))
	}
	sh := newShell(t)
	sh.through = []string{fixture.Tool(t, "setpriv"), "--no-new-privs", "--bounding-set", set}
	d := sh.serves(t, "--config", filepath.Join(fixture.Root(), "packaging", "config.yaml"))
	alice := d.as(t, aliceUID)
	check(t, os.Chmod(alice.dir, 0o700))
	desk, pid := startAs(t, aliceUID, writeExecutable(t, alice.path("desk"), readFile(t, built(t, "desk", fixture.Default))), "serve")
	alice.run(t, "index", "desk")
	j := alice.attached(t, "attach", pid, "--func", "main.serve", "--duration", "0")
	awaitCustomers(t, desk, 30)
	j.interrupt(t)
	r := ask[engine.ContextReply](t, alice, "context", "main.serve")
	if between(t, "the p50", r.Performance.P50LatencyMs, 11, 1e5); calleeNamed(t, r.Calls, "main.lookUp").Evidence == "static" {
		t.Errorf("nothing was sampled: %+v", r)
	}
}
