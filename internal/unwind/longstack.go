package unwind

import (
	"slices"

	"github.com/probe/probe/internal/dwarf/cfi"
	"github.com/probe/probe/internal/process"
)

// Gap is the address that stands for frames missing from the middle of a stack.
const Gap = ^process.Addr(0)

const (
	// KeptFrames is the length of a stack that has been shortened. keptOuter of its
	// frames come from the outer end, which says what job the stack belongs to.
	KeptFrames = 1024
	keptOuter  = 255

	// OuterBytes is how much is copied from the outer end of a goroutine's stack
	// that is longer than MaxStackBytes, as in bpf/sample.h.
	OuterBytes = 16 << 10
)

// Shorten takes frames out of the middle of pcs[from:], if that has too many.
func Shorten(pcs []process.Addr, from int) []process.Addr {
	if len(pcs)-from <= KeptFrames {
		return pcs
	}
	start, end := from+KeptFrames-keptOuter-1, len(pcs)-keptOuter
	// If the outer part has a gap already, the two gaps become one.
	if i := slices.Index(pcs[end:], Gap); i >= 0 {
		end += i + 1
	}
	return slices.Replace(pcs, start, end, Gap)
}

// Outermost appends a Gap and the outermost frames of a goroutine, given a copy of
// the outer end of its stack alone. It leaves pcs as it is if it finds none.
//
// It tries each word as a return address, until one leads to the goroutine's start.
// The word may be stale: left by an earlier call in the unused part of a frame. A walk
// from there gives false frames until it has left that frame, so only the frames in
// the outer half of the copy are taken.
func (u *Unwinder) Outermost(pcs []process.Addr, stack Stack) (_ []process.Addr, found bool) {
	half := stack.Base + process.Addr(len(stack.Bytes)/2)
	for at := stack.Base + 8; at < half; at += 8 {
		frame := Start{SP: at + 8, Resumed: true}
		frame.PC, _ = stack.word(at)
		if u.arch == cfi.ARM64 {
			// Below a return address is the caller's frame pointer, which is below its sp.
			fp, _ := stack.word(at - 8)
			frame.SP = fp + 8
		}
		for steps := 0; frame.SP > at && frame.SP < half && steps < len(stack.Bytes)/8; steps++ {
			r := u.goRuleAt(frame.PC - 1)
			if r.kind == notGo || r.kind == goexit || !u.stepGo(&frame, r, stack) {
				break
			}
		}
		if frame.SP < half {
			continue
		}
		if outer, end := u.Goroutine(nil, frame, stack); end == Complete && len(outer) > 0 {
			return append(append(pcs, Gap), outer...), true
		}
	}
	return pcs, false
}
