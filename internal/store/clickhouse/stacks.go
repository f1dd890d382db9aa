package clickhouse

import (
	"fmt"
	"maps"
	"slices"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
)

// newStacks holds the rows of the stacks and frames that are not yet written.
// Each is written anew in every week that uses it, so old weeks can be dropped whole.
type newStacks struct {
	cache          *writeCache
	added          map[int64]struct{}
	stacks, frames rows
}

// add returns the ID of each stack in use, by its index in p.
func (n *newStacks) add(build int64, p *callgraph.Profile) map[int32]int64 {
	frameIDs, stackIDs := store.ContentIDs(build, p)
	for stack, id := range stackIDs {
		if !n.claim(id) {
			continue
		}
		n.stacks.int(n.cache.week, build, id).length(len(p.Stacks[stack]))
		for _, frame := range p.Stacks[stack] {
			n.stacks.int(frameIDs[frame])
			if f := &p.Frames[frame]; n.claim(frameIDs[frame]) {
				n.frames.int(n.cache.week, build, frameIDs[frame]).text(f.Function, f.File).int(int64(f.Line), int64(f.StartLine)).
					bool(f.Inlined).int(int64(f.Address)).text(f.Module, f.ModuleID)
			}
		}
	}
	return stackIDs
}

// claim reports whether an ID needs a row, and notes that it is getting one.
func (n *newStacks) claim(id int64) bool {
	if _, found := n.cache.content[id]; found {
		return false
	}
	_, found := n.added[id]
	n.added[id] = struct{}{}
	return !found
}

// readStacks fills in the stacks and frames of p. One that the server has lost,
// as it can when its power fails, becomes a callgraph.CutFrame.
func (s *session) readStacks(p *callgraph.Profile, buildID string, stacks store.Numbering) {
	if len(stacks) == 0 {
		return
	}
	frameIDs := make([][]int64, len(stacks))
	missing := s.lookUp("stacks", "frame_ids", buildID, stacks, func(index int32, r *row) { frameIDs[index] = array(r, r.int) })
	frames := store.Numbering{}
	p.Stacks = make([][]int32, len(stacks))
	for i, ids := range frameIDs {
		if len(ids) == 0 {
			ids = []int64{0}
		}
		p.Stacks[i] = make([]int32, len(ids))
		for depth, id := range ids {
			p.Stacks[i][depth] = frames.Of(id)
		}
	}
	p.Frames = slices.Repeat([]callgraph.Frame{{Function: callgraph.CutFrame}}, len(frames))
	more := s.lookUp("frames", "function_name, file_path, line_number, start_line, is_inlined, address, module, module_id", buildID, frames, func(index int32, r *row) {
		p.Frames[index] = callgraph.Frame{
			Function: r.text(), File: r.text(), Line: int(r.int()), StartLine: int(r.int()),
			Inlined: r.bool(), Address: uint64(r.int()), Module: r.text(), ModuleID: r.text(),
		}
	})
	if s.err() == nil && missing+more > 0 {
		s.log("ClickHouse at %s has lost stacks of build %q; they are shown as %s", s.client, buildID, callgraph.CutFrame)
	}
}

// lookUp calls fn with the index and the columns of the row of each ID.
func (s *session) lookUp(table, columns, buildID string, ids store.Numbering, fn func(int32, *row)) (missing int) {
	missing = len(ids)
	s.each(fmt.Sprintf("SELECT id, %s FROM %s WHERE build = %d AND %s LIMIT 1 BY id", columns, table, keyOf(buildID), in("id", slices.Collect(maps.Keys(ids)))), func(r *row) {
		missing--
		fn(ids[r.int()], r)
	})
	return missing
}
