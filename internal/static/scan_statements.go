package static

import (
	"cmp"
	"slices"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
)

// A statement is a go or defer statement, known by the instruction that ends it.
type statement struct {
	end  dwarf.Addr
	kind EdgeKind
}

// A sourceLine is a line of one inlined call, or of the function itself.
type sourceLine struct{ inlined, number int }

// lineFacts is what the instructions of a statement's line do.
type lineFacts struct {
	kinds []EdgeKind
	funcs []dwarf.Addr // the code of the func values that they make
	calls bool         // they call something besides the runtime
}

// maxFuncsOnLine bounds the func values that are considered for one statement.
const maxFuncsOnLine = 8

// addStatements adds the edges of go and defer statements whose callee is fixed.
//
// The compiler reduces each to a func value without arguments, adding a wrapper
// where there are some. The value is matched to its statement by line, because
// in a loop the code that makes it can lie anywhere in the function.
func (s *scanner) addStatements(outer int32, statements []statement) {
	lineAt := func(pc dwarf.Addr) (line sourceLine) {
		line.inlined, line.number = s.locator.At(pc)
		return line
	}
	slices.SortFunc(statements, func(a, b statement) int { return cmp.Compare(a.end, b.end) })
	lines := map[sourceLine]*lineFacts{}
	for _, st := range statements {
		line := lineAt(st.end)
		if lines[line] == nil {
			lines[line] = &lineFacts{}
		}
		if facts := lines[line]; !slices.Contains(facts.kinds, st.kind) {
			facts.kinds = append(facts.kinds, st.kind)
		}
	}
	for _, in := range s.code.Insts {
		if in.Calls() || in.Op == disasm.Lea && in.Ref != 0 {
			if facts := lines[lineAt(in.Addr)]; facts != nil {
				s.addToLine(facts, in)
			}
		}
	}
	for line, facts := range lines {
		// A line with a statement of each kind does not say which value is whose.
		if callee, ok := s.entryAt(s.statementCallee(facts, line.number)); ok && len(facts.kinds) == 1 {
			s.addEdge(s.owner(line.inlined, outer), callee, facts.kinds[0], line.number)
		}
	}
}

func (s *scanner) addToLine(facts *lineFacts, in disasm.Inst) {
	if in.Op != disasm.Lea {
		id, known := s.entryAt(in.Target)
		facts.calls = facts.calls || !known || s.roles[id] == ordinary && s.functions[id].Package != "runtime"
		return
	}
	// A closure starts with the address of its code. A func value that captures
	// nothing is a constant that holds that address.
	constant, _ := s.bin.Pointer(in.Ref)
	for _, code := range []dwarf.Addr{in.Ref, constant} {
		if _, ok := s.entryAt(code); ok && len(facts.funcs) < maxFuncsOnLine && !slices.Contains(facts.funcs, code) {
			facts.funcs = append(facts.funcs, code)
		}
	}
}

// statementCallee picks, of the func values made on a line, the one that its
// statement runs. It returns 0 if there is doubt.
func (s *scanner) statementCallee(facts *lineFacts, line int) dwarf.Addr {
	for i, code := range facts.funcs {
		f := s.bin.FuncAt(code)
		if f == nil || f.Flags&dwarf.FuncWrapper == 0 || dwarf.ParseName(f.Name).Closure == "fm" {
			continue
		}
		// The wrapper of "go func(x T) {...}(x)" calls the closure through a
		// pointer, on the line where the literal ends.
		if i > 0 && s.callsIndirectlyAfter(f, line) {
			return facts.funcs[0]
		}
		return code
	}
	// In "defer start(f)()" the statement runs what start returns, and not f.
	if len(facts.funcs) == 1 && !facts.calls {
		return facts.funcs[0]
	}
	return 0
}

// maxWrapperSize bounds the code that is decoded again for one statement.
const maxWrapperSize = 1024

func (s *scanner) callsIndirectlyAfter(wrapper *dwarf.Func, line int) bool {
	code := s.bin.Code(wrapper)
	insts, _ := disasm.DecodeFor(s.bin.Arch, nil, code[:min(len(code), maxWrapperSize)], wrapper.Entry)
	for _, in := range insts {
		if in.Op == disasm.CallIndirect {
			inlined, callLine := s.bin.Locator(wrapper).At(in.Addr)
			return inlined < 0 && callLine > line
		}
	}
	return false
}
