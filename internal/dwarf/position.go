package dwarf

import "github.com/probe/probe/internal/dwarf/pclntab"

// Answers from DWARF take the same form as those from the pclntab.
type (
	// Frame is one function's place in a stack.
	Frame = pclntab.Frame
	// InlinedCall is a call whose callee was compiled into a function.
	InlinedCall = pclntab.InlinedCall
)

// Frames returns the functions that the instruction at pc is part of, innermost
// first, or nil if there is none. For a return address, pass the one before it.
func (b *Binary) Frames(pc Addr) []Frame {
	f := b.FuncAt(pc)
	switch {
	case f == nil:
		return nil
	case f.record != 0:
		return b.pclntab.Frames(f.inPclntab(), uint64(pc))
	}
	return b.dwarfBody(f).frames(f, pc)
}

// Position returns where f is declared, or zero values if that is unknown. Before
// Go 1.20, a function with no prologue gives the line of its first instruction.
func (b *Binary) Position(f *Func) (file string, line int) {
	if f.record != 0 {
		return b.pclntab.Position(f.inPclntab())
	}
	body := b.dwarfBody(f)
	return body.file, body.line
}

// InlinedCalls returns the calls that were inlined into f, at any depth.
func (b *Binary) InlinedCalls(f *Func) []InlinedCall {
	if f.record != 0 {
		return b.pclntab.InlinedCalls(f.inPclntab())
	}
	return b.dwarfBody(f).inlinedCalls()
}

// SPDelta returns how far below its value at f's entry the stack pointer is just
// before the instruction at pc runs. Only the pclntab has this.
func (b *Binary) SPDelta(f *Func, pc Addr) (int, bool) {
	if f.record == 0 {
		return 0, false
	}
	return b.pclntab.SPDelta(f.inPclntab(), uint64(pc))
}

// ArgFrame describes f's parameters. Only the pclntab has this.
func (b *Binary) ArgFrame(f *Func) (pclntab.ArgFrame, bool) {
	if f.record == 0 {
		return pclntab.ArgFrame{}, false
	}
	return b.pclntab.ArgFrame(f.inPclntab())
}

// LastLines appends to dst the highest line of f's own code, and then that of each
// of its InlinedCalls, of which there are count. A line is 0 if it is unknown.
func (b *Binary) LastLines(dst []int32, f *Func, count int) []int32 {
	dst = append(dst, make([]int32, 1+count)...)
	if f.record != 0 {
		b.pclntab.LastLines(f.inPclntab(), dst[len(dst)-1-count:])
	}
	return dst
}

// Locator finds the source of many instructions of one function. It is a cursor,
// so each goroutine needs its own.
type Locator struct {
	body    *dwarfBody // nil for a function in the pclntab
	pclntab pclntab.Locator
}

// Locator returns a Locator for f.
func (b *Binary) Locator(f *Func) *Locator {
	l := b.locator(f) // this much is inlined, so a caller can keep it off the heap
	return &l
}

func (b *Binary) locator(f *Func) Locator {
	if f.record == 0 {
		return Locator{body: b.dwarfBody(f)}
	}
	return Locator{pclntab: b.pclntab.Locator(f.inPclntab())}
}

// At returns the innermost inlined call that the instruction at pc is part of,
// as a valid index into InlinedCalls or -1, and its line there, or 0. Calls in
// ascending order of pc read the function's tables once in all.
func (l *Locator) At(pc Addr) (inlined int, line int) {
	if l.body != nil {
		return l.body.callAt(pc), l.body.lineAt(pc).line
	}
	return l.pclntab.At(uint64(pc))
}
