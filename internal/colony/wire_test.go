package colony

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/ingest"
	"github.com/probe/probe/internal/store"
)

// The files in testdata are what the first agents send. Those agents stay in use, so
// a new format adds files and changes none.

// released returns a file's objects, and fails if decoding them as T loses anything.
func released[T any](t *testing.T, name string) (values []any) {
	text, err := os.ReadFile(filepath.Join("testdata", name))
	check(t, err)
	for line := range bytes.Lines(text) {
		var typed T
		var sent, understood any
		check(t, json.Unmarshal(line, &typed))
		again, err := json.Marshal(typed)
		check(t, err)
		check(t, json.Unmarshal(line, &sent))
		check(t, json.Unmarshal(again, &understood))
		if diff := cmp.Diff(sent, onlyFieldsOf(sent, understood)); diff != "" {
			t.Errorf("%s is no longer understood as it was:\n%s", name, diff)
		}
		values = append(values, json.RawMessage(line))
	}
	return values
}

// onlyFieldsOf removes from value the fields that were added since old was written.
func onlyFieldsOf(old, value any) any {
	switch value := value.(type) {
	case map[string]any:
		fields, _ := old.(map[string]any)
		for name := range value {
			if value[name] = onlyFieldsOf(fields[name], value[name]); fields[name] == nil {
				delete(value, name)
			}
		}
	case []any:
		items, _ := old.([]any)
		for i := range min(len(items), len(value)) {
			onlyFieldsOf(items[i], value[i])
		}
	}
	return value
}

func TestReportsOfTheFirstReleaseAreAccepted(t *testing.T) {
	t.Parallel()
	c := startColony(t, func(settings *config.Config) { settings.Colony.Discovery.FunctionRegistry.RetentionDays = 100 * 365 })
	receipt := accept[map[string]any](t, c, reportFunctions, released[ingest.FunctionsReport](t, "functions-1.json")...)
	want := map[string]any{"registered": 2.0, "updated": 0.0, "known": true, "wanted": false}
	if diff := cmp.Diff(want, onlyFieldsOf(want, receipt)); diff != "" {
		t.Error(diff)
	}
	reply := accept[map[string]any](t, c, reportMeasurements, released[store.Flush](t, "batch-1.jsonl")...)
	stored := map[string]any{"status": "stored"}
	want = map[string]any{"receipts": []any{stored, stored, stored}}
	if diff := cmp.Diff(want, onlyFieldsOf(want, reply)); diff != "" {
		t.Error(diff)
	}
	c.wantCheckouts(t, 40)
}

func TestFieldsOfALaterReleaseArePassedOver(t *testing.T) {
	flushes, err := decode[store.Flush]([]byte(`{"allocations": [{"bytes": 1}], "sequence": 3}`), 1)
	if err != nil || flushes[0].Sequence != 3 {
		t.Errorf("got %+v, %v", flushes, err)
	}
}
