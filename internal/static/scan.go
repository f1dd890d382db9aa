package static

import (
	"fmt"
	"slices"
	"strings"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/static/dataflow"
)

// releaseEvery is how many bytes of code are read before the file's pages are
// given back, so that they do not add up in the resident set.
const releaseEvery = 4 << 20

// A scanner builds an index from a binary. Until finish sorts the functions,
// edges refer to them in the order in which they were met.
type scanner struct {
	bin       *dwarf.Binary
	functions []Function
	roles     []role // for each of functions
	byName    map[string]int32
	ids       []int32 // for each of bin.Funcs, its index in functions
	edges     []Edge
	jumps     []Edge  // from assembly to assembly
	copies    []int32 // for each of functions, how often it was inlined

	native *nativeTables // nil if all the code is Go

	flow     *dataflow.Program
	sites    []Edge // the indirect calls, without their callees
	literals literalTable

	// These describe the function being scanned, and are kept to be reused.
	code       disasm.Body
	operations []disasm.Operation
	inlined    []dwarf.InlinedCall
	deferBits  int32 // where the frame has the bits of open-coded defers, or -1
	locator    dwarf.Locator
	lastLines  []int32
	owners     []int32 // for each inlined call, the function that its code belongs to
}

// FromMachineCode indexes a binary without its source: every function with its
// literals, its direct and inlined calls, and the likely targets of the others.
func FromMachineCode(bin *dwarf.Binary) (*Index, error) {
	funcs := bin.Funcs()
	expected := len(funcs) + len(funcs)/4 // some exist only inlined
	s := &scanner{
		bin: bin, ids: make([]int32, len(funcs)), byName: make(map[string]int32, expected),
		functions: make([]Function, 0, expected), edges: make([]Edge, 0, 5*len(funcs)),
		literals: literalTable{
			uses: make([]literalUse, 0, len(funcs)), reads: make([]variableRead, 0, len(funcs)),
			ids: map[string]int32{}, copies: map[ownedText]int32{},
		},
	}
	x := &Index{Build: Describe(bin)}
	var owned []ownedText
	err := bin.Guard(func() error {
		s.flow = dataflow.New(bin)
		largest := dwarf.Addr(0)
		for i := range funcs {
			s.ids[i], largest = s.addBody(&funcs[i]), max(largest, funcs[i].End-funcs[i].Entry)
		}
		s.code.Insts = make([]disasm.Inst, 0, largest/typicalLength)
		if slices.ContainsFunc(funcs, func(f dwarf.Func) bool { return f.Flags&dwarf.FuncNative != 0 }) {
			s.prepareNative()
		}
		read := dwarf.Addr(0)
		for i := range funcs {
			s.scan(i)
			read += funcs[i].End - funcs[i].Entry
			if read > releaseEvery {
				bin.Release()
				read = 0
			}
		}
		s.byName, s.code, owned = nil, disasm.Body{}, s.ownedLiterals()
		s.literals = literalTable{texts: s.literals.texts}
		s.addIndirect()
		s.flow = nil
		s.followJumps()
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("indexing: %w", err)
	}
	bin.Release()
	s.finish(x, owned)
	if err := bin.Guard(func() error { x.addRoutes(bin); return nil }); err != nil {
		return nil, fmt.Errorf("indexing: %w", err)
	}
	x.Build.OwnCode = x.FindOwnCode(LocalModules(bin))
	return x, nil
}

// intern returns the index of the function with a name, which it adds if it is new.
func (s *scanner) intern(name string, native bool) (id int32, isNew bool) {
	if id, ok := s.byName[name]; ok {
		return id, false
	}
	f := Function{Name: name}
	if native {
		f.Flags |= Native
	} else {
		parts := dwarf.ParseName(name)
		f.Package = parts.Package
		if parts.Exported() {
			f.Flags |= Exported
		}
	}
	id = int32(len(s.functions))
	s.byName[name] = id
	s.functions = append(s.functions, f)
	s.roles, s.copies = append(s.roles, roleOf(name)), append(s.copies, 0)
	return id, true
}

// setPosition records what a body or an inlined copy says of where a function is declared.
func (s *scanner) setPosition(f *Function, file string, line int, wrapper bool) {
	f.File, f.Line = file, line
	f.Flags &^= Wrapper
	if wrapper {
		f.Flags |= Wrapper
	}
	if s.bin.HasDWARF && file != "" {
		f.Flags |= HasDWARF
	}
}

// maxTrampoline is the size of a linker's trampoline, with its padding.
const maxTrampoline = 32

// addBody adds a function that has code. Of several with one name, the first
// that is not a wrapper or a fragment stands for all.
func (s *scanner) addBody(body *dwarf.Func) int32 {
	id, _ := s.intern(body.Name, body.Flags&dwarf.FuncNative != 0)
	file, line := s.bin.Position(body)
	f, wrapper := &s.functions[id], body.Flags&dwarf.FuncWrapper != 0 || isUnmarkedWrapper(body.Name, file)
	if s.bin.Arch == "arm64" && body.End-body.Entry <= maxTrampoline {
		_, isTrampoline := disasm.Trampoline(s.bin.Code(body), body.Entry)
		wrapper = wrapper || isTrampoline
	}
	if body.Flags&(dwarf.FuncABIWrapper|dwarf.FuncFragment) != 0 || f.Offset != 0 && (wrapper || f.Flags&Wrapper == 0) {
		return id
	}
	s.setPosition(f, file, line, wrapper)
	f.Offset, _ = s.bin.Offset(body.Entry)
	if body.Flags&dwarf.FuncAssembly != 0 {
		f.Flags |= Assembly
	}
	return id
}

// addInlined adds the functions that were inlined into a body, with their edges.
func (s *scanner) addInlined(body *dwarf.Func, outer int32) {
	s.owners, s.inlined = s.owners[:0], s.bin.InlinedCalls(body)
	s.lastLines = s.bin.LastLines(s.lastLines[:0], body, len(s.inlined))
	if body.Flags&dwarf.FuncWrapper == 0 {
		s.extend(outer, s.lastLines[0])
	}
	for i, call := range s.inlined {
		call.Wrapper = call.Wrapper || isUnmarkedWrapper(call.Function, call.File)
		caller := s.owner(call.Parent, outer)
		id, isNew := s.intern(call.Function, body.Flags&dwarf.FuncNative != 0)
		f := &s.functions[id]
		f.Flags |= Inlined
		// Up to Go 1.20 a generic function and the wrapper of its instance have one
		// name, and only the wrapper may have a body.
		if isNew || f.Flags&Wrapper != 0 && !call.Wrapper {
			s.setPosition(f, call.File, call.StartLine, call.Wrapper)
		} else if f.Offset == 0 && !call.Wrapper && f.File == "" {
			f.File = call.File
		}
		if call.Wrapper {
			id = caller
		} else if id != caller || f.Flags&Native == 0 && (call.Parent >= 0 || body.Flags&dwarf.FuncWrapper == 0) {
			// DWARF shows a part that was split from a C function as inlined into it.
			s.addEdge(caller, id, Inline, call.CallLine)
		}
		if !call.Wrapper {
			s.copies[id]++
		}
		if !call.Wrapper && f.Offset == 0 && f.File == call.File {
			s.extend(id, s.lastLines[1+i])
		}
		s.owners = append(s.owners, id)
	}
}

// extend records that a function has code on a line.
func (s *scanner) extend(id, line int32) {
	if f := &s.functions[id]; f.Flags&Wrapper == 0 && f.File != generatedFile && int(line) >= f.Line {
		f.EndLine = max(f.EndLine, int(line))
	}
}

// owner returns the function that code belongs to, given its innermost inlined call.
func (s *scanner) owner(inlined int, outer int32) int32 {
	if inlined < 0 {
		return outer
	}
	return s.owners[inlined]
}

func (s *scanner) addEdge(caller, callee int32, kind EdgeKind, line int) {
	if s.roles[callee] == ordinary {
		s.edges = append(s.edges, Edge{Caller: caller, Callee: callee, Kind: kind, Origin: FromBinary, Line: int32(line)})
	}
}

// finish sorts functions, edges and texts into x, and routes the edges past wrappers.
func (s *scanner) finish(x *Index, owned []ownedText) {
	type named struct {
		name string
		id   int32
	}
	order := make([]named, len(s.functions))
	for i := range order {
		order[i] = named{s.functions[i].Name, int32(i)}
	}
	slices.SortFunc(order, func(a, b named) int { return strings.Compare(a.name, b.name) })
	x.Functions, x.Edges = make([]Function, len(order)), s.edges
	rank := make([]int32, len(order))
	for i, f := range order {
		x.Functions[i], rank[f.id] = s.functions[f.id], int32(i)
	}
	s.functions = nil
	for i := range x.Edges {
		e := &x.Edges[i]
		e.Caller, e.Callee = rank[e.Caller], rank[e.Callee]
	}
	x.bypassWrappers()
	x.Edges, x.Texts = mergeByCaller(x.Edges, len(x.Functions)), x.textsOf(owned, s.literals.texts, rank)
}
