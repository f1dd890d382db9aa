package main

import (
	"bytes"
	"runtime"
	"strconv"
	"testing"

	"github.com/probe/probe/internal/api"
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
			if r := ask[api.ContextReply](t, sh, "context", "main.grind"); r.Samples == 0 {
				t.Errorf("no samples: %+v", r)
			}
			sh.refuses(t, 1, []string{"trace", pid, "main.grind", "--duration", "1s"}, release)
		})
	}
}

func TestUnknownReleaseIsNamedAndNotGuessedAt(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	sh, version := newShell(t), runtime.Version()
	future := bytes.ReplaceAll(readFile(t, fixture.Build(t, "aged", fixture.Stripped)), []byte(version), []byte("go1.99"+version[len("go1.99"):]))
	exe := writeExecutable(t, sh.path("future"), bytes.ReplaceAll(future, []byte("\x0catomicstatus"), []byte("\x0cpackedstatus")))
	contains(t, sh.run(t, "index", exe, "--no-source").stderr.String(), "built with Go 1.99")

	pid := strconv.Itoa(fixture.Start(t, exe, "compute").PID)
	j := sh.run(t, "attach", pid, "--duration", "1s", "--no-source")
	contains(t, j.stderr.String(), "built with Go 1.99", "no field atomicstatus", "a newer probe")
	contains(t, j.stdout.String(), "main.grind")
	sh.refuses(t, 1, []string{"trace", pid, "main.grind", "--duration", "1s"}, "Go 1.99")
}
