package main

import (
	"strconv"
	"testing"

	"github.com/probe/probe/internal/engine"
	"github.com/probe/probe/internal/fixture"
)

func TestOldReleaseGetsCPUFiguresAndIsToldWhatIsMissing(t *testing.T) {
	if !fixture.Default.Before("1.18") {
		t.Skip("make test-matrix runs this on releases before Go 1.18")
	}
	fixture.NeedKernel(t)
	for _, mode := range []fixture.Mode{fixture.Default, fixture.Stripped} {
		t.Run(mode.Name, func(t *testing.T) {
			sh := newShell(t)
			target := fixture.Start(t, fixture.Build(t, "aged", mode), "compute")
			pid, release := strconv.Itoa(target.PID), "built with Go "+fixture.Release
			j := sh.run(t, "attach", pid, "--duration", "2s", "--no-source")
			contains(t, j.stderr.String(), release, "rebuild it with Go 1.18")
			contains(t, j.stdout.String(), "main.grind")
			if r := ask[engine.ContextReply](t, sh, "context", "main.grind"); r.Samples == 0 {
				t.Errorf("no samples: %+v", r)
			}
			sh.refuses(t, 1, []string{"trace", pid, "main.grind", "--duration", "1s"}, release)
		})
	}
}
