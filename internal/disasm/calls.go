package disasm

import (
	"bytes"
	"encoding/binary"
	"iter"

	"github.com/probe/probe/internal/dwarf"
)

// The opcode and the length of amd64's direct call.
const opcodeCall, callLength = 0xe8, 5

// ApparentCalls yields the return address and the target of whatever looks like a direct
// call in code that starts at an address. It is far faster than decoding, but on amd64
// it also finds bytes that are part of other instructions.
func (a *Arch) ApparentCalls(code []byte, at dwarf.Addr) iter.Seq2[dwarf.Addr, dwarf.Addr] {
	return func(yield func(returnAddress, target dwarf.Addr) bool) {
		for i := 0; a == ARM64 && i < len(code)/wordSize; i++ {
			if w, pc := wordAt(code, i), at+dwarf.Addr(i*wordSize); w.isCall() && !yield(pc+wordSize, pc+w.distance(0, 26)) {
				return
			}
		}
		for i := 0; a == AMD64 && i+callLength <= len(code); i++ {
			skipped := bytes.IndexByte(code[i:len(code)-callLength+1], opcodeCall)
			if skipped < 0 {
				return
			}
			i += skipped
			if next := at + dwarf.Addr(i+callLength); !yield(next, next+dwarf.Addr(signed(code[i+1:i+callLength]))) {
				return
			}
		}
	}
}

// EndsInCall says whether code can end in a direct call, to a distance from its end, and
// whether it can end in an indirect one. On amd64 both may be so, since instructions
// cannot be decoded backwards.
func (a *Arch) EndsInCall(code [8]byte) (distance int64, direct, indirect bool) {
	last := binary.LittleEndian.Uint32(code[4:])
	if w := word(last); a == ARM64 {
		return int64(w.distance(0, 26)) - wordSize, w.isCall(), w&0xfefff000 == 0xd63f0000 // blr, blraa and their kin
	}
	for start := 1; start < len(code)-1 && !indirect; start++ {
		if code[start] == 0xff && code[start+1]>>3&7 == 2 {
			var padded window
			length := copy(padded[:], code[start:])
			indirect = padded.decode(&Inst{}) == length
		}
	}
	return int64(int32(last)), code[len(code)-callLength] == opcodeCall, indirect
}

// trampolineSize is the most code that Trampoline reads.
const trampolineSize = 3 * wordSize

// Trampoline returns where arm64 code goes if it is a linker's trampoline, which
// stands between a call and a callee that is more than 128 MiB away. Both Go's
// linker and GNU's write adrp, add and br, with the scratch register x16.
func Trampoline(code []byte, at dwarf.Addr) (dwarf.Addr, bool) {
	if len(code) < trampolineSize {
		return 0, false
	}
	page, add, jump := wordAt(code, 0), wordAt(code, 1), wordAt(code, 2)
	if !page.isADRP() || page.rd() != 16 || add&0xffc003ff != 0x91000210 || jump != 0xd61f0200 {
		return 0, false
	}
	return at&^0xfff + page.adrOffset()<<12 + dwarf.Addr(add.bits(10, 12)), true
}

// BypassTrampolines gives each call or jump out of a function its final target.
func (b *Body) BypassTrampolines(bin *dwarf.Binary) {
	for i := 0; b.Arch == ARM64 && i < len(b.Insts); i++ {
		if in := &b.Insts[i]; (in.Op == Call || in.Op == Jump) && !b.Contains(in.Target) {
			if to, ok := Trampoline(bin.Bytes(in.Target, trampolineSize), in.Target); ok {
				in.Target = to
			}
		}
	}
}
