package callgraph

import "time"

// The memory that the parts of a profile take. A sample's includes its stack's header.
const sampleBytes, frameBytes, frameIndexBytes = 170, 100, 4

// Size returns roughly the bytes that p takes.
func (p *Profile) Size() int {
	size := sampleBytes * (len(p.Samples) + len(p.Waits))
	for _, stack := range p.Stacks {
		size += frameIndexBytes * len(stack)
	}
	for i := range p.Frames {
		size += p.Frames[i].size()
	}
	return size
}

func (f *Frame) size() int {
	return frameBytes + len(f.Function) + len(f.File) + len(f.Module) + len(f.ModuleID)
}

// Split divides p into profiles of about the given size. Each has p's period and a part of its
// measured time, and the last has its waits.
func (p *Profile) Split(size int) []*Profile {
	if p.Size() <= size {
		return []*Profile{p}
	}
	var parts []*Profile
	countedIn := make([]int, len(p.Frames)) // by frame, one more than the last part that has it
	sizeOf := func(stack int32) (bytes int) {
		for _, frame := range p.Stacks[stack] {
			bytes += frameIndexBytes
			if countedIn[frame] <= len(parts) {
				bytes, countedIn[frame] = bytes+p.Frames[frame].size(), len(parts)+1
			}
		}
		return bytes
	}
	start, held := 0, 0
	for i, s := range p.Samples {
		if held >= size {
			parts, start, held = append(parts, p.subset(p.Samples[start:i], nil)), i, 0
		}
		held += sampleBytes + sizeOf(s.Stack)
		if s.Awaited.State != "" {
			held += sizeOf(s.Awaited.Stack)
		}
	}
	parts = append(parts, p.subset(p.Samples[start:], p.Waits))
	for _, part := range parts {
		part.Measured = p.Measured / time.Duration(len(parts))
	}
	parts[0].Measured += p.Measured % time.Duration(len(parts))
	return parts
}

// subset returns a profile with some of p's samples and waits, and only the stacks and frames that
// those need. It shares no slice with p.
func (p *Profile) subset(samples []Sample, waits []Wait) *Profile {
	out := *p
	out.Frames, out.Stacks, out.Samples, out.Waits = nil, nil, make([]Sample, 0, len(samples)), nil
	frames, stacks := make([]int32, len(p.Frames)), map[int32]int32{} // frames holds each new index plus one
	keep := func(old int32) int32 {
		if index, kept := stacks[old]; kept {
			return index
		}
		stack := make([]int32, len(p.Stacks[old]))
		for depth, frame := range p.Stacks[old] {
			if frames[frame] == 0 {
				out.Frames = append(out.Frames, p.Frames[frame])
				frames[frame] = int32(len(out.Frames))
			}
			stack[depth] = frames[frame] - 1
		}
		stacks[old], out.Stacks = int32(len(out.Stacks)), append(out.Stacks, stack)
		return stacks[old]
	}
	for _, s := range samples {
		s.Stack = keep(s.Stack)
		if s.Awaited.State != "" {
			s.Awaited.Stack = keep(s.Awaited.Stack)
		}
		out.Samples = append(out.Samples, s)
	}
	for _, w := range waits {
		w.Stack = keep(w.Stack)
		out.Waits = append(out.Waits, w)
	}
	return &out
}
