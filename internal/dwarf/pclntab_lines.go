package dwarf

// frames returns the functions that f's instruction at pc is part of, innermost
// first.
func (t *funcTable) frames(f *Func, pc Addr) []Frame {
	files, lines, index := t.pcTable(f, recordFile), t.pcTable(f, recordLine), t.inlineIndex(f)
	var frames []Frame
	var calls []InlinedCall
	i := index.at(pc)
	if i >= 0 && !t.hasStartLines {
		calls = t.inlinedCalls(f)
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
	outer.File, outer.StartLine = t.position(f)
	if i < 0 { // otherwise the position at pc is that of an unknown callee
		outer.File, outer.Line = t.fileName(f, files.at(pc)), max(0, int(lines.at(pc)))
	}
	return append(frames, outer)
}

// position returns where f is declared.
func (t *funcTable) position(f *Func) (file string, line int) {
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
	if t.hasStartLines {
		return file, int(t.field(f, recordStartLine))
	}
	return file, max(0, int(lines.at(pc)))
}

// LastLines appends to dst the highest line of f's own code, and then that of each
// of its InlinedCalls, of which there are count. A line is 0 if it is unknown.
func (b *Binary) LastLines(dst []int32, f *Func, count int) []int32 {
	dst = append(dst, make([]int32, 1+count)...)
	if f.record == 0 {
		return dst
	}
	t, last := b.pclntab, dst[len(dst)-1-count:]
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
	return dst
}
