package duckdb

import (
	"cmp"
	"database/sql/driver"
	"fmt"
	"maps"
	"slices"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
)

// entry locates a stack or a frame: its period, and its index in that period's profile.
type entry struct{ period, index int32 }

// putStacks stores those of the stacks in use that are new, with their frames.
// It returns the ID of each stack in use, by its period and its index there.
func (tx *Tx) putStacks(build int32, periods []*callgraph.Profile) []map[int32]int64 {
	frameIDs, stackIDs, stacks := make([][]int64, len(periods)), make([]map[int32]int64, len(periods)), map[int64]entry{}
	for i, p := range periods {
		frameIDs[i], stackIDs[i] = store.ContentIDs(int64(build), p)
		for stack, id := range stackIDs[i] {
			stacks[id] = entry{int32(i), stack}
		}
	}
	if len(stacks) == 0 {
		return stackIDs
	}
	tx.each("SELECT stack_id FROM stacks WHERE build_key = $1 AND stack_id IN "+unnested("$2"),
		[]any{build, store.CommaList(maps.Keys(stacks))}, func(r *row) { delete(stacks, r.int()) })
	if len(stacks) == 0 {
		return stackIDs
	}

	// The driver takes a list as []any, so each frame's key is put in an interface once.
	frames, keys, outliners := map[int64]entry{}, make([][]any, len(periods)), make([]*callgraph.Outliner, len(periods))
	for _, at := range stacks {
		p := periods[at.period]
		if keys[at.period] == nil {
			keys[at.period], outliners[at.period] = make([]any, len(p.Frames)), p.Outliner()
		}
		for _, frame := range p.Stacks[at.index] {
			if keys[at.period][frame] == nil {
				keys[at.period][frame], frames[frameIDs[at.period][frame]] = int32(0), entry{at.period, frame}
			}
		}
	}
	keyOf := tx.putFrames(build, periods, frames)
	for period := range keys {
		for frame := range keys[period] {
			keys[period][frame] = keyOf[frameIDs[period][frame]]
		}
	}
	ids := slices.Sorted(maps.Keys(stacks))
	var list []any
	tx.appendRows("stacks", len(ids), func(i int, buf []driver.Value) []driver.Value {
		at := stacks[ids[i]]
		stack := periods[at.period].Stacks[at.index]
		list = list[:0]
		for _, frame := range stack {
			list = append(list, keys[at.period][frame])
		}
		return stackRow(buf, build, ids[i], list, outliners[at.period].Outline(stack))
	})
	return stackIDs
}

func stackRow(buf []driver.Value, build int32, id int64, frameKeys []any, outline callgraph.Outline) []driver.Value {
	steps := make([]any, len(outline.Steps))
	for i, step := range outline.Steps {
		steps[i] = step
	}
	return append(buf, build, id, int32(len(frameKeys)), frameKeys, steps, int64(outline.Likeness))
}

// putFrames stores those of some frames that are new, and returns the keys of all by their IDs.
func (tx *Tx) putFrames(build int32, periods []*callgraph.Profile, frames map[int64]entry) map[int64]int32 {
	keyOf := make(map[int64]int32, len(frames))
	tx.each("SELECT frame_id, frame_key FROM frames WHERE build_key = $1 AND frame_id IN "+unnested("$2"),
		[]any{build, store.CommaList(maps.Keys(frames))}, func(r *row) {
			id := r.int()
			keyOf[id] = next[int32](r)
			delete(frames, id)
		})
	if len(frames) == 0 {
		return keyOf
	}
	free := tx.freeFrameKeys(len(frames))
	// The frames of one stack were mostly met one after another, and close keys pack well.
	ids := slices.SortedFunc(maps.Keys(frames), func(a, b int64) int {
		return cmp.Or(cmp.Compare(frames[a].period, frames[b].period), cmp.Compare(frames[a].index, frames[b].index))
	})
	tx.appendRows("frames", len(ids), func(i int, buf []driver.Value) []driver.Value {
		at := frames[ids[i]]
		f := &periods[at.period].Frames[at.index]
		keyOf[ids[i]] = free[i]
		return append(buf, build, ids[i], free[i], f.Function, f.File, int64(f.Line), int64(f.StartLine), f.Inlined, f.Address, f.Module, f.ModuleID)
	})
	return keyOf
}

// freeFrameKeys returns n keys that no frame has. stack_samples keeps a list with a place
// for every key, so the gaps that retention leaves are filled once they are half of it.
func (tx *Tx) freeFrameKeys(n int) (keys []int32) {
	var used, last int64
	tx.each("SELECT count(*), max(frame_key)::BIGINT FROM frames", nil, func(r *row) { used, last = r.int(), r.int() })
	if last > 2*used {
		tx.each(fmt.Sprintf("SELECT range::INTEGER FROM range(1, %d) ANTI JOIN frames ON frame_key = range ORDER BY range LIMIT %d", last, n),
			nil, func(r *row) { keys = append(keys, next[int32](r)) })
	}
	for len(keys) < n {
		last++
		keys = append(keys, int32(last))
	}
	return keys
}

// readStacks fills in the stacks and frames of p.
func (tx *Tx) readStacks(p *callgraph.Profile, build int32, stacks store.Numbering) {
	if len(stacks) == 0 {
		return
	}
	frames := make(store.Numbering)
	p.Stacks = make([][]int32, len(stacks))
	tx.lookUp("stacks", "stack_id", "frame_keys", build, stacks, func(index int32, r *row) {
		p.Stacks[index] = listOf[int32](r)
		for depth, key := range p.Stacks[index] {
			p.Stacks[index][depth] = frames.Of(int64(key))
		}
	})
	p.Frames = make([]callgraph.Frame, len(frames))
	tx.lookUp("frames", "frame_key::BIGINT", "function_name, file_path, line_number, start_line, is_inlined, address, module, module_id",
		build, frames, func(index int32, r *row) {
			p.Frames[index] = callgraph.Frame{
				Function: r.text(), File: r.text(), Line: int(r.int()), StartLine: int(r.int()),
				Inlined: next[bool](r), Address: next[uint64](r), Module: r.text(), ModuleID: r.text(),
			}
		})
	if err := p.Check(); err != nil {
		tx.check(fmt.Errorf("%w: %w", store.ErrDamaged, err))
	}
}

// lookUp calls fn with the index and the columns of the row of each ID.
func (tx *Tx) lookUp(table, key, columns string, build int32, ids store.Numbering, fn func(int32, *row)) {
	found := 0
	tx.each("SELECT "+key+", "+columns+" FROM "+table+" WHERE build_key = $1 AND "+key+" IN "+unnested("$2"),
		[]any{build, store.CommaList(maps.Keys(ids))}, func(r *row) {
			found++
			fn(ids[r.int()], r)
		})
	if found != len(ids) {
		tx.check(fmt.Errorf("%w: found %d of %d %s", store.ErrDamaged, found, len(ids), table))
	}
}
