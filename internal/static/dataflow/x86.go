package dataflow

import (
	"encoding/binary"

	"github.com/probe/probe/internal/disasm"
)

// Registers, as the hardware numbers them.
const (
	rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi = 0, 1, 2, 3, 4, 5, 6, 7
	r11                                    = 11
)

const argumentRegisters = 9

// abiRegisters hold integer arguments and results, in order.
var abiRegisters = [argumentRegisters]uint8{rax, rbx, rcx, rdi, rsi, 8, 9, 10, r11}

// An instruction is the parts of one that disasm.Decode has measured. Only moves,
// and the register that anything else overwrites, matter here; disasm.Detail
// would give those too, but is too slow for whole programs.
type instruction struct {
	opcode   uint16 // 0x0fxx for the two-byte map
	rex      uint8
	prefix   uint8 // the last legacy prefix
	reg, rm  uint8
	isMemory bool
	rest     []byte // what has not been read yet
}

func (x *instruction) wide() bool { return x.rex&8 != 0 }

func (x *instruction) next() (b uint8) {
	if len(x.rest) > 0 {
		b, x.rest = x.rest[0], x.rest[1:]
	}
	return b
}

// signed reads a number of a size, or 0 if there is no such.
func (x *instruction) signed(size int) (n int64) {
	if size > len(x.rest) {
		return 0
	}
	switch size {
	case 1:
		n = int64(int8(x.rest[0]))
	case 4:
		n = int64(int32(binary.LittleEndian.Uint32(x.rest)))
	case 8:
		n = int64(binary.LittleEndian.Uint64(x.rest))
	}
	x.rest = x.rest[size:]
	return n
}

func (x *instruction) readOpcode() {
	b := x.next()
	for b == 0x66 || b == 0xf0 || b == 0xf2 || b == 0xf3 || b == 0x64 {
		x.prefix, b = b, x.next()
	}
	if b&0xf0 == 0x40 {
		x.rex, b = b, x.next()
	}
	if x.opcode = uint16(b); b == 0x0f {
		x.opcode = 0x0f00 | uint16(x.next())
	}
}

// readOperands reads the ModRM byte and what it calls for, and returns the memory
// operand if there is one.
func (r *run) readOperands(x *instruction, in *disasm.Inst) (at place) {
	modRM := x.next()
	x.reg, x.rm, x.isMemory = modRM>>3&7|x.rex&4<<1, modRM&7|x.rex&1<<3, modRM < 0xc0
	if !x.isMemory {
		r.unread &^= 1 << x.rm
		return at
	}
	if in.Ref != 0 {
		x.signed(4)
		return place{base: r.addressOf(in)}
	}
	base, other := x.rm, term(0)
	if modRM&7 == rsp {
		sib := x.next()
		base = sib&7 | x.rex&1<<3
		if index := sib>>3&7 | x.rex&2<<2; index != rsp {
			at.indexed = true
			r.unread &^= 1 << index
			if sib < 0x40 {
				other = r.registers[index]
			}
		}
		if modRM < 0x40 && sib&7 == rbp {
			x.signed(4)
			return place{}
		}
	}
	r.unread &^= 1 << base
	// Without a scale, either register can be the pointer.
	if at.base = r.registers[base]; r.terms[at.base].kind <= numberTerm {
		at.base = other
	}
	at.offset = x.signed([4]int{0, 1, 4}[modRM>>6])
	return at
}

// operand returns the target of an indirect call or jump.
func (r *run) operand(in *disasm.Inst, code []byte) term {
	if r.isARM64 {
		return r.get(in.Reg)
	}
	x := instruction{rest: code}
	x.readOpcode()
	return r.source(&x, r.readOperands(&x, in))
}

// source returns the value of the r/m operand.
func (r *run) source(x *instruction, at place) term {
	if x.isMemory {
		return r.load(at)
	}
	return r.registers[x.rm]
}

func (r *run) set(register uint8, t term) {
	if register != rsp {
		r.registers[register] = t
		r.unread |= 1 << register
	}
}

// setRM sets the r/m operand. Of memory, only whole words are followed.
func (r *run) setRM(x *instruction, at place, t term) {
	if !x.isMemory {
		r.set(x.rm, t)
	} else if x.wide() {
		r.store(at, t)
	}
}

// narrowed returns what is left of a value that a 32-bit instruction moves.
func (r *run) narrowed(wide bool, t term) term {
	if wide {
		return t
	}
	// The length of a string can be one of several numbers.
	first := t
	for i := 0; i < maxTermDepth && r.terms[first].kind == eitherTerm; i++ {
		first = r.terms[first].a
	}
	if r.terms[first].kind == numberTerm {
		return t
	}
	return 0
}

