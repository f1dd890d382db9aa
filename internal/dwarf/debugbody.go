package dwarf

import (
	"cmp"
	"slices"
	"sort"
)

// declaration is what DWARF says of a function, wherever its code is.
type declaration struct {
	name, file string
	line       int
	wrapper    bool
}

// dwarfBody is a function with code, as DWARF describes it. It does not change
// once its unit is decoded.
type dwarfBody struct {
	declaration
	entry    Addr
	flags    FuncFlags
	calls    []dwarfCall // parents first
	lines    []lineRow   // of the whole unit, sorted
	unlisted lineRow     // the position of code that has no row
}

type dwarfCall struct {
	InlinedCall
	callFile string
	ranges   []Range
}

// lineRow gives the position of the code from pc up to the next row.
type lineRow struct {
	pc   Addr
	file string
	line int
	end  bool // of a sequence: what follows has no position
}

// addCall records an inlined call, and returns its index.
func (d *dwarfBody) addCall(callee declaration, parent int, callFile string, callLine int, ranges []Range) int {
	if parent >= 0 && d.calls[parent].File == "" {
		d.calls[parent].File = callFile
	}
	d.calls = append(d.calls, dwarfCall{
		InlinedCall: InlinedCall{
			Function: cmp.Or(callee.name, unknownFunction), File: callee.file, StartLine: callee.line,
			Wrapper: callee.wrapper, Parent: parent, CallLine: callLine,
		},
		callFile: callFile, ranges: ranges,
	})
	return len(d.calls) - 1
}

func (d *dwarfBody) lineAt(pc Addr) lineRow {
	if i := sort.Search(len(d.lines), func(i int) bool { return d.lines[i].pc > pc }); i > 0 && !d.lines[i-1].end {
		return d.lines[i-1]
	}
	return d.unlisted
}

// callAt returns the index of the innermost call that covers pc, or -1.
func (d *dwarfBody) callAt(pc Addr) int {
	for i := len(d.calls) - 1; i >= 0; i-- {
		if slices.ContainsFunc(d.calls[i].ranges, func(r Range) bool { return r.Contains(pc) }) {
			return i
		}
	}
	return -1
}

func (d *dwarfBody) inlinedCalls() []InlinedCall {
	var calls []InlinedCall
	for _, c := range d.calls {
		// A call still without a file has none inside it, so its code is its own.
		c.File = cmp.Or(c.File, d.lineAt(c.ranges[0].Start).file)
		calls = append(calls, c.InlinedCall)
	}
	return calls
}

func (d *dwarfBody) frames(f *Func, pc Addr) []Frame {
	row := d.lineAt(pc)
	file, line := row.file, row.line
	var frames []Frame
	for i := d.callAt(pc); i >= 0; i = d.calls[i].Parent {
		c := &d.calls[i]
		frames = append(frames, Frame{Function: c.Function, File: file, Line: line, StartLine: c.StartLine, Inlined: true, Wrapper: c.Wrapper})
		file, line = c.callFile, c.CallLine
	}
	return append(frames, Frame{Function: f.Name, File: file, Line: line, StartLine: d.line, Wrapper: f.Flags&FuncWrapper != 0})
}
