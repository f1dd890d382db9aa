package dataflow

import (
	"encoding/binary"

	"github.com/probe/probe/internal/disasm"
)

// renamed gives each arm64 register the number of the amd64 register that has its
// role in Go's ABI, so that the rest of the package knows one set. Those are x0 to
// x8 for arguments, x26 for a closure, and sp.
var renamed = [32]uint8{
	rax, rbx, rcx, rdi, rsi, 8, 9, 10, r11, rbp, 12, 13, 14, 15, 16, 17,
	18, 19, 20, 21, 22, 23, 24, 25, 26, 27, rdx, 28, 29, 30, 31, rsp,
}

const (
	arm64Arguments = 16 // x0 to x15
	arm64Barrier   = 25 // has the write barrier's buffer
	arm64Scratch   = 27 // the assembler's own, for constants that do not fit
)

// A piece is the memory that a register was loaded from, which it may be about to
// compare with part of a string.
type piece struct {
	at    place
	size  int64
	block int32
}

// get reads a register where 31 means zero.
func (r *run) get(x disasm.Reg) term {
	if x == disasm.StackOrZero {
		return r.number(0)
	}
	return r.getBase(x)
}

// getBase reads a register where 31 means the stack pointer.
func (r *run) getBase(x disasm.Reg) term {
	r.unread &^= 1 << renamed[x]
	return r.registers[renamed[x]]
}

func (r *run) put(x disasm.Reg, t term) {
	r.set(renamed[x], t)
	r.pieces[x].size = 0
}

// executeARM64 runs an instruction that does not jump.
func (r *run) executeARM64(in *disasm.Inst, w disasm.Word) {
	wide := w>>31 == 1
	if in.Op == disasm.Lea {
		r.put(w.Rd(), r.addressOf(in))
	} else if a, ok := w.Access(); ok {
		r.access(in, a)
	} else if n, ok := w.Sum(); ok {
		r.put(w.Rd(), r.pointerTo(place{base: r.getBase(w.Rn()), offset: n}))
	} else if n, ok := w.Constant(); ok {
		r.put(w.Rd(), r.number(int64(n)))
	} else if w&0x7fe0ffe0 == 0x2a0003e0 { // mov
		r.put(w.Rd(), r.narrowed(wide, r.get(w.Rm())))
	} else {
		r.calculateARM64(in, w, wide)
	}
}

func (r *run) calculateARM64(in *disasm.Inst, w disasm.Word, wide bool) {
	switch {
	case w&0x7f800000 == 0x72800000: // movk
		t, shift := term(0), 16*w.Bits(21, 2)
		if old := r.terms[r.get(w.Rd())]; old.kind == numberTerm {
			t = r.number(old.n&^(0xffff<<shift) | int64(w.Bits(5, 16))<<shift)
		}
		r.put(w.Rd(), t)
	case w&0xbf000000 == 0x18000000: // ldr from the pool
		n := int64(r.word(in.Ref))
		if w.Bits(30, 1) == 0 {
			n = int64(uint32(n))
		}
		r.put(w.Rd(), r.number(n))
	case w&0xff000000 == 0x8b000000: // add
		scaled := w.Bits(10, 6) != 0 && (w.Bits(21, 1) == 0 || w.Bits(10, 3) != 0)
		r.put(w.Rd(), r.pointerTo(r.indexed(w.Rn(), w.Rm(), scaled)))
	case w&0x7fe00c00 == 0x1a800000: // csel
		r.put(w.Rd(), r.narrowed(wide, r.either(r.get(w.Rm()), r.get(w.Rn()))))
	case w&0x7f80001f == 0x7100001f: // cmp with a constant
		n := int64(w.Bits(10, 12) << (12 * w.Bits(22, 1)))
		if t := r.getBase(w.Rn()); wide && n == 0 {
			r.compared = [2]term{t, t}
		}
		r.spellPiece(w.Rn(), n)
	case w&0x7fe0fc1f == 0x6b00001f, w&0x7fe0fc1f == 0x6b20601f, w&0x7fe00c10 == 0x7a400000: // cmp, ccmp
		r.compareARM64(w.Rn(), w.Rm(), wide)
	default:
		if w&0x0e000000 == 0x0a000000 { // it has two operands
			r.getBase(w.Rm())
		}
		if w&0x1f000000 != 0x10000000 { // adrp has none
			r.getBase(w.Rn())
		}
		for x, set := disasm.Reg(0), w.Writes(); set != 0; x, set = x+1, set>>1 {
			if set&1 != 0 {
				r.put(x, 0)
			}
		}
	}
}

