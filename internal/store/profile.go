package store

import (
	"fmt"
	"maps"
	"time"

	"github.com/probe/probe/internal/callgraph"
)

// Samples merge if they agree in sampleKey, by the sums of sampleSums.
const (
	sampleKey  = "kind, stack_id, state, endpoint, is_slow, awaited_id, awaited_state"
	sampleSums = `sum(observations)::BIGINT,
		sum(ns0)::BIGINT, sum(ns1)::BIGINT, sum(ns2)::BIGINT, sum(ns3)::BIGINT,
		sum(ns4)::BIGINT, sum(ns5)::BIGINT, sum(ns6)::BIGINT, sum(ns7)::BIGINT`
)

// Profile merges the flushes in scope, into one Sample for each kind, stack,
// state, label and awaited stack. Its Waits are those of each host's newest
// measurement among them, if the scope reaches that measurement's last flush. With
// no flush, the profile is empty.
func (tx *Tx) Profile(scope Scope) (*callgraph.Profile, error) {
	scope, err := tx.narrow(scope)
	if err != nil {
		return nil, err
	}
	where, args := scope.where("f")
	flushes := " FROM flushes f JOIN measurements m USING (measurement_id) WHERE " + where

	p := new(callgraph.Profile)
	var build int32
	var count int64
	err = tx.each(`SELECT min(f.from_time), max(f.to_time), sum(measured_ns)::BIGINT, any_value(build_key), count(*)`+flushes, args, func(r *row) {
		p.From, p.To, p.Measured, build, count = r.time(), r.time(), time.Duration(r.int()), next[int32](r), r.int()
	})
	if err != nil {
		return nil, err
	}
	if count == 0 {
		return p, nil
	}

	stacks := make(Numbering)
	err = tx.each("SELECT "+sampleKey+", "+sampleSums+" FROM samples WHERE flush_id IN (SELECT flush_id"+flushes+
		") GROUP BY ALL ORDER BY "+sampleKey, args, func(r *row) {
		s := callgraph.Sample{
			Kind: callgraph.Kind(next[uint8](r)), Stack: stacks.Of(r.int()), State: callgraph.State(r.text()),
			Label: callgraph.Label{Endpoint: r.text(), Slow: next[bool](r)},
		}
		if awaited, state := r.int(), r.text(); state != "" {
			s.Awaited = callgraph.Awaited{Stack: stacks.Of(awaited), State: callgraph.State(state)}
		}
		s.Count = r.int()
		for fold := range s.Nanos {
			s.Nanos[fold] = r.int()
		}
		p.Samples = append(p.Samples, s)
	})
	if err != nil {
		return nil, err
	}
	err = tx.each(`SELECT stack_id, state, sum(goroutines)::BIGINT, max(longest_ns) FROM waits WHERE flush_id IN (
		SELECT first(flush_id ORDER BY `+newestMeasurementFirst+`, f.to_time DESC, flush_id DESC)`+flushes+` GROUP BY host)
		GROUP BY ALL ORDER BY min(rowid)`, args, func(r *row) {
		p.Waits = append(p.Waits, callgraph.Wait{
			Stack: stacks.Of(r.int()), State: callgraph.State(r.text()),
			Goroutines: int(r.int()), Longest: time.Duration(r.int()),
		})
	})
	if err != nil {
		return nil, err
	}
	if err := tx.readStacks(p, build, stacks); err != nil {
		return nil, err
	}
	return p, nil
}

// Numbering gives consecutive indexes to IDs, in order of appearance.
type Numbering map[int64]int32

// Of returns the index of an ID.
func (n Numbering) Of(id int64) int32 {
	index, ok := n[id]
	if !ok {
		index = int32(len(n))
		n[id] = index
	}
	return index
}

// readStacks fills in the stacks and frames of p.
func (tx *Tx) readStacks(p *callgraph.Profile, build int32, stacks Numbering) error {
	if len(stacks) == 0 {
		return nil
	}
	frames := make(Numbering)
	p.Stacks = make([][]int32, len(stacks))
	err := tx.lookUp("stacks", "stack_id", "frame_ids", build, stacks, func(index int32, r *row) {
		ids := r.ints()
		p.Stacks[index] = make([]int32, len(ids))
		for depth, id := range ids {
			p.Stacks[index][depth] = frames.Of(id)
		}
	})
	if err != nil {
		return err
	}
	p.Frames = make([]callgraph.Frame, len(frames))
	err = tx.lookUp("frames", "frame_id", "function_name, file_path, line_number, start_line, is_inlined, address, module, module_id",
		build, frames, func(index int32, r *row) {
			p.Frames[index] = callgraph.Frame{
				Function: r.text(), File: r.text(), Line: int(r.int()), StartLine: int(r.int()),
				Inlined: next[bool](r), Address: next[uint64](r), Module: r.text(), ModuleID: r.text(),
			}
		})
	if err != nil {
		return err
	}
	if err := p.Check(); err != nil {
		return tx.fail(fmt.Errorf("%w: %w", ErrDamaged, err))
	}
	return nil
}

// lookUp calls fn with the index and the columns of the row of each ID.
func (tx *Tx) lookUp(table, key, columns string, build int32, ids Numbering, fn func(int32, *row)) error {
	found := 0
	err := tx.each("SELECT "+key+", "+columns+" FROM "+table+" WHERE build_key = $1 AND "+key+" IN "+listed("$2"),
		[]any{build, commaList(maps.Keys(ids))}, func(r *row) {
			found++
			fn(ids[r.int()], r)
		})
	if err == nil && found != len(ids) {
		return tx.fail(fmt.Errorf("%w: found %d of %d %s", ErrDamaged, found, len(ids), table))
	}
	return err
}
