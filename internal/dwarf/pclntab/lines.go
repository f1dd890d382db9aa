package pclntab

// Frame is one function's place in a stack.
type Frame struct {
	Function, File string
	Line           int // 0 if unknown
	StartLine      int // as Position gives it
	Inlined        bool
	Wrapper        bool
}

// Frames returns the functions that f's instruction at pc is part of, innermost
// first.
func (t *Table) Frames(f *Func, pc uint64) []Frame {
	files, lines, index := t.pcTable(f, recordFile), t.pcTable(f, recordLine), t.inlineIndex(f)
	var frames []Frame
	var calls []InlinedCall
	i := index.at(pc)
	if i >= 0 && !t.HasStartLines {
		calls = t.InlinedCalls(f)
	}
	for i >= 0 && len(frames) < maxInlineDepth {
		node, ok := t.inlineNode(f, i)
		if !ok {
			break
		}
		if int(i) < len(calls) {
			node.startLine = calls[i].StartLine
		}
		frames = append(frames, Frame{
			Function: t.name(node.name), File: t.fileName(f, files.at(pc)), Line: max(0, int(lines.at(pc))),
			StartLine: node.startLine, Inlined: true, Wrapper: t.isWrapper(node.funcID),
		})
		parent := index.at(node.site)
		if parent >= i { // damage: the compiler numbers a call after its parent
			break
		}
		pc, i = node.site, parent
	}
	outer := Frame{Function: t.name(t.field(f, recordName)), Wrapper: t.isWrapper(t.tail(f, tailFuncID))}
	outer.File, outer.StartLine = t.Position(f)
	if i < 0 { // otherwise the position at pc is that of an unknown callee
		outer.File, outer.Line = t.fileName(f, files.at(pc)), max(0, int(lines.at(pc)))
	}
	return append(frames, outer)
}

// Position returns where f is declared. Before Go 1.20, a function with no
// prologue gives the line of its first instruction.
func (t *Table) Position(f *Func) (file string, line int) {
	// A function without a prologue can start with inlined code.
	pc, index := f.Entry, t.inlineIndex(f)
	for range maxInlineDepth {
		node, ok := t.inlineNode(f, index.at(pc))
		if !ok {
			break
		}
		pc = node.site
	}
	files, lines := t.pcTable(f, recordFile), t.pcTable(f, recordLine)
	file = t.fileName(f, files.at(pc))
	if t.HasStartLines {
		return file, int(t.field(f, recordStartLine))
	}
	return file, max(0, int(lines.at(pc)))
}

// LastLines raises last[0] to the highest line of f's own code, and last[1+i] to
// that of its inlined call i.
func (t *Table) LastLines(f *Func, last []int32) {
	index, files := t.inlineIndex(f), t.pcTable(f, recordFile)
	// Initialisers and line directives bring several files into one function.
	ownFile := int32(-1)
	for lines := t.pcTable(f, recordLine); lines.next(); {
		i := int(max(-1, index.at(lines.start))) + 1
		if i >= len(last) || lines.value <= last[i] {
			continue
		}
		if i == 0 && ownFile < 0 {
			ownFile = files.at(lines.start)
		}
		if i > 0 || files.at(lines.start) == ownFile {
			last[i] = lines.value
		}
	}
}

// Locator is a cursor that finds the source of many instructions of one function.
type Locator struct {
	table        *Table
	f            Func
	index, lines pcTable
	calls        int // how many InlinedCalls returns, or -1 until that is needed
}

// Locator returns a Locator for f.
func (t *Table) Locator(f *Func) Locator {
	return Locator{table: t, f: *f, index: t.inlineIndex(f), lines: t.pcTable(f, recordLine), calls: -1}
}

// At returns the innermost inlined call that the instruction at pc is part of, as
// an index into InlinedCalls or -1, and its line there, or 0.
func (l *Locator) At(pc uint64) (inlined, line int) {
	inlined = max(-1, int(l.index.at(pc)))
	if inlined >= 0 && l.calls < 0 {
		l.calls = l.table.inlineCount(&l.f)
	}
	if inlined >= 0 && inlined >= l.calls {
		return -1, 0
	}
	return inlined, max(0, int(l.lines.at(pc)))
}
