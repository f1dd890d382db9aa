// This test has one goroutine, so the race detector would only make it ten times slower.
//go:build !race

package endpoint

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// It measures the whole heap, so it runs alone.
func TestSpanMemoryIsBoundedAndReturned(t *testing.T) {
	heap := func() int {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int(m.HeapAlloc)
	}
	random, long := rand.New(rand.NewPCG(1, 2)), strings.Repeat("x", 230)
	before, s, peak, now := heap(), spansFrom(second(0)), 0, second(3600)
	for round := range 30 {
		spans := make([]Span, 10_000)
		for i := range spans {
			n := round*len(spans) + i + 1
			span := spanOf(fmt.Sprint(long, random.IntN(maxSpanServices)), SpanKind(n%3), n, 1, 2*(n%2), now.Add(-time.Duration(random.Int64N(int64(time.Hour)>>random.IntN(12)))))
			span.Start, span.Method, span.Status = span.End.Add(-time.Duration(random.Int64N(1<<40))), "GET", 100+random.IntN(900)
			if span.Path = "/" + word(n) + "/" + word(n) + "/a/b/c"; n%5 < 3 {
				span.Route = fmt.Sprint("/", long, n)
			}
			// Distinct functions fill some parts, and their absence lets others fill.
			if round < 8 {
				span.Function = fmt.Sprint(long, n)
			}
			spans[i] = span
		}
		s.Add(spans, now)
		if round%3 == 1 {
			peak = max(peak, heap()-before)
		}
	}
	for _, after := range []time.Duration{time.Minute, 4 * time.Minute, 2 * time.Hour} {
		s.Take(now.Add(after), false)
	}
	idle := heap() - before
	t.Logf("%d KB at the peak, %d KB when idle", peak>>10, idle>>10)
	if peak > 40<<20 || idle > 1<<20 {
		t.Errorf("%d KB at the peak, %d KB when idle", peak>>10, idle>>10)
	}
	if diff := cmp.Diff([]int{0, 0, 0, 0}, []int{s.use.nameBytes, s.use.periodBytes, s.use.evidence, s.calls.links.bytes}); diff != "" {
		t.Errorf("memory is still charged: %s", diff)
	}
}
