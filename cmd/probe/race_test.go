package main

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/probe/probe/internal/fixture"
)

// buildServer returns the probe that runs as a daemon, an agent, a colony, the page's server or
// MCP's. It has the race detector if the tests do. The commands that end by themselves run the
// same engine with less at once, so they are spared the time.
var buildServer = sync.OnceValues(func() (string, error) {
	if !fixture.UnderRace() {
		return buildProbe()
	}
	path := filepath.Join(sharedDir, "checked", "probe")
	if err := os.Mkdir(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	return path, fixture.BuildProbe(path, append(raceFlags(), withoutDebugData)...)
})

// raceFlags build probe with the race detector, but leave the analysis of binaries and source
// as it is. Checking that makes every test's indexing seven times as slow, and those packages
// have their own tests of what they do concurrently.
func raceFlags() []string {
	const internal = "github.com/probe/probe/internal/"
	flags := []string{"-race"}
	for _, pattern := range []string{
		internal + "disasm", internal + "dwarf/...", internal + "static/...", internal + "search", "golang.org/x/arch/...", "golang.org/x/tools/...", "go/...",
	} {
		flags = append(flags, "-gcflags="+pattern+"=-race=false")
	}
	return flags
}

// raceLogs is the directory in which every process of probe's leaves its race reports.
// An exit status would not do, since a daemon is usually killed.
func raceLogs() string { return filepath.Join(sharedDir, "races") }

// raceOptions returns the variable that makes a process log its races under the name
// of a test. Without the second option, each process would sleep for a second at its end.
func raceOptions(t *testing.T) string {
	return fmt.Sprintf(`GORACE=log_path="%s" atexit_sleep_ms=0`, filepath.Join(raceLogs(), url.PathEscape(t.Name())))
}

// raceReports returns an error that quotes all reports, if there are any.
func raceReports() error {
	logs, err := os.ReadDir(raceLogs())
	if err != nil || len(logs) == 0 {
		return err
	}
	var reports []byte
	for _, log := range logs {
		text, err := os.ReadFile(filepath.Join(raceLogs(), log.Name()))
		if err != nil {
			return err
		}
		reports = fmt.Appendf(reports, "\n%s:\n%s", log.Name(), text)
	}
	return fmt.Errorf("the race detector reported in %d processes, which are named by test and pid:%s", len(logs), reports)
}
