package dwarf

// ArgFrame is what the runtime knows of a function's parameters, in order to
// move stacks and to print tracebacks.
type ArgFrame struct {
	// Size covers the parameters and results on the stack, and the space in
	// which parameters that came in registers can be saved.
	Size int
	// Offsets has the place of each parameter in that space. It is -1 for an empty
	// one, and for one whose offset does not fit in a byte. A generic function's
	// first parameter is left out, since the compiler takes it for the dictionary.
	Offsets []int
	// Parts counts the numbers and pointers of which those parameters consist.
	Parts int
	// Complete is false if there are more than tracebacks print, which is ten parts.
	Complete bool
}

// ArgFrame describes f's parameters, unless their size is unknown, as it is for
// some assembly. Only the pclntab has this.
func (b *Binary) ArgFrame(f *Func) (ArgFrame, bool) {
	if f.record == 0 {
		return ArgFrame{}, false
	}
	t := b.pclntab
	// The encoding is described at TraceArgsMaxLen in internal/abi/type.go.
	const (
		funcdataArgInfo                         = 5
		tooFar, more, closing, opening, lastOne = 0xfb, 0xfc, 0xfd, 0xfe, 0xff
		maxLength                               = 256
	)
	frame := ArgFrame{Size: int(int32(t.field(f, recordArgs)))}
	frame.Complete = frame.Size == 0
	start := t.funcDataOffset(f, funcdataArgInfo)
	if frame.Size <= 0 || int(start) >= len(t.funcData) {
		return frame, frame.Size >= 0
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
