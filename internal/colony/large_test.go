package colony

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/ingest"
	"github.com/probe/probe/internal/store"
)

func TestPeriodTooLargeForOneReportArrivesInParts(t *testing.T) {
	fixture.Slow(t)
	t.Parallel()
	c, host := startColony(t), newHost("a", "v1")
	a := newAgent(t, c.direct(), fleetToken, t.TempDir(), roomy).run(t, host)
	period := host.flush(5).Periods[0]
	p := &callgraph.Profile{From: period.Traffic.From, To: period.Traffic.To, Measured: time.Second}
	const file = 16 << 10
	for i := range int32(maxBatchBytes/file + 1) {
		p.Frames = append(p.Frames, callgraph.Frame{Function: "main.pay", File: strings.Repeat("f", file), Line: int(i)})
		p.Stacks = append(p.Stacks, []int32{i})
		p.Samples = append(p.Samples, callgraph.Sample{Stack: i, State: callgraph.Running, Count: 1, Nanos: callgraph.Folds{1e6}})
	}
	period.Profile = p
	for _, periods := range store.Split([]store.Period{period}) {
		f := host.flush(0)
		f.Periods = periods
		a.Report(f)
	}
	a.drain(t)
	c.wantCheckouts(t, 5)
	reply, err := c.engine.SQL(t.Context(), "SELECT count(*) FROM stack_samples")
	if check(t, err); reply.Rows[0][0] != int64(len(p.Samples)) {
		t.Errorf("%v samples of %d arrived", reply.Rows, len(p.Samples))
	}
}

func TestBacklogOfTheFirstReleaseIsDelivered(t *testing.T) {
	t.Parallel()
	c := startColony(t, func(settings *config.Config) { settings.Colony.Discovery.FunctionRegistry.RetentionDays = 100 * 365 })
	accept[map[string]any](t, c, reportFunctions, released[ingest.FunctionsReport](t, "functions-1.json")...)
	dir := t.TempDir()
	packer, err := zstd.NewWriter(nil)
	check(t, err)
	check(t, os.WriteFile(filepath.Join(dir, "agent.json"), []byte(`{"agent":"OLD"}`), 0o600))
	for i, value := range released[store.Flush](t, "batch-1.jsonl") {
		line := value.(json.RawMessage)
		check(t, os.WriteFile(filepath.Join(dir, fmt.Sprintf("%020d-%d-1-2.zst", i, len(line))), packer.EncodeAll(line, nil), 0o600))
	}
	newAgent(t, c.direct(), fleetToken, dir, roomy).run(t, newHost("a", "v1")).drain(t)
	c.wantCheckouts(t, 40)
	if got := c.hub.Stats().Flushes; got[ingest.Stored] != 3 {
		t.Errorf("the receipts are %v, want 3 stored", got)
	}
}
