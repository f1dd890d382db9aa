package duckdb

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/store"
)

// deepProfile has one sample of each of n stacks, which recurse among a few functions.
func deepProfile(seed uint64, n, depth int) *callgraph.Profile {
	rng := rand.New(rand.NewPCG(seed, 2))
	p := &callgraph.Profile{From: noon, To: at(8), Measured: 8 * time.Second}
	for i := range 8 {
		p.Frames = append(p.Frames, callgraph.Frame{Function: fmt.Sprint("main.way", i/3), Line: i})
	}
	for i := range int32(n) {
		stack := make([]int32, depth)
		for level := range stack {
			stack[level] = rng.Int32N(int32(len(p.Frames)))
		}
		s := callgraph.Sample{Stack: i, State: callgraph.Running, Count: 1}
		s.Nanos[rng.IntN(callgraph.NumFolds)] = 1 + rng.Int64N(1e7)
		p.Stacks, p.Samples = append(p.Stacks, stack), append(p.Samples, s)
	}
	return p
}

// callTimes returns the nanoseconds of each call in p, by "caller callee".
func callTimes(p *callgraph.Profile) map[string]int64 {
	times := map[string]int64{}
	for caller, sum := range p.Sums(callgraph.Wall) {
		for callee, amount := range sum.Callees {
			times[caller+" "+callee] = amount.Nanos.Total()
		}
	}
	return times
}

func viewedCallTimes(t *testing.T, s *Store) map[string]int64 {
	times := map[string]int64{}
	for _, row := range rowsOf(t, s, "SELECT caller_name || ' ' || callee_name, round(wall_ms * 1e6)::BIGINT FROM sampled_calls WHERE callee_name IS NOT NULL AND wall_ms > 0") {
		times[row[0].(string)] = row[1].(int64)
	}
	return times
}

func TestStacksTooLargeForMemoryAreStoredReadAndMerged(t *testing.T) {
	fixture.Slow(t)
	t.Parallel()
	const stacks, depth = 13_000, 1000 // 52 MB in a column, which is more than a writer may hold
	s, p := newStore(t), deepProfile(1, stacks, depth)
	want := callTimes(p)
	write(t, s, func(tx *Tx) { tx.addProfile(serve(t, tx, "shop", "b", noon), p.Split(p.Size()/2)...) })
	same(t, "stored", rowsOf(t, s, "SELECT count(*), sum(len(stack))::BIGINT FROM stack_samples"), [][]any{{int64(stacks), int64(stacks * depth)}})
	same(t, "the view", viewedCallTimes(t, s), want)
	read(t, s, func(tx *Tx) {
		got := must(tx.Profile(store.Scope{}))
		if same(t, "the profile", callTimes(got), want); !got.Thinned || got.Size() > store.ProfileBytes*21/20 {
			t.Errorf("the profile takes %d bytes", got.Size())
		}
	})
	if files := must(s.Parquet(t.Context(), store.Extract{Service: "shop", BuildID: "b", Tables: []string{"stack_samples"}})); len(files["stack_samples"]) < stacks*depth/8 {
		t.Errorf("the export has only %d bytes", len(files["stack_samples"]))
	}

	retain(t, s, noon.Add(day), 30*day)
	same(t, "the view of the merged period", viewedCallTimes(t, s), want)
	same(t, "what is left", rowsOf(t, s, fmt.Sprintf("SELECT sum(observations)::BIGINT, count(*) = (SELECT count(*) FROM stacks), count(*) < %d FROM samples", stacks*3/4)),
		[][]any{{int64(stacks), true, true}})
	same(t, "files", len(must(os.ReadDir(filepath.Dir(s.opts.Path)))), 3)
}

func TestKeysOfExpiredFramesAreUsedAgain(t *testing.T) {
	t.Parallel()
	s, small, later := newStore(t), randomProfile(1, 5), wallProfile(noon, map[string]int64{"main a b": 8, "main c": 2})
	write(t, s, func(tx *Tx) {
		old := randomProfile(2, 100)
		old.From, old.To = noon.Add(-40*day), noon.Add(-40*day)
		tx.addProfile(begin(t, tx, "gone", "old", old.From), old)
		tx.addProfile(begin(t, tx, "tool", "kept", noon), small)
	})
	retain(t, s, noon, 30*day)
	last := rowsOf(t, s, "SELECT max(frame_key) FROM frames")
	write(t, s, func(tx *Tx) { tx.addProfile(begin(t, tx, "shop", "b", noon), later) })
	same(t, "the last key", rowsOf(t, s, "SELECT max(frame_key) FROM frames"), last)
	same(t, "stacks", rowsOf(t, s, "SELECT array_to_string(stack, ' ') FROM stack_samples WHERE service_name = 'shop' ORDER BY 1"), [][]any{{"main a b"}, {"main c"}})
	read(t, s, func(tx *Tx) {
		same(t, "the older build", callTimes(must(tx.Profile(store.Scope{Service: "tool"}))), callTimes(small))
	})
}

func TestRunningOutOfMemoryIsToldInOurOwnWords(t *testing.T) {
	t.Parallel()
	err := newStore(t).write(t.Context(), func(tx *Tx) error { tx.exec("SELECT list(range) FROM range(100000000)"); return tx.err() })
	if !errors.Is(err, store.ErrMemory) || strings.ContainsAny(err.Error(), "\n(") {
		t.Errorf("got %v", err)
	}
}

func TestNamingStacksTakesLittleMemoryAmongManyFrames(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	write(t, s, func(tx *Tx) { tx.addProfile(begin(t, tx, "shop", "b", noon), randomProfile(1, 4000)) })
	read(t, s, func(tx *Tx) {
		check(t, tx.run("SET max_temp_directory_size = '1MB'"))
		for _, condition := range []string{"service_name = 'shop' AND timestamp > '2020-01-01'", "NOT list_contains(stack, 'main.absent')"} {
			same(t, condition, tx.number("SELECT count(*) FILTER (leaf = stack[-1]) FROM stack_samples WHERE "+condition), 4000)
		}
	})
}
