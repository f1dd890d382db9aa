package main

import (
	"debug/buildinfo"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/config"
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
	// The address is this test's own, and the port is one that needs a capability.
	lowPort := fmt.Sprintf("127.44.%d.%d:443", os.Getpid()>>8&255, os.Getpid()&255)
	d := sh.serves(t, "--config", filepath.Join(fixture.Root(), "packaging", "config.yaml"), "--otlp-http", lowPort)
	contains(t, d.receiver(t), lowPort)
	alice := d.as(t, aliceUID)
	check(t, os.Chmod(alice.dir, 0o700))
	desk, pid := startAs(t, aliceUID, writeExecutable(t, alice.path("desk"), readFile(t, built(t, "desk", fixture.Default))), "doze")
	alice.run(t, "index", "desk")
	j := alice.attached(t, "attach", pid, "--func", "main.serve", "--duration", "0")
	awaitCustomers(t, desk, 30)
	j.interrupt(t)
	r := ask[api.ContextReply](t, alice, "context", "main.serve")
	if between(t, "the p50", r.Performance.P50LatencyMs, 11, 1e5); calleeNamed(t, r.Calls, "main.lookUp").Evidence == "static" {
		t.Errorf("nothing was sampled: %+v", r)
	}
}

func TestNoticesCoverAllThatIsInTheBinary(t *testing.T) {
	t.Parallel()
	script := exec.CommandContext(t.Context(), filepath.Join(fixture.Root(), "scripts", "notices"))
	script.Stderr = os.Stderr
	output, err := script.Output()
	check(t, err)
	notices := string(output)
	contains(t, notices, "The Go Authors", "DuckDB Foundation", "\nuplot ", "\nd3-flame-graph ")

	path, err := buildProbe()
	check(t, err)
	info, err := buildinfo.ReadFile(path)
	check(t, err)
	for _, module := range info.Deps {
		if !strings.Contains(notices, "\n"+module.Path+"@"+module.Version+", ") {
			t.Errorf("the module %s has no notice", module.Path)
		}
	}

	// DuckDB puts each library that it bundles in a C++ namespace named duckdb_LIBRARY.
	binary, err := elf.Open(path)
	check(t, err)
	defer binary.Close()
	symbols, err := binary.DynamicSymbols()
	check(t, err)
	namespace, bundled := regexp.MustCompile(`^_ZNK?(\d+)(duckdb_\w+)`), map[string]bool{}
	for _, symbol := range symbols {
		if found := namespace.FindStringSubmatch(symbol.Name); found != nil {
			length, _ := strconv.Atoi(found[1])
			bundled[strings.TrimPrefix(found[2][:length], "duckdb_")] = true
		}
	}
	if len(bundled) < 15 {
		t.Errorf("the symbols show only %v", bundled)
	}
	_, list, _ := strings.Cut(strings.ToLower(notices), "the libraries inside duckdb")
	for library := range bundled {
		if !regexp.MustCompile(`(?m)^(\S.*)?\b` + library + `\b.*: `).MatchString(list) {
			t.Errorf("DuckDB bundles %s, which packaging/duckdb-notices.txt does not list", library)
		}
	}
}
