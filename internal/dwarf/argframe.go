package dwarf

// ArgFrame is what the runtime knows of a function's parameters, in order to
// move stacks and to print tracebacks.
type ArgFrame struct {
	// Size covers the parameters and results on the stack, and the space in
	// which parameters that came in registers can be saved.
	Size int
	// Offsets has the place in that space of each parameter, or -1 if it has no
	// parts or lies far in. The first of a function with brackets in its name is
	// left out, as the compiler takes it for a dictionary.
	Offsets []int
	// Parts counts the numbers and pointers of which those parameters consist.
	Parts int
	// Complete is false if there are more than tracebacks print, which is ten parts.
	Complete bool
}

// ArgFrame describes f's parameters. Only the pclntab has this.
func (b *Binary) ArgFrame(f *Func) (ArgFrame, bool) {
	// The encoding is described at TraceArgsMaxLen in internal/abi/type.go.
	const (
		recordArgs, funcDataArgInfo             = 8, 5
		tooFar, more, closing, opening, lastOne = 0xfb, 0xfc, 0xfd, 0xfe, 0xff
		maxLength                               = 256
	)
	t := b.pclntab
	if t == nil || f.record == 0 {
		return ArgFrame{}, false
	}
	frame := ArgFrame{Size: int(int32(t.field(f, recordArgs)))}
	frame.Complete = frame.Size == 0
	if frame.Size <= 0 || t.records[int(f.record)+t.recordSize-1] <= funcDataArgInfo {
		return frame, frame.Size >= 0
	}
	start := t.field(f, t.recordSize+4*(int(t.field(f, recordPCDataCount))+funcDataArgInfo))
	if uint64(start) >= uint64(len(t.funcData)) {
		return frame, true
	}
	info := t.funcData[start:]
	for i, depth := 0, 0; i < min(len(info), maxLength) && depth >= 0; i++ {
		if info[i] == lastOne || info[i] == more {
			frame.Complete = info[i] == lastOne
			break
		}
		if depth == 0 {
			frame.Offsets = append(frame.Offsets, -1)
		}
		switch info[i] {
		case opening:
			depth++
		case closing:
			depth--
		case tooFar:
			frame.Parts++
		default:
			if last := &frame.Offsets[len(frame.Offsets)-1]; *last < 0 {
				*last = int(info[i])
			}
			frame.Parts++
			i++ // its size
		}
	}
	return frame, true
}

// DictionaryFollowsReceiver reports whether a method of a generic type takes its
// dictionary second, as since Go 1.20, and not first.
func (b *Binary) DictionaryFollowsReceiver() bool {
	return b.pclntab != nil && b.pclntab.hasStartLines
}
