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
