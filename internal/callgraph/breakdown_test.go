package callgraph

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func named(name string) func(string) bool { return func(f string) bool { return f == name } }

func millis(neighbours map[string]*Neighbour) map[string]int64 {
	out := map[string]int64{}
	for name, n := range neighbours {
		out[name] = n.Wall.Duration().Milliseconds()
	}
	return out
}

// recursive returns random stacks of five functions, and the time of each.
func recursive() (*Profile, map[string]time.Duration) {
	random, truth := seeded(), map[string]time.Duration{}
	var b Builder
	for range 500 {
		var words []string
		for range 1 + random.IntN(12) {
			words = append(words, string(rune('a'+random.IntN(5)))+":"+string(rune('1'+random.IntN(3))))
		}
		n, stack := 1+random.Int64N(50), strings.Join(words, " ")
		add(&b, Wall, Running, n, stack)
		add(&b, CPU, Running, 1, stack)
		for _, name := range strings.Split("abcde", "") {
			if strings.Contains(stack, name) {
				truth[name] += time.Duration(n) * time.Millisecond
			}
		}
	}
	return b.Profile(), truth
}

func TestCalleesAndSelfSumTo100UnderRecursion(t *testing.T) {
	p, truth := recursive()
	for name, want := range truth {
		b := p.Breakdown(named(name))
		sum, _, _ := b.Self.Wall.Share(&b.Total.Wall)
		for _, callee := range b.Callees {
			pct, _, _ := callee.Wall.Share(&b.Total.Wall)
			sum += pct
		}
		if b.Total.Wall.Duration() != want || math.Abs(sum-100) > 1e-9 || b.Callees[name] != nil {
			t.Errorf("%s has %v in shares of %v%% (%v), want %v", name, b.Total.Wall.Duration(), sum, millis(b.Callees), want)
		}
		var focused Usage
		for _, s := range p.Focus(named(name)).Samples {
			focused.Add(&s)
		}
		if focused.Wall.Duration() != want {
			t.Errorf("the focus on %s has %v, want %v", name, focused.Wall.Duration(), want)
		}
	}
}

func TestSharedCalleeCountsOnlyUnderEachCaller(t *testing.T) {
	var b Builder
	add(&b, Wall, Sleep, 90, "main pay query")
	add(&b, Wall, Running, 10, "main pay +sign")
	add(&b, Wall, Sleep, 5, "main list query")
	add(&b, Wall, Sleep, 7, CutFrame+" query")
	p := b.Profile()
	got := []map[string]int64{millis(p.Breakdown(named("pay")).Callees), millis(p.Breakdown(named("list")).Callees), millis(p.Breakdown(named("query")).Callers)}
	if diff := cmp.Diff([]map[string]int64{{"query": 90, "sign": 10}, {"query": 5}, {"pay": 90, "list": 5}}, got); diff != "" {
		t.Error(diff)
	}
}

func TestTreeAgreesWithBreakdownAndFoldsRecursion(t *testing.T) {
	p, truth := recursive()
	var check func(n *Node, path []string)
	check = func(n *Node, path []string) {
		if slices.Contains(path, n.Frame.Function) {
			t.Fatalf("%s recurs under %v", n.Frame.Function, path)
		}
		sum := n.Self.Wall.Duration()
		for i, c := range n.Children {
			if sum += c.Wall.Duration(); i > 0 && c.Wall.Duration() > n.Children[i-1].Wall.Duration() {
				t.Errorf("the children of %s under %v are out of order", n.Frame.Function, path)
			}
			check(c, append(path, n.Frame.Function))
		}
		if sum != n.Wall.Duration() {
			t.Errorf("%s under %v has %v, but its parts have %v", n.Frame.Function, path, n.Wall.Duration(), sum)
		}
	}
	for name := range truth {
		tree, b := p.Tree(name, 0), p.Breakdown(named(name))
		check(tree, nil)
		if tree.Wall != b.Total.Wall || tree.Self.Wall != b.Self.Wall || len(tree.Children) != len(b.Callees) {
			t.Fatalf("the tree of %s differs from its breakdown", name)
		}
		for _, c := range tree.Children {
			if want := b.Callees[c.Frame.Function]; c.Wall != want.Wall || c.CPU != want.CPU {
				t.Errorf("%s has %v under %s, want %v", c.Frame.Function, c.Wall, name, want.Wall)
			}
		}
	}
	if p.Tree("absent", 0) != nil {
		t.Error("a function in no stack has a tree")
	}
}

func TestTreeLeavesOutSmallCallsButKeepsTheirTime(t *testing.T) {
	var b Builder
	add(&b, Wall, Sleep, 98, "root large")
	add(&b, Wall, Sleep, 2, "root small")
	if tree := b.Profile().Tree("root", 0.05); len(tree.Children) != 1 || tree.Children[0].Frame.Function != "large" || tree.Wall.Count != 100 {
		t.Errorf("tree = %+v", tree)
	}
}
