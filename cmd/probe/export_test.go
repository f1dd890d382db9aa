package main

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/google/pprof/profile"

	"github.com/probe/probe/internal/export"
	"github.com/probe/probe/internal/fixture"
)

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	text, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd.Args, err, text)
	}
	return string(text)
}

// speedscopeSchema returns the schema that speedscope's npm package ships.
func speedscopeSchema(t *testing.T) *jsonschema.Resolved {
	command, err := filepath.EvalSymlinks(fixture.Tool(t, "speedscope"))
	check(t, err)
	var schema jsonschema.Schema
	check(t, json.Unmarshal(readFile(t, filepath.Join(filepath.Dir(command), "../dist/release/file-format-schema.json")), &schema))
	resolved, err := schema.Resolve(nil)
	check(t, err)
	return resolved
}

func TestEveryFormatIsAcceptedAndHasTheSameTotal(t *testing.T) {
	t.Parallel()
	s, schema := newShell(t), speedscopeSchema(t)
	s.run(t, "attach", startShop(t), "--duration", "3s", "--no-source", "--func", "processPayment")
	// This is a DuckDB of the test's own, which has never seen the store.
	reader, err := sql.Open("duckdb", "")
	check(t, err)
	defer reader.Close()
	number := func(query string) (n float64) {
		check(t, reader.QueryRow(query).Scan(&n))
		return n
	}

	for i, flags := range [][]string{{"--idle", "--type=wall"}, {"--focus=processPayment", "--type=wall"}, {"--since=1h", "--type=cpu"}} {
		file := func(name string, more ...string) string {
			path := s.path(fmt.Sprint(i, name))
			s.run(t, append(append([]string{"export", "-o", path}, flags...), more...)...)
			return path
		}
		ms := map[string]float64{}
		p, err := profile.ParseData(readFile(t, file(".pprof")))
		check(t, err)
		labelled := false
		for _, sample := range p.Sample {
			ms["pprof"] += float64(sample.Value[1]) / 1e6
			labelled = labelled || sample.HasLabel("endpoint", "POST /api/checkout")
		}
		notes := output(t, exec.Command(fixture.Tool(t, "readelf"), "-n", p.Mapping[0].File))
		if !labelled || p.Mapping[0].BuildID == "" || !strings.Contains(notes, "Build ID: "+p.Mapping[0].BuildID) {
			t.Errorf("%v: labelled %v, and the mapping %+v, for\n%s", flags, labelled, p.Mapping[0], notes)
		}
		for line := range strings.Lines(string(readFile(t, file(".folded")))) {
			micros, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			check(t, err)
			ms["folded"] += micros / 1e3
		}
		root, err := strconv.ParseFloat(regexp.MustCompile(`data-nanos="(\d+)"`).FindStringSubmatch(string(readFile(t, file(".svg"))))[1], 64)
		check(t, err)
		ms["svg"] = root / 1e6

		var document any
		var scope struct{ Profiles []struct{ Weights []float64 } }
		text := readFile(t, file(".speedscope.json"))
		check(t, json.Unmarshal(text, &document))
		check(t, schema.Validate(document))
		check(t, json.Unmarshal(text, &scope))
		for _, weight := range scope.Profiles[0].Weights {
			ms["speedscope"] += weight / 1e6
		}
		var graph export.Graph
		check(t, json.Unmarshal(readFile(t, file(".json")), &graph))
		ms["json"] = *graph.TotalMs
		drawing := output(t, exec.Command(fixture.Tool(t, "dot"), "-Tplain", file(".dot")))
		contains(t, drawing, "main.handleCheckout", "% ±")

		tables := file("tables", "--format=parquet")
		kind := strings.TrimPrefix(flags[1], "--type=")
		ms["parquet"] = number(fmt.Sprintf("SELECT sum(time_ms) FROM '%s' WHERE kind = '%s'", file(".parquet"), kind))
		ms["parquet directory"] = number(fmt.Sprintf("SELECT sum(time_ms) FROM '%s/stack_samples.parquet' WHERE kind = '%s'", tables, kind))
		for _, table := range []string{"functions", "call_graph", "function_metrics", "endpoint_metrics"} {
			if number(fmt.Sprintf("SELECT count(*) FROM '%s/%s.parquet'", tables, table)) == 0 {
				t.Errorf("%v: %s is empty", flags, table)
			}
		}
		for format, total := range ms {
			if total == 0 || math.Abs(total-ms["pprof"]) > 0.5 {
				t.Errorf("%v: %s differs in %v", flags, format, ms)
			}
		}
	}
}

func TestTheCPUProfileGuidesTheCompiler(t *testing.T) {
	fixture.Slow(t)
	t.Parallel()
	fixture.NeedKernel(t)
	s := newShell(t)
	s.run(t, "run", "--no-source", "--no-uprobes", "--duration", "1s", "--", built(t, "hot", fixture.Default))
	s.run(t, "export", "-o", "default.pgo")
	build := exec.Command(fixture.Tool(t, "go"), "build", "-pgo="+s.path("default.pgo"), "-gcflags=-m", "-o", os.DevNull, ".")
	build.Dir = fixture.Dir("hot")
	// The compiler inlines a function of this size only where the profile shows it hot.
	if text := output(t, build); !strings.Contains(text, "inlining call to mix") || strings.Contains(text, "inlining call to cold") {
		t.Errorf("the profile did not guide inlining:\n%s", text)
	}
}

func TestAnIndexedBinaryHasAGraph(t *testing.T) {
	t.Parallel()
	s := indexed(t, "desk", fixture.Default)
	var graph export.Graph
	check(t, json.Unmarshal([]byte(s.run(t, "export", "--format=json", "--focus=main.serve").stdout.String()), &graph))
	if len(graph.Edges) == 0 || graph.TotalMs != nil || graph.Edges[0].ContributionPct != nil || graph.Nodes[0].TotalMs != nil {
		t.Errorf("want edges without figures: %+v", graph)
	}
	contains(t, s.run(t, "export", "--format=dot").stdout.String(), "main.lookUp", "dashed")
	s.refuses(t, 2, []string{"attach", "1", "-o", "graph.dot"}, "probe export")
}
