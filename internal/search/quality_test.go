package search

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/static/source"
)

var kinds = []string{"name", "description", "symptom", "message"}

type labelledQuery struct {
	program, kind, text string
	accepted            []string // as label gives them
}

// A ranker returns the labels of its first ten results.
type ranker func(query string) []string

// BenchmarkQuality prints hit@10 and MRR on the labelled queries, beside those of
// plain keyword scoring and of codegraph. It takes minutes; use -benchtime=1x.
func BenchmarkQuality(b *testing.B) {
	compiler := filepath.Join(output(b, exec.Command("go", "env", "GOROOT")), "src", "cmd", "compile")
	programs := map[string][2]string{"compile": {fixture.BuildDir(b, compiler, fixture.Default), compiler}}
	if dlv := os.Getenv("PROBE_TEST_DLV"); dlv != "" {
		source := filepath.Join(output(b, exec.Command("go", "env", "GOMODCACHE")), "github.com", "go-delve", "delve@v1.27.2")
		programs["dlv"] = [2]string{dlv, source}
	} else {
		b.Log("dlv is left out: set PROBE_TEST_DLV to a dlv 1.27.2 built by go install")
	}
	_, noCodegraph := exec.LookPath("codegraph")
	if noCodegraph != nil {
		b.Log("codegraph is left out: it is not on PATH")
	}

	systems := []string{"probe, source", "probe, stripped", "keywords, source", "codegraph"}
	rankers := map[string][]ranker{}
	for name, p := range programs {
		executable, sourceDir := p[0], p[1]
		stripped := filepath.Join(b.TempDir(), name)
		output(b, exec.Command(fixture.Tool(b, "strip"), "-o", stripped, executable))
		full, bare := analyze(b, executable, source.Options{SourceDir: sourceDir}), analyze(b, stripped, source.Options{NoSource: true})
		rankers[name] = []ranker{searchRanker(b, full, 10), searchRanker(b, bare, 10), keywordRanker(full)}
		if noCodegraph == nil {
			rankers[name] = append(rankers[name], codegraphRanker(b, sourceDir))
		}
	}

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, half := range []string{"tuning", "heldout"} {
		fmt.Fprintf(table, "\n%s: hit@10 / MRR\t%s\tall\n", half, strings.Join(kinds, "\t"))
		for i, system := range systems[:len(rankers["compile"])] {
			ranks := map[string][]int{}
			for _, q := range labelledQueries(b, half) {
				if r := rankers[q.program]; r != nil {
					rank := q.rank(r[i](q.text))
					ranks[q.kind], ranks["all"] = append(ranks[q.kind], rank), append(ranks["all"], rank)
				}
			}
			fmt.Fprint(table, system)
			for _, kind := range slices.Concat(kinds, []string{"all"}) {
				hits, mrr := summarize(ranks[kind])
				fmt.Fprintf(table, "\t%.2f / %.2f", hits, mrr)
			}
			fmt.Fprintln(table)
		}
	}
	table.Flush()
}

func output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v", cmd, err)
	}
	return strings.TrimSpace(string(out))
}

func analyze(t testing.TB, executable string, opts source.Options) *static.Index {
	t.Helper()
	bin, err := dwarf.Open(executable)
	if err != nil {
		t.Fatal(err)
	}
	defer bin.Close()
	x, err := source.Analyze(t.Context(), bin, opts)
	if err != nil {
		t.Fatal(err)
	}
	if opts.SourceDir != "" && x.Build.SourceDir == "" {
		t.Fatalf("the source in %s was not read: %v", opts.SourceDir, x.Warnings)
	}
	return x
}

func open(t testing.TB, x *static.Index) *Index {
	t.Helper()
	index, err := Open(Build(x))
	if err != nil {
		t.Fatal(err)
	}
	return index
}

// rows reads a file of tab-separated values in testdata.
func rows(t testing.TB, name string) (all [][]string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name+".tsv"))
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		if line[0] != '#' {
			all = append(all, strings.Split(strings.TrimSpace(line), "\t"))
		}
	}
	return all
}

