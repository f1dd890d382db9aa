package disasm

import "encoding/binary"

const opcodeStore, opcodeLoad, opcodeLea, opcodeLeave = 0x89, 0x8b, 0x8d, 0xc9

// x86Fields is the parts of an instruction that Decode has accepted.
type x86Fields struct {
	in       *Inst
	opcode   int      // as an index in patterns
	prefixes prefixes // with the same bits from a VEX prefix
	selector byte     // the prefix that picks a variant of a vector opcode: 0x66, 0xf2, 0xf3 or 0
	space    Space
	vvvv     Reg
	size     uint8 // of the general operands
	width    uint8 // of the vectors

	modRM     []byte // that byte and all after it; nil if there is none
	immediate []byte
}

// x86Operations fills in ops, which has one empty Operation, and may add another.
func x86Operations(ops []Operation, in *Inst, code []byte) []Operation {
	if in.Op == Nop || in.Op == Ret || in.Op == Trap || in.Target != 0 {
		return ops
	}
	// Over half of all instructions are a 64-bit mov or lea, so these take a short cut.
	if code[0]&0xf8 == byte(rex|rexW) && (code[1] == opcodeStore || code[1] == opcodeLoad || code[1] == opcodeLea) {
		x, op := x86Fields{in: in, prefixes: prefixes(code[0]), modRM: code[2:]}, &ops[0]
		register, other := &op.Dst, &op.A
		if code[1] == opcodeStore {
			register, other = other, register
		}
		op.Verb = patterns[code[1]].verb
		register.setRegister(Register, x.regField(), 8)
		x.registerOrMemory(other, Register, 8)
		op.noteRegisters()
		return ops
	}
	x := x86Fields{in: in, size: 4, width: 16}
	x.read(code)
	p, op := &patterns[x.opcode], &ops[0]
	if p.group != nil {
		p = &p.group[x.modRM[0]>>3&7]
	}
	if x.opcode&^inVEX == in0F+0x7e && x.selector == 0xf3 { // the one variant of movq that loads
		p = &patterns[in0F+0x12]
	}
	op.Verb, op.SetsFlags, op.Reads, op.Writes = p.verb, !p.keepsFlags, p.reads, p.writes
	x.operand(&op.Dst, p.operands[0])
	x.operand(&op.A, p.operands[1])
	// Half of all instructions are plain moves, which need no more.
	if op.Verb != Move || x.opcode >= in0F {
		x.operand(&op.B, p.operands[2])
		x.refine(op)
	}
	op.noteRegisters()
	switch {
	case op.Verb == Move && op.Dst.Kind == None: // a push
		op.Dst.setMemory(rsp, -8, 8)
		op.Reads |= 1 << rsp
		return appendAdvance(ops, rsp, -8)
	case x.opcode == opcodeLeave:
		return append(ops, Operation{Verb: Pop, Dst: op.A, Reads: SetOf(rsp), Writes: SetOf(rsp, rbp)})
	}
	return ops
}

// refine corrects an operation whose meaning depends on more than its opcode.
func (x *x86Fields) refine(op *Operation) {
	sameRegister := op.A.Kind == Register && op.B.Is(op.A.Reg)
	switch opcode := x.opcode; {
	case op.Verb == Move && (op.Dst.Kind == Vector || op.A.Kind == Vector):
		if x.vectorSize() < 16 || x.space == OtherSpace {
			op.Verb = Compute
		}
	case sameRegister && (opcode == 0x31 || opcode == 0x33):
		op.Verb, op.A, op.B = Clear, Operand{}, Operand{}
	case sameRegister && opcode == 0x85: // test
		op.Verb, op.B = Compare, Operand{Kind: Constant, Size: x.size}
	case opcode == 0x90 && x.prefixes&rexB == 0: // pause
		*op = Operation{}
	case op.Verb == Exchange:
		op.Reads, op.Writes = op.Dst.registers(), op.A.registers()
	case opcode|1 == in0F+0xc1: // xadd
		op.Writes = op.B.registers()
	case (op.Verb == CopyWords || op.Verb == FillWords) && (x.size != 8 || x.selector != 0xf3):
		op.Verb = Compute
	}
}

func (x *x86Fields) read(code []byte) {
	for ; oneByteMap[code[0]] == formPrefix; code = code[1:] {
		switch code[0] {
		case 0x66:
			x.size = 2
			x.selector = max(x.selector, 0x66) // the other two prevail
		case 0xf2, 0xf3:
			x.selector = code[0]
		case 0x64: // fs
			x.space = max(x.space, ThreadLocal)
		case 0x65, 0x67: // gs, and addresses of 32 bits
			x.space = OtherSpace
		}
	}
	if oneByteMap[code[0]] == formREX {
		x.prefixes, code = prefixes(code[0]), code[1:]
	}
	form := oneByteMap[code[0]]
	switch {
	case form == formVector:
		code = x.readVEX(code)
		form = formModRM
	case form != formEscape:
	case code[1] == 0x38:
		x.opcode, form, code = in0F38, formModRM, code[2:]
	case code[1] == 0x3a:
		x.opcode, form, code = in0F3A, formModRM, code[2:]
	default:
		x.opcode, form, code = in0F, map0F[code[1]], code[1:]
	}
	x.opcode, x.immediate = x.opcode+int(code[0]), code[1:]
	if x.prefixes&rexW != 0 {
		x.size = 8
	}
	if len(code) > 1 && (form == formModRM || form == formModRMImm8 || form == formModRMImmZ || form == formGroup) {
		x.modRM, x.immediate = code[1:], code[1+modRMLengths[code[1]]:]
		if x.lacksBase() {
			x.immediate = x.immediate[4:]
		}
	}
}

