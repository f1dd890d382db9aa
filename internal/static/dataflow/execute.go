package dataflow

import (
	"encoding/binary"

	"github.com/probe/probe/internal/disasm"
)

// execute runs one step of an instruction that does not jump.
func (r *funcScan) execute(op *disasm.Operation) {
	r.unread &^= op.Reads
	switch op.Verb {
	case disasm.Move:
		r.move(&op.Dst, &op.A)
	case disasm.Address:
		r.write(&op.Dst, r.pointerTo(r.locate(&op.A)))
	case disasm.Add:
		r.addTo(op)
	case disasm.Insert:
		var t term
		if n, ok := r.numberIn(&op.A); ok {
			t = r.number(op.Inserted(n))
		}
		r.write(&op.Dst, t)
	case disasm.Select:
		r.write(&op.Dst, r.either(r.read(&op.A), r.read(&op.B)))
	case disasm.Exchange:
		first, second := r.read(&op.Dst), r.read(&op.A)
		r.write(&op.Dst, second)
		r.write(&op.A, first)
	case disasm.Compare, disasm.CompareIf:
		r.compare(&op.A, &op.B)
	default:
		if op.Dst.Kind == disasm.Vector {
			r.vectors[op.Dst.Reg] = [2]term{}
		}
		for register := range op.Writes.All() {
			r.set(register, 0)
		}
	}
}

// set ignores the stack pointer, which Go moves only in a prologue and an epilogue.
func (r *funcScan) set(register disasm.Reg, t term) {
	if register != r.arch.SP {
		r.registers[register], r.loaded[register].size = t, 0
		r.unread |= 1 << register
	}
}

// locate returns the place of a memory operand.
func (r *funcScan) locate(o *disasm.Operand) place {
	if o.Space == disasm.Static {
		return place{base: r.constant(o.StaticAddress())}
	}
	if o.Reg == disasm.NoReg {
		return place{}
	}
	at := place{base: r.registers[o.Reg], offset: o.Value, indexed: o.Index != disasm.NoReg}
	if !at.indexed {
		return at
	}
	switch index := r.registers[o.Index]; {
	case o.Index == r.arch.Go.Scratch && r.terms[index].kind == numberTerm:
		at.offset, at.indexed = r.terms[index].n, false
	case o.Shift == 0 && r.terms[at.base].kind <= numberTerm: // either can be the pointer
		at.base = index
	}
	return at
}

// read returns the value of an operand. Of memory, only whole words are followed.
func (r *funcScan) read(o *disasm.Operand) term {
	switch {
	case o.Kind == disasm.Register:
		return r.registers[o.Reg]
	case o.Kind == disasm.Constant:
		return r.number(o.Value)
	case o.Kind == disasm.Memory && o.Size == 8:
		return r.load(r.locate(o))
	}
	return 0
}

func (r *funcScan) write(o *disasm.Operand, t term) {
	switch {
	case o.Kind == disasm.Register && o.Size == 8:
		r.set(o.Reg, t)
	case o.Kind == disasm.Register:
		r.set(o.Reg, r.narrowed(t))
	case o.Kind == disasm.Memory && o.Size == 8:
		r.store(r.locate(o), t)
	}
}

// narrowed returns what is left of a value in part of a register: only a number, or a
// choice of numbers such as the length of one of several strings.
func (r *funcScan) narrowed(t term) term {
	first := t
	for i := 0; i < maxTermDepth && r.terms[first].kind == eitherTerm; i++ {
		first = r.terms[first].a
	}
	if r.terms[first].kind == numberTerm {
		return t
	}
	return 0
}

// numberIn returns the value of a constant, or of a register that is known to hold one.
func (r *funcScan) numberIn(o *disasm.Operand) (int64, bool) {
	if o.Kind == disasm.Register {
		t := &r.terms[r.registers[o.Reg]]
		return t.n, t.kind == numberTerm
	}
	return o.Value, o.Kind == disasm.Constant
}

func (r *funcScan) move(to, from *disasm.Operand) {
	const pair = 16 // the size of the vectors that are followed
	switch {
	case to.Kind == disasm.Vector && from.Kind == disasm.Memory && to.Size == pair:
		at := r.locate(from)
		r.vectors[to.Reg] = [2]term{r.load(at), r.load(at.next())}
	case to.Kind == disasm.Vector:
		r.vectors[to.Reg] = [2]term{}
	case from.Kind == disasm.Vector && from.Size == pair:
		at := r.locate(to)
		r.store(at, r.vectors[from.Reg][0])
		r.store(at.next(), r.vectors[from.Reg][1])
	case from.Kind == disasm.Memory && r.arch == disasm.ARM64:
		// It cannot compare memory, so it loads each piece of a string first.
		loaded := piece{r.locate(from), from.Size, r.block}
		r.write(to, r.read(from))
		r.loaded[to.Reg] = loaded
	default:
		r.write(to, r.read(from))
	}
}

// addTo follows a pointer that is moved along in its register.
func (r *funcScan) addTo(op *disasm.Operation) {
	var t term
	switch isCounter := op.B.Kind == disasm.Constant && op.B.Value == 1; {
	case op.Dst.Kind != disasm.Register:
		return
	case op.A.Kind != disasm.Register, op.B.Kind == disasm.Memory, op.Dst.Size != 8, isCounter:
	case op.B.Kind == disasm.Constant:
		t = r.pointerTo(place{base: r.registers[op.A.Reg], offset: op.B.Value})
	default:
		t = r.pointerTo(place{base: r.registers[op.A.Reg], indexed: true})
	}
	r.set(op.Dst.Reg, t)
}

// compare notes the comparisons that reveal something: of a word with nil or with an
// address, which may be that of a type, and of memory with the bytes of a string.
func (r *funcScan) compare(a, b *disasm.Operand) {
	if a.Kind == disasm.Register && a.Size == 8 && b.Kind == disasm.Constant && b.Value == 0 {
		r.compared = [2]term{r.registers[a.Reg], r.registers[a.Reg]}
	}
	if n, ok := r.numberIn(b); ok {
		r.compareWithNumber(a, n)
	} else if n, ok := r.numberIn(a); ok {
		r.compareWithNumber(b, n)
	} else if a.Size == 8 {
		if first, second := r.read(a), r.read(b); r.address(first) != 0 || r.address(second) != 0 {
			r.compared = [2]term{first, second}
		}
	}
}

// A piece is some bytes of memory, which the code may compare with part of a string.
type piece struct {
	at    place
	size  uint8
	block int32 // in which it was read
}

func (r *funcScan) compareWithNumber(o *disasm.Operand, n int64) {
	var p piece
	switch o.Kind {
	case disasm.Memory:
		p = piece{r.locate(o), o.Size, r.block}
	case disasm.Register:
		p = r.loaded[o.Reg]
	}
	// Lengths and counters are small, and several letters never make a small number.
	if p.size > 0 && p.block == r.block && (p.size == 1 || n>>8 != 0) {
		var text [8]byte
		binary.LittleEndian.PutUint64(text[:], uint64(n))
		r.addComparedBytes(p.at, text[:p.size])
	}
}
