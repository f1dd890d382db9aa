package disasm

import "math/bits"

// arm64Operations fills in ops, which has one empty Operation, and may add others.
func arm64Operations(ops []Operation, in *Inst, code []byte) []Operation {
	op, w := &ops[0], wordAt(code, 0)
	if in.Op == Data {
		return ops
	}
	if a, ok := w.access(); ok {
		return w.transfers(ops, in, &a)
	}
	size := uint8(4) << (w >> 31)
	// describe sets the verb and the operands of an instruction whose result goes to Rd.
	describe := func(verb Verb, sources ...Reg) {
		op.Verb = verb
		op.Dst.setResult(w.rd(), size)
		for i, r := range sources {
			[...]*Operand{&op.A, &op.B}[i].setSource(r, size)
		}
	}
	number, isNumber := w.constant()
	if literal := uint64(in.Ref - in.Addr); w&0xbf000000 == 0x18000000 && literal <= uint64(len(code)) && uint64(len(code))-literal >= uint64(w.literalSize()) {
		number, isNumber = uint64(signed(code[literal:][:w.literalSize()]))&(1<<(8*w.literalSize())-1), true
	}
	switch {
	case in.Op == CallIndirect, in.Op == JumpIndirect:
		op.Verb = GoTo
		op.A.setSource(in.Reg, 8)
	case in.Op == Branch:
		op.Reads = SetOf(in.Reg) &^ SetOf(stackOrZero)
	case in.Op == Nop, in.Transfers():
	case in.Op == Lea:
		size = 8
		describe(Address)
		op.A.setStatic(in.Ref, 0)
	case isNumber:
		size = 8
		describe(Move)
		op.A.setConstant(int64(number), size)
	case w&^31 == 0xd53bd040: // mrs from tpidr_el0
		describe(Address)
		op.A.setMemory(NoReg, 0, 0)
		op.A.Space = ThreadLocal
	case w&0x1f800000 == 0x11000000, w&0x1f000000 == 0x0b000000:
		w.addOrSubtract(op, size)
	case w&0x7fe0ffe0 == 0x2a0003e0: // mov
		describe(Move, w.rm())
	case w&0x7f800000 == 0x72800000: // movk
		describe(Insert, w.rd())
		op.B.setConstant(int64(w.bits(5, 16)), 2)
		op.B.Shift = uint8(16 * w.bits(21, 2))
	case w&0xffc00000 == 0xd3400000 && w.bits(10, 6)+1 == w.bits(16, 6): // lsl
		describe(ShiftLeft, w.rn())
		op.B.setConstant(int64(63-w.bits(10, 6)), size)
	case w&0x7fe0fc00 == 0x1b007c00: // mul
		describe(Multiply, w.rn(), w.rm())
	case w&0x7fe08000 == 0x1b000000: // madd
		describe(MultiplyAdd, w.rn(), w.rm())
		op.Addend, op.Reads = w.ra(), SetOf(w.ra())
	case w&0x7fe00c00 == 0x1a800000: // csel
		describe(Select, w.rm(), w.rn())
	case w&0x7fe00c10 == 0x7a400000: // ccmp
		describe(CompareIf, w.rn(), w.rm())
		op.Dst, op.SetsFlags = Operand{}, true
	default:
		w.compute(op, size)
	}
	op.noteRegisters()
	return ops
}

// setSource and setResult are for the fields in which 31 is the zero register.
func (o *Operand) setSource(r Reg, size uint8) {
	if r == stackOrZero {
		o.setConstant(0, size)
	} else {
		o.setRegister(Register, r, size)
	}
}

func (o *Operand) setResult(r Reg, size uint8) {
	if r != stackOrZero {
		o.setRegister(Register, r, size)
	}
}

// transfers describes a load or a store, with a step for each register.
func (w word) transfers(ops []Operation, in *Inst, a *access) []Operation {
	w.transfer(&ops[0], in, a, a.First, 0)
	if a.Second != NoReg {
		ops = append(ops, Operation{})
		w.transfer(&ops[1], in, a, a.Second, a.Size)
		if ops[0].Dst.Is(a.Base) { // the other still needs the base
			ops[0], ops[1] = ops[1], ops[0]
		}
	}
	if a.Advance != 0 {
		ops = appendAdvance(ops, a.Base, a.Advance)
	}
	return ops
}