func labelledQueries(t testing.TB, half string) (queries []labelledQuery) {
	for _, row := range rows(t, half) {
		queries = append(queries, labelledQuery{row[0], row[1], row[2], strings.Fields(row[3])})
	}
	return queries
}

// label shortens a linker name to package.Receiver.Function.
func label(linker string) string {
	n := dwarf.ParseName(linker)
	return strings.ReplaceAll(path.Base(n.Package)+"."+n.Receiver+"."+n.Base, "..", ".")
}

// rank returns the place of the first accepted result, from 1, or else 0.
func (q labelledQuery) rank(results []string) int {
	return 1 + slices.IndexFunc(results, func(r string) bool { return slices.Contains(q.accepted, r) })
}

func summarize(ranks []int) (hits, mrr float64) {
	for _, rank := range ranks {
		if rank > 0 {
			hits += 1 / float64(len(ranks))
			mrr += 1 / float64(rank*len(ranks))
		}
	}
	return hits, mrr
}

func ownOf(x *static.Index) func(string) bool {
	return func(pkg string) bool { return pkg == "main" || strings.HasPrefix(pkg+"/", x.Build.OwnPrefix+"/") }
}

func searchRanker(t testing.TB, x *static.Index, limit int) ranker {
	index := open(t, x)
	return func(query string) (labels []string) {
		results, err := index.Search(query, Options{Limit: limit, MinScore: 0.1, Own: ownOf(x)})
		if err != nil {
			t.Fatal(err)
		}
		for _, hit := range results.Hits {
			labels = append(labels, label(hit.Name))
		}
		return labels
	}
}

// keywordRanker scores the program's own functions by the query's words that they
// contain: 3 for the name, 2 for the package or file, and 1 for the doc comment.
func keywordRanker(x *static.Index) ranker {
	docs := map[int32]string{}
	for _, text := range x.Texts {
		docs[text.Function] = strings.ToLower(text.Doc)
	}
	return func(query string) (labels []string) {
		scores := map[string]int{}
		for i, f := range x.Functions {
			if !ownOf(x)(f.Package) || f.Flags&static.Wrapper != 0 {
				continue
			}
			pkg, name, _ := strings.Cut(strings.ToLower(label(f.Name)), ".")
			score := 0
			for _, word := range words(query) {
				switch word = strings.ToLower(word); {
				case isStop[word]:
				case strings.Contains(name, word):
					score += 3
				case strings.Contains(pkg, word), strings.Contains(path.Base(f.File), word):
					score += 2
				case strings.Contains(docs[int32(i)], word):
					score++
				}
			}
			if l := label(f.Name); score > scores[l] {
				if scores[l] == 0 {
					labels = append(labels, l)
				}
				scores[l] = score
			}
		}
		slices.SortStableFunc(labels, func(a, b string) int { return cmp.Or(scores[b]-scores[a], len(a)-len(b)) })
		return labels[:min(len(labels), 10)]
	}
}

// codegraphRanker indexes a copy of the source. Only functions and methods outside
// tests count among codegraph's ten, as the others cannot be right.
func codegraphRanker(t testing.TB, source string) ranker {
	dir, home := filepath.Join(t.TempDir(), filepath.Base(source)), t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(source)); err != nil {
		t.Fatal(err)
	}
	codegraph := func(args ...string) string {
		cmd := exec.Command("codegraph", args...)
		cmd.Env = append(os.Environ(), "HOME="+home, "DO_NOT_TRACK=1", "CODEGRAPH_TELEMETRY=0")
		return output(t, cmd)
	}
	codegraph("init", dir)
	return func(query string) (labels []string) {
		var results []struct {
			Node struct{ Kind, QualifiedName, FilePath string }
		}
		if err := json.Unmarshal([]byte(codegraph("query", "--json", "--limit=50", "--path", dir, "--", query)), &results); err != nil {
			t.Fatal(err)
		}
		for _, r := range results {
			if n := r.Node; (n.Kind == "function" || n.Kind == "method") && !strings.HasSuffix(n.FilePath, "_test.go") {
				labels = append(labels, path.Base(path.Dir(n.FilePath))+"."+strings.ReplaceAll(n.QualifiedName, "::", "."))
			}
		}
		return labels[:min(len(labels), 10)]
	}
}
