package static

import (
	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/static/dataflow"
)

// nativeTables is what the scan of C, C++ and Rust needs to know of the whole file.
type nativeTables struct {
	segments   segments
	imports    map[dwarf.Addr]string // by the address of a PLT stub and of a GOT slot
	rustStarts []dwarf.Addr          // see findRustStarts; nil unless the file has Rust in it
	literals   []dataflow.Literal    // kept to be reused
}

// A callbackArgument is the argument in which a function of the C library takes a callback.
type callbackArgument struct {
	argument int
	kind     EdgeKind
}

var callbackArguments = map[string]callbackArgument{
	"pthread_create": {2, Go}, "thrd_create": {1, Go}, "clone": {0, Go},
	"pthread_once": {1, FuncValue}, "call_once": {1, FuncValue}, "qsort": {3, FuncValue}, "qsort_r": {3, FuncValue},
	"bsearch": {4, FuncValue}, "__libc_start_main": {0, FuncValue},
}

// prepareNative reads the tables.
func (s *scanner) prepareNative() {
	s.native = &nativeTables{segments: readSegments(s.bin), imports: map[dwarf.Addr]string{}}
	for _, imported := range s.bin.Imports() {
		if imported.Stub.Start != imported.Stub.End {
			s.native.imports[imported.Stub.Start] = imported.Name
		}
		if imported.Slot != 0 {
			s.native.imports[imported.Slot] = imported.Name
		}
	}
	if s.bin.Go == nil && s.hasRust() {
		s.findRustStarts()
	}
}

// scanNative adds the calls and literals of a body that is not Go. It reads the code
// in order of address, and knows which registers were last given a function.
func (s *scanner) scanNative(body *dwarf.Func, outer int32) {
	s.locator = *s.bin.Locator(body)
	n := s.native
	n.literals = n.literals[:0]
	var held [32]dwarf.Addr // an entry, or the GOT slot of an import
	for i := range s.code.Insts {
		in := &s.code.Insts[i]
		switch in.Op {
		case disasm.Other, disasm.Lea:
			s.noteNativeLiteral(body, i, s.addressTaken(s.operation(i)))
			for j := range s.operations {
				s.followFunctions(&s.operations[j], &held)
			}
		case disasm.Call, disasm.Jump, disasm.Branch:
			// A jump within the function, even to its entry, is not a call.
			if in.Op == disasm.Call || in.Target < body.Entry || in.Target >= body.End {
				s.addNativeCall(body, outer, in, in.Target, &held)
			}
		case disasm.CallIndirect, disasm.JumpIndirect:
			if in.Reg != disasm.NoReg {
				s.addNativeCall(body, outer, in, held[in.Reg], &held)
			} else if in.Ref != 0 {
				s.addNativeCall(body, outer, in, s.gotTarget(in.Ref), &held)
			}
		}
		if in.Calls() || in.Op == disasm.Ret {
			for lost := range (^s.code.Arch.C.CalleeSaved).All() {
				held[lost] = 0
			}
		}
	}
	s.addLiterals(outer, &dataflow.Findings{Literals: n.literals})
}

// addressTaken returns the address that an operation produces without reading it, or 0.
// In amd64 code that is not position-independent, any large constant may be one.
func (s *scanner) addressTaken(op *disasm.Operation) dwarf.Addr {
	switch {
	case op.Verb == disasm.Address:
		return op.A.StaticAddress()
	case op.Verb == disasm.Move && op.A.Kind == disasm.Constant && op.Dst.Size >= 4 && s.native.segments.fixed && s.code.Arch == disasm.AMD64:
		return dwarf.Addr(op.A.Value)
	}
	return 0
}

// followFunctions updates which function each register holds.
func (s *scanner) followFunctions(op *disasm.Operation, held *[32]dwarf.Addr) {
	value := s.addressTaken(op)
	switch {
	case op.Verb == disasm.Pop:
		return // an epilogue is not on the way to the code that follows it
	case op.Verb == disasm.Move && op.A.Kind == disasm.Register:
		value = held[op.A.Reg]
	case op.Verb == disasm.Move && op.A.Space == disasm.Static && op.Writes != 0:
		value = s.gotTarget(op.A.StaticAddress())
	}
	for r := range op.Writes.All() {
		held[r] = value
	}
}

// gotTarget returns the function that a word of the GOT holds, or for an import the word's
// own address. It returns 0 for a variable, which may be given another function later.
func (s *scanner) gotTarget(slot dwarf.Addr) dwarf.Addr {
	if s.native.imports[slot] != "" {
		return slot
	}
	if !s.native.segments.isConstant(slot) {
		return 0
	}
	value, _ := s.bin.Pointer(slot)
	return value
}

// nativeCallee returns the function that an entry, a PLT stub or a GOT slot leads to.
func (s *scanner) nativeCallee(target dwarf.Addr) (int32, bool) {
	name := s.native.imports[target]
	if name == "" {
		return s.entryAt(target)
	}
	// A library calls its own exported functions through the PLT too.
	id, _ := s.intern(name, true)
	if s.functions[id].Offset == 0 {
		s.functions[id].Flags |= Imported
	}
	return id, true
}

func (s *scanner) addNativeCall(body *dwarf.Func, outer int32, in *disasm.Inst, target dwarf.Addr, held *[32]dwarf.Addr) {
	callee, ok := s.nativeCallee(target)
	if !ok {
		return
	}
	// The parts that a compiler splits a function into have one name, and going
	// from one to another is no recursion.
	if callee == outer && target != body.Entry && s.native.imports[target] == "" {
		return
	}
	inlined, line := s.locator.At(in.Addr)
	caller := s.owner(inlined, outer)
	// A header can wrap a library's function in an inline one of the same name.
	if caller != callee || s.functions[callee].Flags&Imported == 0 {
		s.addEdge(caller, callee, Direct, line)
	}
	if h, ok := callbackArguments[s.functions[callee].Name]; ok {
		if callback, ok := s.nativeCallee(held[s.code.Arch.C.Arguments[h.argument]]); ok {
			s.addEdge(caller, callback, h.kind, line)
		}
	}
}
