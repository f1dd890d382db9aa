package unwind

import (
	"encoding/binary"
	"runtime"
	"testing"

	"github.com/probe/probe/internal/process"
)

// FuzzNative damages the registers and stacks that a program recorded. An edit is
// a word's place, and the place of another that it becomes, plus a little: so
// most values are still addresses of code or of the stack.
func FuzzNative(f *testing.F) {
	recordings := []*recording{recordC(f, runtime.GOARCH), recordC(f, "arm64")}
	for i := range uint16(200) {
		f.Add(i, int16(i%7)*int16(i), binary.LittleEndian.AppendUint64([]byte{byte(i), 0}, uint64(i)*0x0003_0105_0007_0001))
	}
	f.Fuzz(func(t *testing.T, which uint16, shift int16, edits []byte) {
		r := recordings[which%2]
		// Most samples are of one scene, and the last few of one each.
		s := r.samples[len(r.samples)-1-int(which/2)%len(r.samples)]
		words := s.regs.Values[:]
		for at := 0; at+8 <= len(s.stack.Bytes); at += 8 {
			words = append(words, binary.LittleEndian.Uint64(s.stack.Bytes[at:]))
		}
		for ; len(edits) >= 5; edits = edits[5:] {
			to, from := int(binary.LittleEndian.Uint16(edits)), int(binary.LittleEndian.Uint16(edits[2:]))
			words[to%len(words)] = words[from%len(words)] + uint64(int8(edits[4]))
		}
		regs, stack := s.regs, Stack{Base: s.stack.Base}
		regs.PC += process.Addr(shift)
		for _, word := range words[copy(regs.Values[:], words):] {
			stack.Bytes = binary.LittleEndian.AppendUint64(stack.Bytes, word)
		}
		pcs, _ := r.Native(nil, regs, stack)
		for _, pc := range pcs {
			_, inside := r.find(pc)
			if _, before := r.find(pc - 1); !inside && !before || len(pcs) > MaxFrames {
				t.Fatalf("frames:%s", r.describe(pcs))
			}
		}
	})
}
