package duckdb

import (
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/probe/probe/internal/store"
)

func TestQueryValuesEncodeAsJSON(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	const uuid = "123e4567-e89b-12d3-a456-426614174000"
	var columns, want []string
	for _, c := range [][2]string{
		{"NULL", "null"},
		{"1::HUGEINT << 100", "1267650600228229401496703205376"},
		{"-12.5::DECIMAL(30,3)", "-12.5"},
		{"'" + uuid + "'::UUID", `"` + uuid + `"`},
		{"['" + uuid + "'::UUID]", `["` + uuid + `"]`},
		{"INTERVAL '14 months 3 days 90 seconds'", `"14mo 3d 1m30s"`},
		{"MAP {1: 'nan'::DOUBLE}", `{"1":"NaN"}`},
		{"{'a': ['-inf'::FLOAT, 0.1::FLOAT]}", `{"a":["-Inf",0.1]}`},
		{`'a\x00\xFF'::BLOB`, `"a\\x00\\xff"`},
		{"DATE '2026-03-01'", `"2026-03-01"`},
		{"TIME '01:02:03'", `"01:02:03"`},
		{"TIMESTAMP '12026-03-01'", `"12026-03-01T00:00:00Z"`},
		{"TIMESTAMPTZ '2026-03-01 09:00:00+09'", `"2026-03-01T00:00:00Z"`},
		{`'{"a":1}'::JSON`, `{"a":1}`},
		{"union_value(n := 2)", "2"},
	} {
		columns, want = append(columns, c[0]), append(want, c[1])
	}
	got := must(json.Marshal(rowsOf(t, s, "SELECT "+strings.Join(columns, ", "))[0]))
	same(t, "row", string(got), "["+strings.Join(want, ",")+"]")
}

func TestQueryCountsOmittedRows(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	same(t, "table", must(s.Query(t.Context(), "SELECT range AS n FROM range(5000) ORDER BY n DESC; -- it's done", 2)),
		&store.Table{Columns: []string{"n"}, Rows: [][]any{{int64(4999)}, {int64(4998)}}, Omitted: 4998})
	for _, sql := range []string{"SHOW TABLES", "DESCRIBE call_graph", "SUMMARIZE builds"} {
		if len(rowsOf(t, s, sql)) < 5 {
			t.Errorf("%s gave too few rows", sql)
		}
	}
	if _, err := s.Query(t.Context(), "SELECT nonesuch FROM functions", 1); err == nil || !strings.Contains(err.Error(), "nonesuch") {
		t.Errorf("unknown column: %v", err)
	}
}

func TestQueryEndsWithItsContext(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if _, err := s.Query(ctx, "FROM range(1000000000000)", 1); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestQueryCannotWrite(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	write(t, s, func(tx *Tx) { begin(t, tx, "shop", "b", noon) })
	dir := filepath.Dir(s.opts.Path)
	before := snapshot(t, dir)
	for _, sql := range []string{
		"DELETE FROM measurements",
		"DROP VIEW functions",
		"SELECT 1; DELETE FROM measurements",
		"COPY builds TO '" + dir + "/out.csv'",
		"COPY builds TO '" + s.opts.Path + "' (USE_TMP_FILE false)",
		"EXPLAIN ANALYZE COPY builds TO '" + s.opts.Path + "' (USE_TMP_FILE false)",
		"EXPORT DATABASE '" + dir + "/out'",
		"ATTACH '" + dir + "/other.duckdb'",
		"SET enable_external_access = true",
		"",
	} {
		if _, err := s.Query(t.Context(), sql, 0); err == nil || !errors.Is(err, store.ErrNotSelect) && !strings.Contains(err.Error(), "read-only") {
			t.Errorf("%q: got %v", sql, err)
		}
	}
	same(t, "files", snapshot(t, dir), before)
	same(t, "settings", rowsOf(t, s, `SELECT current_setting('autoinstall_known_extensions'),
		current_setting('autoload_known_extensions'), current_setting('enable_external_access')`), [][]any{{false, false, false}})
}
