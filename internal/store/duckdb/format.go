package duckdb

import (
	"database/sql/driver"
	"embed"
	"errors"
	"fmt"
	"io/fs"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
)

// formatVersion is the number of the last migration, which may be in several files.
// A change to the views needs a new one too, or existing stores would keep the old views.
const formatVersion = 2

// The views are replaced after every migration, in the order of their files' names.
//
//go:embed migrations/*.sql views/*.sql
var scripts embed.FS

// version returns the format of the open database, or an error if this probe
// must leave it alone.
func (tx *Tx) version() (int, error) {
	var version int64
	err := tx.scan("SELECT version::BIGINT FROM probe_format", nil, func(r *row) { version = r.int() })
	var duck *duckdb.Error
	switch {
	case errors.As(err, &duck) && (duck.Type == duckdb.ErrorTypeCatalog || duck.Type == duckdb.ErrorTypeBinder):
		return 0, store.ErrOtherDatabase
	case err != nil:
		return 0, err
	case version < 1:
		return 0, store.ErrOtherDatabase
	case version > formatVersion:
		return 0, fmt.Errorf("%w (format %d; this one knows %d)", store.ErrNewer, version, formatVersion)
	}
	return int(version), nil
}

// migrate brings a database from the given format, 0 if it is new, to the present one.
// It is one transaction, so a crash leaves the old format or the new.
func (tx *Tx) migrate(from int) error {
	tx.limitMemory(exporting)
	tx.exec("BEGIN")
	for version := from + 1; version <= formatVersion; version++ {
		tx.runScripts(fmt.Sprintf("migrations/%03d_*.sql", version))
		if version == 2 { // which SQL alone cannot finish
			tx.convertStacks()
		}
	}
	tx.runScripts("views/*.sql")
	tx.exec(fmt.Sprintf("DELETE FROM probe_format; INSERT INTO probe_format VALUES (%d); COMMIT; CHECKPOINT; %s", formatVersion, releaseMemory))
	return tx.failed // withOpen explains it
}

// runScripts runs those that match a pattern, in the order of their names.
func (tx *Tx) runScripts(pattern string) {
	names, err := fs.Glob(scripts, pattern)
	tx.check(err)
	var script []byte
	for _, name := range names {
		text, err := scripts.ReadFile(name)
		tx.check(err)
		script = append(append(script, text...), '\n')
	}
	tx.exec(string(script))
}

// convertStacks moves the stacks of format 1 into the table of format 2, a page at a
// time. Their IDs stay the same, so the samples need no change.
func (tx *Tx) convertStacks() {
	var names []string
	var keys []any
	frames := map[int64]int32{} // indexes into those, by ID
	tx.each("SELECT frame_id, frame_key, function_name FROM frames", nil, func(r *row) {
		frames[r.int()] = int32(len(names))
		keys, names = append(keys, next[int32](r)), append(names, r.text())
	})
	outliner := callgraph.NewOutliner(len(names), func(frame int) string { return names[frame] })
	end := tx.number("SELECT max(rowid) + 1 FROM format1_stacks")
	const page = 2048
	for from := int64(0); from < end; from += page {
		var rows [][]driver.Value
		tx.each(fmt.Sprintf("SELECT build_key, stack_id, frame_ids FROM format1_stacks WHERE rowid >= %d AND rowid < %d", from, from+page), nil, func(r *row) {
			build, id, frameIDs := next[int32](r), r.int(), r.ints()
			stack, list := make([]int32, len(frameIDs)), make([]any, len(frameIDs))
			for depth, frameID := range frameIDs {
				frame, found := frames[frameID]
				if !found {
					r.err = fmt.Errorf("%w: a stack names a frame that is not stored", store.ErrDamaged)
					return
				}
				stack[depth], list[depth] = frame, keys[frame]
			}
			rows = append(rows, stackRow(nil, build, id, list, outliner.Outline(stack)))
		})
		tx.appendRows("stacks", len(rows), func(i int, _ []driver.Value) []driver.Value { return rows[i] })
	}
	tx.exec("DROP TABLE format1_stacks")
}
