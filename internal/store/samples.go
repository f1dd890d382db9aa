package store

import (
	"database/sql/driver"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/probe/probe/internal/callgraph"
)

// AddProfile adds one period's samples to a measurement, and replaces the
// measurement's waits with those of p.
func (tx *Tx) AddProfile(id int64, p *callgraph.Profile) error {
	if err := p.Check(); err != nil {
		return tx.fail(err)
	}
	build, err := tx.buildOf(id)
	if err != nil {
		return err
	}
	stackIDs, err := tx.putStacks(build, p)
	if err != nil {
		return err
	}
	flush, err := tx.number("SELECT max(flush_id) FROM flushes")
	if err != nil {
		return err
	}
	flush++
	err = tx.appendRows("flushes", 1, func(_ int, buf []driver.Value) []driver.Value {
		return append(buf, flush, id, p.From.UTC(), p.To.UTC(), int64(p.Measured), int64(len(p.Samples)))
	})
	if err != nil {
		return err
	}
	err = tx.appendRows("samples", len(p.Samples), func(i int, buf []driver.Value) []driver.Value {
		s := &p.Samples[i]
		var awaited int64
		if s.Awaited.State != "" {
			awaited = stackIDs[s.Awaited.Stack]
		}
		buf = append(buf, flush, uint8(s.Kind), stackIDs[s.Stack], string(s.State),
			s.Endpoint, s.Slow, awaited, string(s.Awaited.State), s.Count)
		for _, ns := range s.Nanos {
			buf = append(buf, ns)
		}
		return buf
	})
	if err != nil {
		return err
	}
	if err := tx.exec("DELETE FROM waits WHERE measurement_id = ?", id); err != nil {
		return err
	}
	return tx.appendRows("waits", len(p.Waits), func(i int, buf []driver.Value) []driver.Value {
		w := &p.Waits[i]
		return append(buf, id, flush, stackIDs[w.Stack], string(w.State), int64(w.Goroutines), int64(w.Longest))
	})
}

// ContentIDs hashes the frames of p, and those of its stacks that are in use, with a
// number that stands for the build. It returns the hashes by index in p.
func ContentIDs(build int64, p *callgraph.Profile) (frameIDs []int64, stackIDs map[int32]int64) {
	var buf []byte
	frameIDs = make([]int64, len(p.Frames))
	for i := range p.Frames {
		buf = encodeFrame(buf[:0], build, &p.Frames[i])
		frameIDs[i] = contentID(buf)
	}
	stackIDs = make(map[int32]int64)
	use := func(stack int32) {
		if _, done := stackIDs[stack]; done {
			return
		}
		buf = buf[:0]
		for _, frame := range p.Stacks[stack] {
			buf = binary.LittleEndian.AppendUint64(buf, uint64(frameIDs[frame]))
		}
		stackIDs[stack] = contentID(buf)
	}
	for i := range p.Samples {
		use(p.Samples[i].Stack)
		if awaited := p.Samples[i].Awaited; awaited.State != "" {
			use(awaited.Stack)
		}
	}
	for i := range p.Waits {
		use(p.Waits[i].Stack)
	}
	return frameIDs, stackIDs
}

// putStacks stores those of the stacks in use that are new, with their frames.
// It returns the ID of each stack in use, by its index in p.
func (tx *Tx) putStacks(build int32, p *callgraph.Profile) (map[int32]int64, error) {
	frameIDs, stackIDs := ContentIDs(int64(build), p)
	stacks := make(map[int64]int32, len(stackIDs))
	for stack, id := range stackIDs {
		stacks[id] = stack
	}
	newStacks, err := tx.missing("stacks", "stack_id", build, stacks)
	if err != nil {
		return nil, err
	}
	frames := make(map[int64]int32)
	err = tx.appendRows("stacks", len(newStacks), func(i int, buf []driver.Value) []driver.Value {
		stack := p.Stacks[stacks[newStacks[i]]]
		ids := make([]any, len(stack))
		for depth, frame := range stack {
			ids[depth], frames[frameIDs[frame]] = frameIDs[frame], frame
		}
		return append(buf, build, newStacks[i], ids)
	})
	if err != nil {
		return nil, err
	}
	newFrames, err := tx.missing("frames", "frame_id", build, frames)
	if err != nil {
		return nil, err
	}
	return stackIDs, tx.appendRows("frames", len(newFrames), func(i int, buf []driver.Value) []driver.Value {
		f := &p.Frames[frames[newFrames[i]]]
		return append(buf, build, newFrames[i], f.Function, f.File, int64(f.Line), int64(f.StartLine), f.Inlined, f.Address, f.Module, f.ModuleID)
	})
}

// missing returns the keys of wanted that a table lacks.
func (tx *Tx) missing(table, column string, build int32, wanted map[int64]int32) ([]int64, error) {
	if len(wanted) == 0 {
		return nil, nil
	}
	absent := maps.Clone(wanted)
	err := tx.each("SELECT "+column+" FROM "+table+" WHERE build_key = $1 AND "+column+" IN "+listed("$2"),
		[]any{build, commaList(maps.Keys(wanted))}, func(r *row) { delete(absent, r.int()) })
	return slices.Sorted(maps.Keys(absent)), err
}

// encodeFrame appends the bytes that a frame's ID is the hash of. They are part
// of the store's format.
func encodeFrame(buf []byte, build int64, f *callgraph.Frame) []byte {
	for _, n := range []int64{build, int64(f.Line), int64(f.StartLine), int64(f.Address), int64(len(f.Function)), int64(len(f.Module)), int64(len(f.ModuleID))} {
		buf = binary.AppendVarint(buf, n)
	}
	inlined := byte(0)
	if f.Inlined {
		inlined = 1
	}
	return append(append(buf, inlined), f.Function+f.Module+f.ModuleID+f.File...)
}

func contentID(content []byte) int64 { return int64(xxh3.Hash(content)) }
