// The race detector makes a search for children take 10 ms instead of 1, which is as long
// as the quick ones here live.
//go:build !race

package sampler

import (
	"os"
	"testing"
	"time"

	"github.com/probe/probe/internal/fixture"
)

func TestWaitsAreFollowedWhenGoroutinesAreReadInPart(t *testing.T) {
	fixture.Slow(t)
	fixture.NeedKernel(t)
	target := fixture.Start(t, fixture.Build(t, "fanout", fixture.Stripped), "-workers=20", "-idle=20000")
	// A sampler that loses its processor between a parent and its children finds them gone.
	fixture.Favour(t, os.Getpid())
	fixture.Favour(t, target.PID)
	// Few of so many waits are followed, so this takes longer.
	checkAwaited(t, target, 18*time.Second, 15)
}
