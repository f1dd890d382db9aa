package static

import (
	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
)

// A statement is a go or defer statement, known by the instruction that ends it.
type statement struct {
	last int // index in scanner.insts
	kind EdgeKind
}

// maxStatement is how many instructions before its end a statement's callee is
// looked for. Each variable that a closure captures takes a few.
const maxStatement = 400

// addStatement adds the edge of a go or defer statement, if its callee is fixed.
//
// The compiler reduces each to a func value without arguments, adding a wrapper
// where there are some. That value is either a closure that is filled in just
// before, starting with the address of its code, or a constant that points to code.
func (s *scanner) addStatement(st statement, locator *dwarf.Locator, outer int32) {
	load, callee := s.funcValueBefore(st.last)
	if load == nil {
		return
	}
	_, loadLine := locator.At(load.Addr)
	inlined, line := locator.At(s.insts[st.last].Addr)
	// In "go f()" with a variable f, the last func value made is that of some
	// earlier statement. The wrapper of a statement may have its last line.
	if loadLine == line || s.wrapsStatement(callee) {
		s.addEdge(s.owner(inlined, outer), callee, st.kind, line)
	}
}

func (s *scanner) wrapsStatement(id int32) bool {
	f := s.functions[id]
	return f.Flags&Wrapper != 0 && f.Name != "" && f.Name[len(f.Name)-1] <= '9'
}

// funcValueBefore finds the func value made last before an instruction, and
// since the call or statement before that. A closure wins over a constant, which
// may be one of the things that it captures.
func (s *scanner) funcValueBefore(last int) (load *disasm.Inst, callee int32) {
	for i := last - 1; i >= max(0, last-maxStatement); i-- {
		in := &s.insts[i]
		switch {
		case in.Op == disasm.CallIndirect, in.Op == disasm.Ret:
			return load, callee
		case in.Op == disasm.Call:
			if id, ok := s.entryAt(in.Target); ok && s.roles[id] != bookkeeping {
				return load, callee
			}
		case in.Op == disasm.Lea && in.Ref != 0:
			if id, ok := s.entryAt(in.Ref); ok && (load == nil || !s.wrapsStatement(callee)) {
				return in, id
			}
			if code, ok := s.bin.Pointer(in.Ref); ok && load == nil {
				if id, ok := s.entryAt(code); ok {
					load, callee = in, id
				}
			}
		}
	}
	return load, callee
}