func (w word) transfer(op *Operation, in *Inst, a *access, r Reg, offset int64) {
	size, memory, register := uint8(a.Size), &op.Dst, &op.A
	if a.Load {
		memory, register = register, memory
	}
	if in.Ref != 0 {
		memory.setStatic(in.Ref, size)
		memory.Value += offset
	} else {
		memory.setMemory(a.Base, a.Offset+offset, size)
	}
	if a.Index != NoReg && a.Index != stackOrZero {
		memory.Index, memory.Shift = a.Index, uint8(w.bits(12, 1))*uint8(bits.TrailingZeros8(size))
	}
	switch {
	case a.Vector:
		register.setRegister(Vector, r, size)
	case a.Load:
		register.setResult(r, 8) // a narrower value is extended
	default:
		register.setSource(r, size)
	}
	// A load to the zero register is a check for nil.
	if register.Kind != None && (!a.Vector || size == 16) {
		op.Verb = Move
	}
	op.noteRegisters()
}

// addOrSubtract describes add, sub and cmp, with an immediate or a second register.
func (w word) addOrSubtract(op *Operation, size uint8) {
	hasImmediate, extends, subtracts := w.bits(28, 1) == 1, w.bits(21, 1) == 1, w.bits(30, 1) == 1
	op.Verb, op.SetsFlags = Add, w.bits(29, 1) == 1
	if subtracts {
		op.Verb = Subtract
	}
	namesSP := hasImmediate || extends
	if namesSP {
		op.A.setRegister(Register, w.rn(), size)
	} else {
		op.A.setSource(w.rn(), size)
	}
	if namesSP && !op.SetsFlags {
		op.Dst.setRegister(Register, w.rd(), size)
	} else {
		op.Dst.setResult(w.rd(), size)
	}
	switch {
	case hasImmediate:
		op.B.setConstant(int64(w.bits(10, 12)<<(12*w.bits(22, 1))), size)
	case extends && w.bits(13, 2) != 3, !extends && w.bits(22, 2) != 0: // part of Rm, or a shift to the right
		op.Verb = Compute
		op.B.setSource(w.rm(), size)
	case extends:
		op.B.setSource(w.rm(), size)
		op.B.Shift = uint8(w.bits(10, 3))
	default:
		op.B.setSource(w.rm(), size)
		op.B.Shift = uint8(w.bits(10, 6))
	}
	switch {
	case op.Verb == Subtract && op.SetsFlags && op.Dst.Kind == None:
		op.Verb = Compare
	case op.Verb == Compute, op.SetsFlags, size != 8, op.A.Kind != Register:
	case op.B.Kind == Constant:
		op.A.setMemory(op.A.Reg, op.B.Value, 0)
		if subtracts {
			op.A.Value = -op.A.Value
		}
		op.Verb, op.B = Address, Operand{}
	case !subtracts:
		op.A.setMemory(op.A.Reg, 0, 0)
		op.Verb, op.A.Index, op.A.Shift, op.B = Address, op.B.Reg, op.B.Shift, Operand{}
	}
}

// compute describes any other instruction. Reads has every field that is a source in
// some instruction of its group.
func (w word) compute(op *Operation, size uint8) {
	isLogical, isVector := w&0x1f800000 == 0x12000000, w&0x0e000000 == 0x0e000000 // the first with an immediate
	isTest := w&0x7f000000 == 0x6a000000 || w&0x7f800000 == 0x72000000
	op.SetsFlags = isTest || w.isConditionalCompare() || w&0x5f203000 == 0x1e202000 || w&0x3fe00000 == 0x3a000000 // fcmp, adcs
	op.Writes = w.writes()
	switch {
	case op.Writes.Has(w.rd()), isLogical && !isTest:
		op.Dst.setRegister(Register, w.rd(), size)
	case isVector && !op.SetsFlags:
		op.Dst.setRegister(Vector, w.rd(), 16)
	}
	switch {
	case w.isPCRelative(), w.isLiteralLoad():
	case isLogical, isVector, w&0x3f800000 == 0x13000000: // or sbfm and ubfm
		op.Reads = SetOf(w.rn())
	case w&0x1f000000 == 0x1b000000: // it has three sources
		op.Reads = SetOf(w.rn(), w.rm(), w.ra())
	case w.isArithmeticOnRegisters():
		op.Reads = SetOf(w.rn(), w.rm())
	case w.isArithmetic(): // bfm and extr
		op.Reads = SetOf(w.rd(), w.rn()) | SetOf(w.rm())*RegSet(w.bits(23, 1))
	default:
		op.Reads = SetOf(w.rd(), w.rn(), w.rm(), w.ra())
	}
}
