package store

import (
	"database/sql/driver"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/probe/probe/internal/callgraph"
)

// AddProfile adds the samples of periods to a measurement, and replaces the
// measurement's waits with those of the last. A statement costs more than a period's
// rows do, so each serves all the periods.
func (tx *Tx) AddProfile(id int64, periods ...*callgraph.Profile) error {
	if len(periods) == 0 {
		return nil
	}
	type place struct{ period, sample int }
	var places []place
	for i, p := range periods {
		if err := p.Check(); err != nil {
			return tx.fail(err)
		}
		for j := range p.Samples {
			places = append(places, place{i, j})
		}
	}
	build, err := tx.buildOf(id)
	if err != nil {
		return err
	}
	stackIDs, err := tx.putStacks(build, periods)
	if err != nil {
		return err
	}
	before, err := tx.number("SELECT max(flush_id) FROM flushes")
	if err != nil {
		return err
	}
	flushOf := func(period int) int64 { return before + 1 + int64(period) }
	err = tx.appendRows("flushes", len(periods), func(i int, buf []driver.Value) []driver.Value {
		p := periods[i]
		return append(buf, flushOf(i), id, p.From.UTC(), p.To.UTC(), int64(p.Measured), int64(len(p.Samples)))
	})
	if err != nil {
		return err
	}
	err = tx.appendRows("samples", len(places), func(i int, buf []driver.Value) []driver.Value {
		period := places[i].period
		s := &periods[period].Samples[places[i].sample]
		var awaited int64
		if s.Awaited.State != "" {
			awaited = stackIDs[period][s.Awaited.Stack]
		}
		buf = append(buf, flushOf(period), uint8(s.Kind), stackIDs[period][s.Stack], string(s.State),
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
	last := len(periods) - 1
	return tx.appendRows("waits", len(periods[last].Waits), func(i int, buf []driver.Value) []driver.Value {
		w := &periods[last].Waits[i]
		return append(buf, id, flushOf(last), stackIDs[last][w.Stack], string(w.State), int64(w.Goroutines), int64(w.Longest))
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
// It returns the ID of each stack in use, by its period and its index there.
func (tx *Tx) putStacks(build int32, periods []*callgraph.Profile) ([]map[int32]int64, error) {
	frameIDs, stackIDs, stacks := make([][]int64, len(periods)), make([]map[int32]int64, len(periods)), map[int64]entry{}
	for i, p := range periods {
		frameIDs[i], stackIDs[i] = ContentIDs(int64(build), p)
		for stack, id := range stackIDs[i] {
			stacks[id] = entry{int32(i), stack}
		}
	}
	newStacks, err := tx.missing("stacks", "stack_id", build, stacks)
	if err != nil {
		return nil, err
	}
	frames := map[int64]entry{}
	err = tx.appendRows("stacks", len(newStacks), func(i int, buf []driver.Value) []driver.Value {
		at := stacks[newStacks[i]]
		stack := periods[at.period].Stacks[at.index]
		ids := make([]any, len(stack))
		for depth, frame := range stack {
			id := frameIDs[at.period][frame]
			ids[depth], frames[id] = id, entry{at.period, frame}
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
		at := frames[newFrames[i]]
		f := &periods[at.period].Frames[at.index]
		return append(buf, build, newFrames[i], f.Function, f.File, int64(f.Line), int64(f.StartLine), f.Inlined, f.Address, f.Module, f.ModuleID)
	})
}

// entry is where a stack or a frame is among some periods.
type entry struct{ period, index int32 }

// missing returns the keys of wanted that a table lacks.
func (tx *Tx) missing(table, column string, build int32, wanted map[int64]entry) ([]int64, error) {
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
