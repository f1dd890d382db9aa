package dwarf

const (
	pcdataInlineIndex  = 2 // abi.PCDATA_InlTreeIndex
	funcdataInlineTree = 3 // abi.FUNCDATA_InlTree

	inlineNodeSizeGo118 = 20
	inlineNodeSizeGo120 = 16

	maxInlineDepth = 256
)

// inlineNode is the runtime's inlinedCall.
type inlineNode struct {
	name      uint32
	funcID    byte
	startLine int  // 0 before Go 1.20
	site      Addr // an instruction whose position is that of the call
}

// inlineIndex opens the table that says which node each instruction is from.
func (t *funcTable) inlineIndex(f *Func) pcTable {
	if t.field(f, recordPCDataCount) <= pcdataInlineIndex {
		return pcTable{}
	}
	return t.pcTable(f, t.recordSize+4*pcdataInlineIndex)
}

// inlineNode returns node i of f, unless it is missing or makes no sense.
func (t *funcTable) inlineNode(f *Func, i int32) (inlineNode, bool) {
	offset := t.funcDataOffset(f, funcdataInlineTree)
	size := uint64(inlineNodeSizeGo118)
	if t.hasStartLines {
		size = inlineNodeSizeGo120
	}
	data := slice(t.funcData, uint64(offset)+uint64(uint32(i))*size, size)
	if offset == noFuncData || data == nil || i < 0 || i >= maxInlinedCalls {
		return inlineNode{}, false
	}
	var n inlineNode
	if t.hasStartLines {
		n = inlineNode{funcID: data[0], name: le.Uint32(data[4:]), site: Addr(le.Uint32(data[8:])), startLine: int(le.Uint32(data[12:]))}
	} else {
		n = inlineNode{funcID: data[2], name: le.Uint32(data[12:]), site: Addr(le.Uint32(data[16:]))}
	}
	n.site += f.Entry
	startsName := int(n.name) < len(t.names) && (n.name == 0 || t.mixedNames || t.names[n.name-1] == 0)
	return n, startsName && n.site < f.End
}

// tryFuncData keeps data as the base of funcdata offsets if inline trees decode
// from there: the first node of each must be a call from the function itself.
func (t *funcTable) tryFuncData(data []byte) bool {
	const enough = 64
	t.funcData = data
	confirmed, named := 0, false
	for i := 0; i < t.count && confirmed < enough; i++ {
		f := t.funcAt(i)
		if t.funcDataOffset(&f, funcdataInlineTree) == noFuncData || !t.isGoCode(&f) {
			continue
		}
		t.trimPadding(&f)
		index := t.inlineIndex(&f)
		node, ok := t.inlineNode(&f, 0)
		if !ok || index.at(node.site) != -1 {
			t.funcData = nil
			return false
		}
		confirmed++
		named = named || node.name != 0 // a stretch of zeros passes the other checks
	}
	if confirmed > 0 && !named {
		t.funcData = nil
	}
	return t.funcData != nil
}

// inlineCount returns the size of f's tree, or 0 if it has none that can be read.
// The size is not stored, but code refers to every node.
func (t *funcTable) inlineCount(f *Func) int {
	last := int32(-1)
	for index := t.inlineIndex(f); index.next(); {
		last = max(last, index.value)
	}
	if _, ok := t.inlineNode(f, last); !ok {
		return 0
	}
	return int(last) + 1
}

// inlinedCalls returns the calls that were inlined into f, at any depth.
func (t *funcTable) inlinedCalls(f *Func) []InlinedCall {
	count := t.inlineCount(f)
	if count == 0 {
		return nil
	}
	var indexSpace, lineSpace [256]pcRun // enough for most functions
	index, lines := t.inlineIndex(f).appendRuns(indexSpace[:0]), t.pcTable(f, recordLine).appendRuns(lineSpace[:0])
	calls := make([]InlinedCall, count)
	nameBudget := maxNameTable
	for i := range calls {
		node, ok := t.inlineNode(f, int32(i))
		parent := int(index.at(node.site))
		if !ok || parent >= i || nameBudget < 0 {
			calls[i] = InlinedCall{Function: unknownFunction, Parent: -1}
			continue
		}
		calls[i] = InlinedCall{
			Function: t.name(node.name), StartLine: node.startLine, Wrapper: t.isWrapper(node.funcID),
			Parent: max(-1, parent), CallLine: max(0, int(lines.at(node.site))),
		}
		nameBudget -= len(calls[i].Function)
	}
	files, start := t.pcTable(f, recordFile), f.Entry
	for _, run := range index {
		if run.value >= 0 && calls[run.value].File == "" {
			calls[run.value].File = t.fileName(f, files.at(start))
		}
		start = run.end
	}
	if !t.hasStartLines {
		estimateStartLines(calls, index, lines)
	}
	return calls
}

// estimateStartLines gives each call the lowest line of its code.
func estimateStartLines(calls []InlinedCall, index, lines pcRuns) {
	for len(index) > 0 && len(lines) > 0 {
		if i, line := index[0].value, int(lines[0].value); i >= 0 && line > 0 {
			if call := &calls[i]; call.StartLine == 0 || line < call.StartLine {
				call.StartLine = line
			}
		}
		pc := min(index[0].end, lines[0].end)
		if index[0].end == pc {
			index = index[1:]
		}
		if lines[0].end == pc {
			lines = lines[1:]
		}
	}
}