// indexed returns the sum of two registers.
func (r *run) indexed(base, index disasm.Reg, scaled bool) place {
	at, other := place{base: r.getBase(base), indexed: true}, r.get(index)
	switch {
	case index == arm64Scratch && r.terms[other].kind == numberTerm:
		at.offset, at.indexed = r.terms[other].n, false
	case !scaled && r.terms[at.base].kind <= numberTerm: // either can be the pointer
		at.base = other
	}
	return at
}

func (r *run) access(in *disasm.Inst, a disasm.Access) {
	base := r.getBase(a.Base)
	at := place{base: base, offset: a.Offset}
	if in.Ref != 0 {
		at = place{base: r.addressOf(in)}
	} else if a.Index != disasm.NoReg {
		at = r.indexed(a.Base, a.Index, a.Size > 1)
	}
	r.transfer(a, a.First, at)
	if at.offset += a.Size; a.Second != disasm.NoReg {
		r.transfer(a, a.Second, at)
	}
	if a.Advance != 0 {
		r.put(a.Base, r.pointerTo(place{base: base, offset: a.Advance}))
	}
}

// transfer moves one register to or from memory, of which only whole words are followed.
func (r *run) transfer(a disasm.Access, x disasm.Reg, at place) {
	second := place{at.base, at.offset + 8, at.indexed}
	switch v := &r.vectors[x]; {
	case a.Vector && a.Load && a.Size == 16:
		*v = [2]term{r.load(at), r.load(second)}
	case a.Vector && a.Load:
		*v = [2]term{}
	case a.Vector && a.Size == 16:
		r.store(at, v[0])
		r.store(second, v[1])
	case a.Vector:
	case a.Load:
		var t term
		if a.Size == 8 {
			t = r.load(at)
		}
		r.put(x, t)
		r.pieces[x] = piece{at, a.Size, r.block}
	default:
		if t := r.get(x); a.Size == 8 {
			r.store(at, t)
		}
	}
}

func (r *run) compareARM64(x, y disasm.Reg, wide bool) {
	first, second := r.get(x), r.get(y)
	switch {
	case r.terms[second].kind == numberTerm:
		r.spellPiece(x, r.terms[second].n)
	case r.terms[first].kind == numberTerm:
		r.spellPiece(y, r.terms[first].n)
	case wide && (r.address(first) != 0 || r.address(second) != 0):
		r.compared = [2]term{first, second}
	}
}

func (r *run) spellPiece(x disasm.Reg, n int64) {
	// Lengths and counters are small, and several letters never make a small number.
	if p := &r.pieces[x]; p.size > 0 && p.block == r.block && (p.size == 1 || n>>8 != 0) {
		var text [8]byte
		binary.LittleEndian.PutUint64(text[:], uint64(n))
		r.spell(p.at, text[:p.size])
	}
}

// conditionARM64 returns a branch's condition as amd64 numbers it, if it is a test
// for equality.
func (r *run) conditionARM64(in *disasm.Inst) uint8 {
	const eq, ne = 0, 1
	if in.Reg != disasm.NoReg {
		r.compared[0] = 0
	}
	switch in.Cond {
	case disasm.CondZero, disasm.CondNotZero:
		if t := r.get(in.Reg); in.Bit == 63 {
			r.compared = [2]term{t, t}
		}
		return equal + in.Cond - disasm.CondZero
	case eq, ne:
		return equal + in.Cond
	}
	return 0
}

// pairLateArguments finds the strings among the arguments and results that amd64
// would have put on the stack.
func (r *run) pairLateArguments() {
	for i := argumentRegisters - 1; i+1 < arm64Arguments; i++ {
		if r.unread&(1<<renamed[i+1]) != 0 {
			r.pair(r.registers[renamed[i]], r.registers[renamed[i+1]])
		}
	}
}
