package disasm

import (
	"encoding/binary"
	"fmt"

	"github.com/probe/probe/internal/dwarf"
)

// maxLen is the length of the longest instruction that a processor accepts.
const maxLen = 15

// A window holds the bytes from the start of an instruction. It is long enough
// that decoding needs no check for the end of the code until the length is known.
type window [32]byte

// prefixes has a REX prefix in its low byte, and flags for legacy prefixes above.
type prefixes uint

const (
	rexB        prefixes = 0x01
	rexX        prefixes = 0x02
	rexR        prefixes = 0x04
	rexW        prefixes = 0x08
	rex         prefixes = 0x40
	operandSize prefixes = 0x100
	addressSize prefixes = 0x200
	lockOrRep   prefixes = 0x400
)

// Decode appends the instructions of code, which starts at the address at, to
// dst. If it meets bytes that it does not know, it returns the instructions
// before them and an error that wraps ErrUndecodable. It never skips a byte to
// go on, because a probe inside an instruction corrupts the target.
func Decode(dst []Inst, code []byte, at dwarf.Addr) ([]Inst, error) {
	var padded window
	for len(code) > 0 {
		w := &padded
		if len(code) >= len(w) {
			w = (*window)(code)
		} else {
			clear(padded[copy(padded[:], code):])
		}
		dst = append(dst, Inst{})
		in := &dst[len(dst)-1]
		in.Addr, in.Reg = at, NoReg
		n := w.decode(in)
		if n == 0 || n > maxLen || n > len(code) {
			return dst[:len(dst)-1], fmt.Errorf("%w at %#x: % x", ErrUndecodable, uint64(at), code[:min(len(code), maxLen)])
		}
		code, at = code[n:], at+dwarf.Addr(n)
	}
	return dst, nil
}

// decode fills in, whose Addr is set, and returns its length: 0 if it is invalid.
func (w *window) decode(in *Inst) int {
	var p prefixes
	n := 0
	for ; oneByteMap[w[n]] == formPrefix && n < maxLen; n++ {
		switch w[n] {
		case 0x66:
			p |= operandSize
		case 0x67:
			p |= addressSize
		case 0xf0, 0xf2, 0xf3:
			p |= lockOrRep
		}
	}
	if oneByteMap[w[n]] == formREX {
		p |= prefixes(w[n])
		n++
	}
	opcode := w[n]
	n++
	form := oneByteMap[opcode]
	in.Op = oneByteOps[opcode]

	switch form {
	case formEscape:
		opcode = w[n]
		form, n = w.escape(in, n)
	case formVector:
		form, n = w.vector(p, n-1)
	case formGroup:
		form = group(in, p, opcode, w[n])
	}

	immediate := 0
	switch form {
	case formModRM:
	case formModRMImm8:
		immediate = 1
	case formModRMImmZ:
		immediate = p.sizeZ()
	case formRel8:
		return relative(in, p, opcode, n+1, int32(int8(w[n])))
	case formRel32:
		return relative(in, p, opcode, n+4, w.int32At(n))
	case formBare:
		refineBare(in, p, opcode)
		in.Len = uint8(n)
		return n
	default:
		size := p.immediateSize(form)
		if size == 0 {
			return 0
		}
		in.Len = uint8(n + size)
		return n + size
	}

	modRM := w[n]
	end := n + int(modRMLengths[modRM]) + immediate
	switch modRM & 0xc7 {
	case 0x04:
		if w[n+1]&7 == 5 { // a SIB byte with a displacement in place of a base
			end += 4
		}
	case 0x05:
		in.Ref = in.Addr + dwarf.Addr(end) + dwarf.Addr(w.int32At(n+1))
		if p&addressSize != 0 {
			in.Ref &= 1<<32 - 1
		}
	}
	if opcode == 0xc7 && modRM == 0xf8 && form == formModRMImmZ { // xbegin
		return relative(in, p, opcode, end, w.int32At(n+1))
	}
	in.Len = uint8(end)
	return end
}

func (w *window) int32At(n int) int32 { return int32(binary.LittleEndian.Uint32(w[n:])) }