// execute runs an instruction that does not jump.
func (r *run) execute(in *disasm.Inst, code []byte) {
	x := &instruction{rest: code}
	x.readOpcode()
	op := x.opcode
	switch low := uint8(op)&7 | x.rex&1<<3; {
	case op&^7 == 0xb8: // mov from a constant
		r.set(low, r.number(x.signed(len(x.rest))))
		return
	case op&^7 == 0x90: // xchg with rax
		r.registers[rax], r.registers[low] = r.registers[low], r.registers[rax]
		return
	case len(x.rest) == 0, op < 0x40 && op&7 >= 4, op == 0xa8, op == 0xa9, op == 0xc4, op == 0xc5, op == 0x62:
		return // no ModRM byte, or a vector instruction
	}
	at := r.readOperands(x, in)
	switch op {
	case 0x8b: // mov
		if x.wide() || !x.isMemory {
			r.set(x.reg, r.narrowed(x.wide(), r.source(x, at)))
		} else {
			r.set(x.reg, 0)
		}
	case 0x89: // mov
		r.unread &^= 1 << x.reg
		r.setRM(x, at, r.narrowed(x.wide(), r.registers[x.reg]))
	case 0xc7: // mov from a constant
		r.setRM(x, at, r.number(x.signed(4)))
	case 0x8d: // lea
		r.set(x.reg, r.narrowed(x.wide(), r.pointerTo(at)))
	case 0x87: // xchg
		old := r.source(x, at)
		r.setRM(x, at, r.registers[x.reg])
		r.registers[x.reg] = old
	case 0x0f10, 0x0f11: // movups, unless a prefix makes it a scalar move
		r.moveVector(x, at)
	case 0x39, 0x3b: // cmp
		r.compare(x, at)
	case 0x85: // test
		if r.unread &^= 1 << x.reg; x.wide() && !x.isMemory && x.reg == x.rm {
			r.compared = [2]term{r.registers[x.reg], r.registers[x.reg]}
		}
	case 0x80, 0x81, 0x83:
		r.withConstant(x, at)
	case 0x01: // add
		if r.unread &^= 1 << x.reg; !x.isMemory {
			r.set(x.rm, r.narrowed(x.wide(), r.pointerTo(place{base: r.registers[x.rm], indexed: true})))
		}
	default:
		r.overwrite(x, at)
	}
}

func (r *run) moveVector(x *instruction, at place) {
	second := place{at.base, at.offset + 8, at.indexed}
	switch v := &r.vectors[x.reg]; {
	case x.opcode == 0x0f10 && x.isMemory && x.prefix == 0:
		*v = [2]term{r.load(at), r.load(second)}
	case x.opcode == 0x0f10:
		*v = [2]term{}
	case x.isMemory && x.prefix == 0:
		r.store(at, v[0])
		r.store(second, v[1])
	}
}

func (r *run) compare(x *instruction, at place) {
	r.unread &^= 1 << x.reg
	if !x.wide() {
		return
	}
	t := r.registers[x.reg]
	if info := r.terms[t]; x.isMemory && info.kind == numberTerm {
		var text [8]byte
		binary.LittleEndian.PutUint64(text[:], uint64(info.n))
		r.spell(at, text[:])
	} else if other := r.source(x, at); r.address(t) != 0 || r.address(other) != 0 {
		r.compared = [2]term{t, other}
	}
}

// withConstant runs arithmetic with a constant, whose operation is in the reg field.
func (r *run) withConstant(x *instruction, at place) {
	const add, compare = 0, 7
	switch operation := x.reg & 7; {
	case operation == compare:
		if x.isMemory && x.opcode != 0x83 && !x.wide() {
			r.spell(at, x.rest)
		}
	case x.isMemory, x.rm == rsp:
	case operation == add && x.wide():
		r.set(x.rm, r.pointerTo(place{base: r.registers[x.rm], offset: x.signed(len(x.rest))}))
	default:
		r.set(x.rm, 0)
	}
}

// overwrite forgets the register that any other instruction writes.
func (r *run) overwrite(x *instruction, at place) {
	switch op := x.opcode; {
	case op&^0xf == 0x0f40: // cmov
		r.set(x.reg, r.narrowed(x.wide(), r.either(r.registers[x.reg], r.source(x, at))))
	case op == 0x38, op == 0x3a, op == 0x84, op == 0x0fa3: // cmp, test, bt
		r.unread &^= 1 << x.reg
	case op < 0x40 && op&2 != 0, op == 0x63, op == 0x69, op == 0x6b, op == 0x8a,
		op == 0x0faf, op >= 0x0fb6 && op <= 0x0fbf && op != 0x0fba, op == 0x0f2c:
		r.set(x.reg, 0)
	case op < 0x40, op == 0x88:
		if r.unread &^= 1 << x.reg; !x.isMemory {
			r.set(x.rm, 0)
		}
	case op == 0xf7 && x.reg&7 >= 4: // multiplication and division
		r.registers[rax], r.registers[rdx] = 0, 0
	case op == 0xc1, op == 0xd1, op == 0xd3, op == 0xff, op == 0xf7 && x.reg&7 >= 2, op&^0xf == 0x0f90:
		if !x.isMemory {
			r.set(x.rm, 0)
		}
	}
}
