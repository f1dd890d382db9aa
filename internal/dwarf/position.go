package dwarf

const (
	maxInlinedCalls = 1 << 17 // in one function
	unknownFunction = "?"     // as the Go runtime names a frame that it cannot read
)

// Frame is one function's place in a stack.
type Frame struct {
	Function, File string
	Line           int // 0 if unknown
	StartLine      int // as Position gives it
	Inlined        bool
	Wrapper        bool
}

// InlinedCall is a call whose callee was compiled into a function.
type InlinedCall struct {
	Function, File string // the callee's
	StartLine      int    // the callee's declaration; before Go 1.20, the lowest line of this copy
	Wrapper        bool
	Parent         int // the index of the call that this one is in, always a lower one, or -1
	CallLine       int // in the parent
}

// Frames returns the functions that the instruction at pc is part of, innermost
// first, or nil if there is none. For a return address, pass the one before it.
func (b *Binary) Frames(pc Addr) []Frame {
	f := b.FuncAt(pc)
	switch {
	case f == nil:
		return nil
	case f.record != 0:
		return b.pclntab.frames(f, pc)
	}
	return b.dwarfBody(f).frames(f, pc)
}

// Position returns where f is declared, or zero values if that is unknown. Before
// Go 1.20, a function with no prologue gives the line of its first instruction.
func (b *Binary) Position(f *Func) (file string, line int) {
	if f.record != 0 {
		return b.pclntab.position(f)
	}
	body := b.dwarfBody(f)
	return body.file, body.line
}

// InlinedCalls returns the calls that were inlined into f, at any depth.
func (b *Binary) InlinedCalls(f *Func) []InlinedCall {
	if f.record != 0 {
		return b.pclntab.inlinedCalls(f)
	}
	return b.dwarfBody(f).inlinedCalls()
}

// Locator finds the source of many instructions of one function. It is a cursor,
// so each goroutine needs its own.
type Locator struct {
	body *dwarfBody // nil for a function in the pclntab, which has the rest

	table        *funcTable
	f            *Func
	index, lines pcTable
	calls        int // how many InlinedCalls returns, or -1 until that is needed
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
	t := b.pclntab
	return Locator{table: t, f: f, index: t.inlineIndex(f), lines: t.pcTable(f, recordLine), calls: -1}
}

// At returns the innermost inlined call that the instruction at pc is part of,
// as a valid index into InlinedCalls or -1, and its line there, or 0. Calls in
// ascending order of pc read the function's tables once in all.
func (l *Locator) At(pc Addr) (inlined int, line int) {
	if l.body != nil {
		return l.body.callAt(pc), l.body.lineAt(pc).line
	}
	inlined = max(-1, int(l.index.at(pc)))
	if inlined >= 0 && l.calls < 0 {
		l.calls = l.table.inlineCount(l.f)
	}
	if inlined >= 0 && inlined >= l.calls {
		return -1, 0
	}
	return inlined, max(0, int(l.lines.at(pc)))
}
