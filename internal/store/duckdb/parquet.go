package duckdb

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/internal/store"
)

// extracts has each table's condition, over the variables that Parquet sets.
var extracts = map[string]string{
	"stack_samples":       `service_name = getvariable('service') AND build_id = getvariable('build') AND getvariable('host') IN ('', host) AND "timestamp" > getvariable('since') AND (getvariable('focus') IS NULL OR list_has_any(stack, getvariable('focus')))`,
	"functions":           `service_name = getvariable('service') AND wanted(function_name)`,
	"call_graph":          `service_name = getvariable('service') AND wanted(caller_name) AND wanted(callee_name)`,
	"function_metrics":    `service_name = getvariable('service') AND build_id = getvariable('build') AND getvariable('host') IN ('', host) AND "timestamp" > getvariable('since') AND wanted(function_name)`,
	"endpoint_metrics":    `service_name = getvariable('service') AND coalesce(build_id = getvariable('build'), true) AND getvariable('host') IN ('', host) AND "timestamp" > getvariable('since')`,
	"cross_service_calls": `caller_service = getvariable('service')`,
}

// newScratch returns a file in memory, which is the only one that DuckDB is
// allowed to write while it exports.
func newScratch() (*os.File, error) {
	fd, err := unix.MemfdCreate("parquet", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	return os.NewFile(uintptr(fd), fmt.Sprintf("/proc/self/fd/%d", fd)), nil
}

// Parquet returns some tables as Parquet files, by name.
func (s *Store) Parquet(ctx context.Context, x store.Extract) (files map[string][]byte, err error) {
	files = map[string][]byte{}
	return files, s.use(ctx, exporting, func(tx *Tx) error {
		list := func(names []string) string {
			for i := range names {
				names[i] = store.Storable(names[i])
			}
			text, _ := json.Marshal(names) // strings always encode
			return string(text)
		}
		for _, variable := range []struct {
			name, value string
			arg         any
		}{
			{"service", "?", x.Service}, {"build", "?", x.BuildID}, {"host", "?", x.Host}, {"since", "?::TIMESTAMP", x.From},
			{"contribution_window", "to_microseconds(?::BIGINT)", x.Window.Microseconds()},
			{"focus", `from_json(?, '["VARCHAR"]')`, list(x.Focus)}, {"functions", `from_json(?, '["VARCHAR"]')`, list(x.Functions)},
		} {
			tx.exec("SET VARIABLE "+variable.name+" = (SELECT "+variable.value+")", variable.arg)
		}
		// A row group is made in memory, and only without an order can its bytes be bounded.
		tx.exec(`SET preserve_insertion_order = false; CREATE TEMP MACRO wanted(name) AS getvariable('functions') IS NULL OR list_contains(getvariable('functions'), name)`)
		for _, table := range x.Tables {
			condition, known := extracts[table]
			if !known {
				return fmt.Errorf("there is no table %q to export", table)
			}
			tx.exec("COPY (FROM " + table + " WHERE " + condition + ") TO '" + tx.scratch.Name() + "' (FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE_BYTES '16MB', USE_TMP_FILE false)")
			content, err := io.ReadAll(io.NewSectionReader(tx.scratch, 0, 1<<62))
			tx.check(err)
			files[table] = content
		}
		return tx.err()
	})
}
