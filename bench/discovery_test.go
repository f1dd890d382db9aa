package bench

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/server"
)

var prometheusQueries = []string{"range query", "compact blocks on disk", "scrape target is down", "out of order sample", "walreplay"}

func compilerSource() string {
	return filepath.Join(strings.TrimSpace(string(must(exec.Command("go", "env", "GOROOT").Output()))), "src", "cmd", "compile")
}

// BenchmarkIndex indexes and stores Go's compiler, which has some 20,000
// functions. If codegraph is on PATH, it indexes the same program's source, and
// both then answer queries as whole commands.
func BenchmarkIndex(b *testing.B) {
	p := buildProbe(b)
	source := compilerSource()
	exe := fixture.BuildDir(b, source, fixture.Default)

	var seconds []float64
	var alone usage
	for range 5 {
		alone = run(b, p.fresh(b).command("index", exe, "--no-source"))
		seconds = append(seconds, alone.wall.Seconds())
	}
	withSource := run(b, p.command("index", exe, "--source", source))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(seconds), "s")
	b.ReportMetric(alone.peakMB, "peak-MB")
	b.ReportMetric(withSource.wall.Seconds(), "s-with-source")

	if _, err := exec.LookPath("codegraph"); err != nil {
		b.Log("codegraph is not on PATH")
		return
	}
	// codegraph writes into the tree. Tests are left out, since they are not in the program.
	tree := b.TempDir()
	if err := os.CopyFS(tree, os.DirFS(source)); err != nil {
		b.Fatal(err)
	}
	run(b, exec.Command("find", tree, "(", "-name", "testdata", "-o", "-name", "_gen", "-o", "-name", "*_test.go", ")", "-prune", "-exec", "rm", "-r", "{}", "+"))
	home := b.TempDir()
	codegraph := func(args ...string) usage {
		cmd := exec.Command("codegraph", args...)
		cmd.Env = append(os.Environ(), "DO_NOT_TRACK=1", "CODEGRAPH_TELEMETRY=0", "HOME="+home)
		return run(b, cmd)
	}
	peer := codegraph("init", tree)
	b.ReportMetric(peer.wall.Seconds(), "codegraph-s")
	b.ReportMetric(median(seconds)/peer.wall.Seconds(), "of-codegraph")
	b.ReportMetric(withSource.wall.Seconds()/peer.wall.Seconds(), "with-source-of-codegraph")

	var searches []float64
	for _, query := range []string{"register allocation", "escape analysis", "inline cost", "dead code", "parse file"} {
		searches = append(searches, run(b, p.command("search", query)).wall.Seconds()/codegraph("query", "--path", tree, query).wall.Seconds())
	}
	b.ReportMetric(median(searches), "search-of-codegraph")
}

// BenchmarkColdSearch runs `probe search` on prometheus, from the start of the
// process to its end.
func BenchmarkColdSearch(b *testing.B) {
	p := buildProbe(b)
	indexing := run(b, p.command("index", fixture.Packaged(b, "prometheus"), "--no-source"))
	var millis []float64
	for range 5 {
		for _, query := range prometheusQueries {
			millis = append(millis, 1000*run(b, p.command("search", query)).wall.Seconds())
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(millis), "ms")
	b.ReportMetric(indexing.wall.Seconds(), "s-to-index")
	b.ReportMetric(indexing.peakMB, "peak-MB-to-index")
}

// BenchmarkWarmSearch asks a daemon that has prometheus, from the sending of a request on
// its socket to the decoded reply. The queries are those of BenchmarkColdSearch.
func BenchmarkWarmSearch(b *testing.B) {
	p := buildProbe(b)
	run(b, p.command("index", fixture.Packaged(b, "prometheus"), "--no-source"))
	p.serve(b, "access.searches_per_minute: 100000\n") // the default would refuse most of the searches below
	client := must(server.NewClient(p.socket(), ""))
	// The daemon writes once as it starts.
	time.Sleep(time.Second)
	var millis []float64
	for i := range 2000 {
		began := time.Now()
		must(api.SearchFunctions.On(b.Context(), client, api.SearchRequest{Query: prometheusQueries[i%len(prometheusQueries)]}))
		millis = append(millis, 1000*time.Since(began).Seconds())
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(millis[0], "first-ms")
	b.ReportMetric(median(millis), "p50-ms")
	b.ReportMetric(slices.Sorted(slices.Values(millis))[len(millis)*99/100], "p99-ms")
}