// readVEX reads a VEX or EVEX prefix, and returns the code from the opcode on. Both hold
// the bits of a REX prefix and the number of a third register, inverted.
func (x *x86Fields) readVEX(code []byte) []byte {
	number, last, length := int(code[1]&7), code[2], 3
	x.prefixes = prefixes(^code[1]>>5) | prefixes(last>>7)*rexW
	switch code[0] {
	case 0xc5:
		number, last, length, x.prefixes = 1, code[1], 2, x.prefixes&rexR
	case 0x62: // it scales a displacement by a factor that depends on the opcode
		length, x.space = 4, OtherSpace
	}
	x.opcode, x.vvvv, x.selector = inVEX+number%4*in0F, Reg(^last>>3&15), [4]byte{0, 0x66, 0xf3, 0xf2}[last&3]
	x.width = 16 << (last >> 2 & 1)
	if length == 4 {
		x.width = 16 << min(code[3]>>5&3, 2)
	}
	return code[length:]
}

// lacksBase reports whether a SIB byte has a displacement in place of a base register.
func (x *x86Fields) lacksBase() bool { return x.modRM[0]&0xc7 == 0x04 && x.modRM[1]&7 == 5 }

// vectorSize is exact for moves, and may be too large for other opcodes.
func (x *x86Fields) vectorSize() uint8 {
	switch opcode := x.opcode&^inVEX - in0F; {
	case opcode|1 == 0x11 && x.selector == 0xf3: // movss
		return 4
	case opcode|1 == 0x11 && x.selector == 0xf2, opcode|0x10 == 0x7f && x.selector == 0, opcode == 0xd6: // movsd, MMX, movq
		return 8
	}
	return x.width
}

// operand fills in what a letter of a pattern stands for.
func (x *x86Fields) operand(o *Operand, letter byte) {
	size := x.size
	if letter >= 'a' {
		letter, size = letter-('a'-'A'), 1
	}
	switch letter {
	case '-':
		return
	case 'E':
		x.registerOrMemory(o, Register, size)
	case 'Q':
		x.registerOrMemory(o, Register, 8)
	case 'W':
		x.registerOrMemory(o, Vector, x.vectorSize())
	case 'G':
		o.setRegister(Register, x.regField(), size)
	case 'V':
		o.setRegister(Vector, x.regField(), x.vectorSize())
	case 'H':
		o.setRegister(Register, x.vvvv, size)
	case 'Z':
		o.setRegister(Register, x.prefixes.register(byte(x.opcode)), size)
	case 'Y':
		o.setRegister(Register, x.prefixes.register(byte(x.opcode)), 8)
	case 'A':
		o.setRegister(Register, rax, size)
	case 'I':
		o.setConstant(signed(x.immediate), size)
	case '1':
		o.setConstant(1, size)
	default:
		o.setRegister(Register, [...]Reg{'C': rcx, 'S': rsi, 'D': rdi, 'P': rsp, 'F': rbp}[letter], 8)
	}
	if size == 1 && o.Kind == Register && x.prefixes&rex == 0 {
		o.Reg &= 3 // 4 to 7 are the second bytes of rax to rbx
	}
}

func (x *x86Fields) regField() Reg { return Reg(x.modRM[0]>>3&7) | Reg(x.prefixes&rexR)<<1 }

func (x *x86Fields) registerOrMemory(o *Operand, kind Kind, size uint8) {
	modRM, displacement := x.modRM[0], x.modRM[1:len(x.modRM)-len(x.immediate)]
	switch {
	case modRM >= 0xc0:
		o.setRegister(kind, x.prefixes.register(modRM), size)
		return
	case modRM&0xc7 == 0x05:
		o.setStatic(x.in.Ref, size)
	case modRM&7 != 4:
		o.setMemory(x.prefixes.register(modRM), signed(displacement), size)
	default:
		sib := displacement[0]
		o.setMemory(x.prefixes.register(sib), signed(displacement[1:]), size)
		if index := Reg(sib>>3&7) | Reg(x.prefixes&rexX)<<2; index != rsp {
			o.Index, o.Shift = index, sib>>6
		}
		if x.lacksBase() {
			o.Reg = NoReg
		}
	}
	o.Space = max(o.Space, x.space)
}

// signed reads a little-endian number of 1, 2, 4 or 8 bytes. No bytes are 0.
func signed(b []byte) int64 {
	switch len(b) {
	case 1:
		return int64(int8(b[0]))
	case 2:
		return int64(int16(binary.LittleEndian.Uint16(b)))
	case 4:
		return int64(int32(binary.LittleEndian.Uint32(b)))
	case 8:
		return int64(binary.LittleEndian.Uint64(b))
	}
	return 0
}