// escape reads the opcode at n that follows 0F, and returns its form and its end.
func (w *window) escape(in *Inst, n int) (form byte, end int) {
	switch opcode := w[n]; {
	case opcode&0xf0 == 0x80:
		in.Op = Branch
	case opcode == 0x1f:
		in.Op = Nop
	case opcode == 0x0b, opcode == 0xb9, opcode == 0xff: // ud2, ud1, ud0
		in.Op = Trap
	case opcode == 0x38:
		return map0F38[w[n+1]], n + 2
	case opcode == 0x3a:
		return map0F3A[w[n+1]], n + 2
	}
	return map0F[w[n]], n + 1
}

// vector reads the VEX or EVEX prefix at n and the opcode after it, and returns
// the opcode's form and its end.
func (w *window) vector(p prefixes, n int) (form byte, end int) {
	if p&(rex|operandSize|lockOrRep) != 0 {
		return formInvalid, n
	}
	var number, size int
	switch w[n] {
	case 0xc5:
		number, size = 1, 2
	case 0xc4:
		number, size = int(w[n+1]&0x1f), 3
		if number > 3 {
			return formInvalid, n
		}
	default:
		// Only APX, which has other maps, clears bit 2 of the second payload byte.
		number, size = int(w[n+1]&0x0f), 4
		if w[n+2]&4 == 0 {
			return formInvalid, n
		}
	}
	if number >= len(vectorMaps) || vectorMaps[number] == "" {
		return formInvalid, n
	}
	form = vectorMaps[number][w[n+size]]
	if form == formBare && w[n] == 0x62 { // vzeroupper has no EVEX encoding
		return formInvalid, n
	}
	return form, n + size + 1
}

// group returns the form of an opcode whose meaning depends on its ModRM byte.
func group(in *Inst, p prefixes, opcode, modRM byte) (form byte) {
	operation, isRegister := modRM>>3&7, modRM >= 0xc0
	switch {
	case opcode == 0x8d && !isRegister,
		opcode == 0x8f && operation == 0, // the rest of 8F is AMD's XOP prefix
		opcode == 0xfe && operation < 2,
		opcode&^1 == 0xf6 && operation >= 2:
		return formModRM
	case opcode == 0xf6, opcode == 0xc6 && (operation == 0 || modRM == 0xf8):
		return formModRMImm8
	case opcode == 0xf7, opcode == 0xc7 && (operation == 0 || modRM == 0xf8):
		return formModRMImmZ
	case opcode != 0xff, operation == 7, isRegister && (operation == 3 || operation == 5):
		return formInvalid
	}
	switch {
	case operation == 2, operation == 3:
		in.Op = CallIndirect
	case operation == 4, operation == 5:
		in.Op = JumpIndirect
	case operation == 6 && isRegister && !p.narrow():
		in.Op = Push
	}
	if in.Op != Other && isRegister {
		in.Reg = p.register(modRM)
	}
	return formModRM
}

// relative finishes an instruction of length n that holds the distance to its target.
func relative(in *Inst, p prefixes, opcode byte, n int, distance int32) int {
	if p.narrow() { // Intel ignores the prefix here, and AMD obeys it
		return 0
	}
	if in.Op == Branch {
		in.Cond = opcode & 0x0f
	}
	in.Len = uint8(n)
	in.Target = in.End() + dwarf.Addr(distance)
	return n
}

// refineBare corrects the class of the one-byte opcodes that a prefix changes.
func refineBare(in *Inst, p prefixes, opcode byte) {
	switch {
	case in.Op == Push && p.narrow(), in.Op == Nop && p&(rexB|lockOrRep) != 0: // xchg, pause
		in.Op = Other
	case in.Op == Push:
		in.Reg = p.register(opcode)
	}
}

// narrow reports whether operands are 16 bits wide.
func (p prefixes) narrow() bool { return p&(operandSize|rexW) == operandSize }

// register returns the register that the low three bits of b name.
func (p prefixes) register(b byte) Reg { return Reg(b&7) | Reg(p&rexB)<<3 }

func (p prefixes) sizeZ() int {
	if p.narrow() {
		return 2
	}
	return 4
}

// immediateSize returns the size of the operand of a form that has no ModRM
// byte, or 0 if no instruction has that form.
func (p prefixes) immediateSize(form byte) int {
	switch form {
	case formImm8:
		return 1
	case formImm16:
		return 2
	case formEnter:
		return 3
	case formImmZ:
		return p.sizeZ()
	case formImmFull:
		if p&rexW != 0 {
			return 8
		}
		return p.sizeZ()
	case formAddress:
		if p&addressSize != 0 {
			return 4
		}
		return 8
	}
	return 0
}
