package static

import (
	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
)

// typicalLength is a little under the mean size of an instruction, in bytes.
// Allocating for the largest function at once saves many copies if that has megabytes.
const typicalLength = 4

// scan adds the edges and literals that one of bin.Funcs shows.
func (s *scanner) scan(index int) {
	body, id, first := &s.bin.Funcs()[index], s.ids[index], len(s.edges)
	s.addInlined(body, id)
	s.decode(body)
	if body.Flags&dwarf.FuncNative != 0 {
		s.scanNative(body, id)
	} else {
		s.addCalls(body, id)
		found := s.flow.Scan(index, &s.code)
		s.addSites(id, found.Calls)
		s.addLiterals(id, found)
	}
	// Most repeats are within one body; dropping them now keeps the list short.
	s.edges = s.edges[:first+len(MergeEdges(s.edges[first:]))]
}

// decode reads a body's instructions, with its calls going past trampolines.
func (s *scanner) decode(body *dwarf.Func) {
	// An error is ignored. The calls before the bytes that do not decode are real, and
	// probes are never placed from an index.
	_ = s.code.Decode(s.bin.Arch, s.bin.Code(body), body.Entry)
	s.code.BypassTrampolines(s.bin)
}

// operation returns the first step of the i'th instruction. It is valid until the next call.
func (s *scanner) operation(i int) *disasm.Operation {
	s.operations = s.code.Operations(s.operations, i)
	return &s.operations[0]
}

// addCalls adds the calls with a fixed callee.
func (s *scanner) addCalls(body *dwarf.Func, outer int32) {
	s.locator = *s.bin.Locator(body)
	s.deferBits = -1
	var statements []statement
	runsDefers, registersDefers := false, false
	for i := range s.code.Insts {
		in := &s.code.Insts[i]
		// A jump within the function, even to its entry, is not a call.
		if in.Target == 0 || in.Op != disasm.Call && body.Entry <= in.Target && in.Target < body.End {
			continue
		}
		callee, ok := s.entryAt(in.Target)
		if !ok {
			continue
		}
		switch s.roles[callee] {
		case ordinary:
			// An ABI wrapper has the name of its body, but its calls are not the body's.
			if inlined, line := s.locator.At(in.Addr); inlined >= 0 || body.Flags&dwarf.FuncABIWrapper == 0 {
				s.addEdge(s.owner(inlined, outer), callee, Direct, line)
			}
			if in.Op != disasm.Call && body.Flags&dwarf.FuncAssembly != 0 {
				s.jumps = append(s.jumps, Edge{Caller: outer, Callee: callee})
			}
		case startsGoroutine:
			statements = append(statements, statement{in.Addr, Go})
		case registersDefer:
			statements, registersDefers = append(statements, statement{in.Addr, Defer}), true
		case runsDeferred:
			runsDefers = true
		}
	}
	if runsDefers && !registersDefers {
		statements = s.appendOpenCodedDefers(statements)
	}
	if len(statements) > 0 {
		s.addStatements(outer, statements)
	}
}

// followJumps adds edges from the callers of an assembly function to the functions that it
// jumps to. A jump leaves no frame, so those are the edges that stacks show.
func (s *scanner) followJumps() {
	const maxJumps = 4 // from one function
	jumps, n := Index{Edges: MergeEdges(s.jumps)}, len(s.edges)
	for i := range n {
		if e := s.edges[i]; s.functions[e.Callee].Flags&Assembly != 0 && s.functions[e.Caller].Flags&Assembly == 0 {
			onward := jumps.EdgesFrom(e.Callee)
			for _, jump := range onward[:min(len(onward), maxJumps)] {
				e.Callee = jump.Callee
				s.edges = append(s.edges, e)
			}
		}
	}
}

// entryAt returns the function that starts at an address.
func (s *scanner) entryAt(addr dwarf.Addr) (int32, bool) {
	if i, ok := s.flow.FuncAt(addr); ok {
		return s.ids[i], true
	}
	return 0, false
}
