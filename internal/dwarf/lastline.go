package dwarf

// LastLines appends to dst the highest line of f's own code, and then that of each
// of its InlinedCalls, of which there are count. A line is 0 if it is unknown.
func (b *Binary) LastLines(dst []int32, f *Func, count int) []int32 {
	dst = append(dst, make([]int32, 1+count)...)
	if f.record == 0 {
		return dst
	}
	last, t := dst[len(dst)-1-count:], b.pclntab
	index, files := t.inlineIndex(f), t.table(f, recordFile)
	// Initialisers and line directives bring several files into one function.
	ownFile := int32(-1)
	for lines := t.table(f, recordLine); lines.next(); {
		i := int(max(-1, index.at(lines.start))) + 1
		if i > count || lines.value <= last[i] {
			continue
		}
		if i == 0 {
			if ownFile < 0 {
				ownFile = files.at(lines.start)
			}
			if files.at(lines.start) != ownFile {
				continue
			}
		}
		last[i] = lines.value
	}
	return dst
}
