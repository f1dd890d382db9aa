package duckdb

import (
	"database/sql/driver"
	"fmt"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
)

// convertStacks moves the stacks of format 1 into the table of format 2, a page at a
// time. Their IDs stay the same, so the samples need no change.
func (tx *Tx) convertStacks() error {
	var names []string
	var keys []any
	frames := map[int64]int32{} // indexes into those, by ID
	err := tx.each("SELECT frame_id, frame_key, function_name FROM frames", nil, func(r *row) {
		frames[r.int()] = int32(len(names))
		keys, names = append(keys, next[int32](r)), append(names, r.text())
	})
	if err != nil {
		return err
	}
	outliner := callgraph.NewOutliner(len(names), func(frame int) string { return names[frame] })
	end, err := tx.number("SELECT max(rowid) + 1 FROM format1_stacks")
	if err != nil {
		return err
	}
	const page = 2048
	for from := int64(0); from < end; from += page {
		var rows [][]driver.Value
		err := tx.each(fmt.Sprintf("SELECT build_key, stack_id, frame_ids FROM format1_stacks WHERE rowid >= %d AND rowid < %d", from, from+page), nil, func(r *row) {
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
		if err != nil {
			return err
		}
		if err := tx.appendRows("stacks", len(rows), func(i int, _ []driver.Value) []driver.Value { return rows[i] }); err != nil {
			return err
		}
	}
	return tx.exec("DROP TABLE format1_stacks")
}
