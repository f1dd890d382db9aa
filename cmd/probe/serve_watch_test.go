package main

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

func isWatched(t *testing.T, sh shell) bool {
	t.Helper()
	return slices.ContainsFunc(ask[api.ServicesReply](t, sh, "services").Services, func(s api.Service) bool { return s.Watched })
}

func TestWatchFollowsARestartAndANewBuild(t *testing.T) {
	t.Parallel()
	// The path is this test's alone, and a log must not pass its escape on.
	path := newShell(t).path("desk\x1b[31m")
	d := startServing(t, "serve: {flush_interval: 1h}", "--watch", path, "--service", "front")
	// Only this line of the log has the path.
	fixture.Eventually(t, "the daemon has looked for it", func() bool { return strings.Contains(d.stderr.String(), "waiting for") })
	root := d.as(t, 0)
	var desk *fixture.Program
	var builds []string
	for i, mode := range []fixture.Mode{fixture.Default, fixture.Default, fixture.Stripped} {
		if desk != nil {
			desk.Kill()
			check(t, os.Remove(path))
		}
		desk = fixture.Start(t, writeExecutable(t, path, readFile(t, built(t, "desk", mode))), "serve")
		fixture.Eventually(t, "the daemon measures it", func() bool {
			s := ask[api.ServicesReply](t, root, "services").Services
			if len(s) != 1 || !s[0].Watched || s[0].Measurements <= i || s[0].Functions == 0 {
				return false
			}
			builds = append(builds, s[0].BuildID)
			return true
		})
		awaitCustomers(t, desk, 50)
	}
	if builds[0] != builds[1] || builds[1] == builds[2] {
		t.Errorf("the builds were %q", builds)
	}

	// No flush is due, so what is stored of the last build was stored at the end.
	d.terminate(t)
	d.leftNothing(t, desk)
	for _, build := range builds[1:] {
		r := ask[api.ContextReply](t, d.own, "context", "main.serve", "--service", "front", "--build", build)
		if c := calleeNamed(t, r.Calls, "main.lookUp"); r.BuildID != build || c.Evidence == "static" {
			t.Errorf("build %s has %+v", build, c)
		}
	}
	if log := d.stderr.String(); strings.Contains(log, "\x1b") || !strings.Contains(log, `desk\u001b[31m`) {
		t.Errorf("the log is %q", log)
	}
	d.own.start(t, nil, "serve", "--config", "daemon.yaml", "--watch", noSuchPID).exits(t, 1)
}
