package watch

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/target"
)

func TestWatchPastItsLimitWarnsTheLogAndQueries(t *testing.T) {
	program, err := os.ReadFile(fixture.Tool(t, "sleep"))
	path := filepath.Join(t.TempDir(), "sleep")
	if err != nil || os.WriteFile(path, program, 0o755) != nil {
		t.Fatalf("cannot copy sleep: %v", err)
	}
	for range 3 {
		fixture.Background(t, exec.Command(path, "100"))
	}
	var list target.Watchlist
	var logged string
	w, err := New(config.Watch{Target: path}, nil, &list, func(format string, args ...any) { logged += fmt.Sprintf(format, args...) })
	if err != nil {
		t.Fatal(err)
	}
	warnings := func(most int) string {
		w.most = most
		for range 2 {
			for _, in := range w.seek() {
				w.measuring[in] = true
				list.Add(&target.Watched{Service: "shop", PID: in.pid})
			}
		}
		if len(w.measuring) != most {
			t.Fatalf("%d of %d processes are measured", len(w.measuring), most)
		}
		return list.Omitted("shop")
	}
	const want = "1 past the limit of 2"
	if got := warnings(2); !strings.Contains(got, want) || strings.Count(logged, want) != 1 {
		t.Errorf("queries are told %q, and the log has %q", got, logged)
	}
	if got := warnings(3); got != "" {
		t.Errorf("with room for all, queries are told %q", got)
	}
}
