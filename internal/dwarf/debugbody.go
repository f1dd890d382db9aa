package dwarf

import (
	"cmp"
	"slices"
	"sort"
)

const maxEntryDepth = 1024 // of entries, and so of inlined calls, inside one another

// declaration is what DWARF says of a function, wherever its code is.
type declaration struct {
	name, file string
	symbol     string // the linkage name, if it has one
	line       int
	wrapper    bool
	first      reference // the declaration's own entry, to which all its instances refer
}

// dwarfBody is a function with code, as DWARF describes it. It does not change
// once its unit is decoded.
type dwarfBody struct {
	declaration
	entry      Addr
	flags      FuncFlags
	calls      []dwarfCall // parents first
	spans      []callSpan  // sorted
	lines      []lineRow   // of the whole unit, sorted
	defaultRow lineRow     // the position of code that has no row
}

type dwarfCall struct {
	InlinedCall
	callee   reference
	callFile string
	ranges   []Range
}

// callSpan gives the innermost call, or -1, of the code from pc up to the next span.
type callSpan struct {
	pc   Addr
	call int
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
		callee: callee.first, callFile: callFile, ranges: ranges,
	})
	return len(d.calls) - 1
}

func (d *dwarfBody) lineAt(pc Addr) lineRow {
	if i := sort.Search(len(d.lines), func(i int) bool { return d.lines[i].pc > pc }); i > 0 && !d.lines[i-1].end {
		return d.lines[i-1]
	}
	return d.defaultRow
}

// indexCalls flattens the nested ranges of the calls into spans.
func (d *dwarfBody) indexCalls() {
	type part struct {
		Range
		call int
	}
	var parts, open []part
	for i := range d.calls {
		for _, r := range d.calls[i].ranges {
			parts = append(parts, part{r, i})
		}
	}
	slices.SortFunc(parts, func(x, y part) int { return cmp.Or(cmp.Compare(x.Start, y.Start), cmp.Compare(x.call, y.call)) })
	// open has the ranges that have begun, in order of call, so the last is the innermost.
	mark := func(pc Addr) {
		for len(open) > 0 && open[len(open)-1].End <= pc {
			open = open[:len(open)-1]
		}
		span := callSpan{pc, -1}
		if len(open) > 0 {
			span.call = open[len(open)-1].call
		}
		d.spans = append(d.spans, span)
	}
	for _, p := range append(parts, part{Range{Start: ^Addr(0)}, -1}) { // the extra one closes all others
		for len(open) > 0 && open[len(open)-1].End <= p.Start {
			mark(open[len(open)-1].End)
		}
		if p.call >= 0 && len(open) < maxEntryDepth {
			i, _ := slices.BinarySearchFunc(open, p.call, func(o part, call int) int { return cmp.Compare(o.call, call) })
			open = slices.Insert(open, i, p)
			mark(p.Start)
		}
	}
}

// callAt returns the index of the innermost call that covers pc, or -1.
func (d *dwarfBody) callAt(pc Addr) int {
	if i := sort.Search(len(d.spans), func(i int) bool { return d.spans[i].pc > pc }); i > 0 {
		return d.spans[i-1].call
	}
	return -1
}

func (d *dwarfBody) inlinedCalls() []InlinedCall {
	var calls []InlinedCall
	for _, c := range d.calls {
		// addCall takes a missing file from a call inside this one. If there was none,
		// the call's first instruction is its own, and has its file.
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
