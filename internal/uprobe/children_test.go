package uprobe

import (
	"testing"
	"time"

	"github.com/probe/probe/internal/fixture"
)

func TestEveryDescendantIsFreedOfTheProbes(t *testing.T) {
	t.Parallel()
	x := launch(t, buildNative(t, "timedc"))
	s := x.probe(t, Options{}, "plain")
	// Past the first generation, the descendant is an orphan in a session of its own.
	for _, generation := range []int{2, 1, 6} {
		began := time.Now()
		descendant := open(t, int(x.do(t, "spawn", generation).Durations[0]))
		fixture.Eventually(t, "the descendant's code is as it was", func() bool { return descendant.breakpoints(x.functions("plain")...) == 0 })
		t.Logf("generation %d was free after %v", generation, time.Since(began))
	}
	x.do(t, "plain", 3)
	checkCounts(t, finish(s)[0], allTimed(3))
}
