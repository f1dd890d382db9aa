//go:build guest

package sampler

import (
	"math"
	"testing"
	"time"

	"github.com/probe/probe/internal/fixture"
)

// An emulated machine gets too few samples in ten seconds for a fixed three
// points, so this holds each share to the margin that is reported with it. Twice
// that is four standard errors.
func TestSharesAreWithinTheirMargins(t *testing.T) {
	target := fixture.Start(t, fixture.Build(t, "shares", fixture.Stripped))
	s := start(t, target.PID, DefaultCPUHz, DefaultWallHz)
	var before, after fixture.Clocks
	target.Ask(t, "", &before)
	time.Sleep(10 * time.Second)
	target.Ask(t, "", &after)
	b := must(s.Flush()).Breakdown(func(f string) bool { return f == "main.handle" })

	truths := after.SharesSince(before)["main.handle"]
	if len(truths) < 5 {
		t.Fatalf("the target timed only %v", truths)
	}
	for callee, truth := range truths {
		if b.Callees[callee] == nil {
			t.Fatalf("%s was never seen, but takes %.1f%%", callee, truth)
		}
		got, margin, _ := b.Callees[callee].Wall.Share(&b.Total.Wall)
		if t.Logf("%s: truth %.1f, sampled %.1f ±%.1f", callee, truth, got, margin); math.Abs(got-truth) > max(3, 2*margin) || margin > 15 {
			t.Errorf("%s is off", callee)
		}
	}
}
