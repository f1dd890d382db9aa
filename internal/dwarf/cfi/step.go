package cfi

import (
	"encoding/binary"
	"errors"
)

// The reasons for which Step finds no caller.
var (
	ErrOutermost = errors.New("the frame is its thread's first")
	ErrNotCopied = errors.New("the frame is not within the copy of the stack")
	ErrUnknown   = errors.New("the rule needs a value that is not known")
)

// Frame is the registers of one function call, at run-time addresses.
type Frame struct {
	PC     uint64
	Values [NumRegisters]uint64
	Known  uint32 // a bit for each of Values
}

// Get returns a register's value, if it is known.
func (f *Frame) Get(register uint8) (uint64, bool) {
	return f.Values[register%NumRegisters], f.Known>>register&1 != 0
}

// Set gives a register a value.
func (f *Frame) Set(register uint8, value uint64) {
	f.Values[register] = value
	f.Known |= 1 << register
}

// Memory is a copy of part of a stack.
type Memory struct {
	Base  uint64
	Bytes []byte
}

// Word returns the eight bytes at an address, if they were copied.
func (m Memory) Word(addr uint64) (uint64, bool) {
	at := addr - m.Base
	if at >= uint64(len(m.Bytes)) || len(m.Bytes)-int(at) < 8 {
		return 0, false
	}
	return binary.LittleEndian.Uint64(m.Bytes[at:]), true
}

// Step turns a frame into its caller's, or leaves it alone and says why not.
func (r *Rule) Step(f *Frame, stack Memory) error {
	if r.Return.Kind == Undefined {
		return ErrOutermost
	}
	if r.Arch == AMD64 {
		f.Set(AMD64.Link, f.PC) // a PLT's expression reads rip, to tell how far a stub has got
	}
	e := evaluator{rule: r, frame: *f, stack: stack}
	cfa, err := e.value(r.CFA)
	if err != nil {
		return err
	}
	e.cfa, e.hasCFA = cfa, true
	pc, err := e.value(r.Return)
	if err != nil {
		return err
	}
	f.PC = pc
	f.Set(r.Arch.SP, cfa)
	for i := range r.Registers {
		l := &r.Registers[i]
		if l.Kind == Same {
			continue
		}
		if value, err := e.value(*l); err == nil {
			f.Set(uint8(i), value)
		} else if !e.popped(*l) {
			f.Known &^= 1 << i
		}
	}
	return nil
}

// evaluator finds values from the registers as they were before a step.
type evaluator struct {
	rule   *Rule
	frame  Frame
	stack  Memory
	cfa    uint64
	hasCFA bool
}

// popped reports whether l is below the stack pointer. On amd64, compilers do not
// withdraw a register's rule when an epilogue pops it, and a copy of the stack
// starts at the pointer. The register has its caller's value again by then.
func (e *evaluator) popped(l Location) bool {
	sp, known := e.frame.Get(e.rule.Arch.SP)
	return known && l.Kind == AtOffset && e.cfa+uint64(l.Offset) < sp
}

func (e *evaluator) value(l Location) (uint64, error) {
	switch l.Kind {
	case AtOffset:
		return e.load(e.cfa + uint64(l.Offset))
	case IsOffset:
		return e.cfa + uint64(l.Offset), nil
	case InRegister:
		return e.register(uint64(l.Register), int64(l.Offset))
	case AtExpression, IsExpression:
		v, err := e.evaluate(e.rule.expressions[l.Offset:][:l.length])
		if err != nil || l.Kind == IsExpression {
			return v, err
		}
		return e.load(v)
	}
	return 0, ErrUnknown
}

func (e *evaluator) register(n uint64, offset int64) (uint64, error) {
	if v, known := e.frame.Get(uint8(n)); known && n < NumRegisters {
		return v + uint64(offset), nil
	}
	return 0, ErrUnknown
}

func (e *evaluator) load(addr uint64) (uint64, error) {
	if v, ok := e.stack.Word(addr); ok {
		return v, nil
	}
	return 0, ErrNotCopied
}
