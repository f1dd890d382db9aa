package store

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/probe/probe/internal/callgraph"
)

// ProfileBytes bounds a profile that is read, and a period that retention merges. It
// holds over 100,000 ordinary stacks.
const ProfileBytes = 32 << 20

// WaitsLast is how long a process's waits still count after its last flush, while other
// processes on its host are measured. It is two of a watch's usual flushes.
const WaitsLast = 2 * time.Minute

// ContentIDs hashes the frames of p, and those of its stacks that are in use, with a
// number that stands for the build. It returns the hashes by index in p.
func ContentIDs(build int64, p *callgraph.Profile) (frameIDs []int64, stackIDs map[int32]int64) {
	var buf []byte
	frameIDs = make([]int64, len(p.Frames))
	for i := range p.Frames {
		buf = encodeFrame(buf[:0], build, &p.Frames[i])
		frameIDs[i] = contentID(buf)
	}
	stackIDs = make(map[int32]int64)
	use := func(stack int32) {
		if _, done := stackIDs[stack]; done {
			return
		}
		buf = buf[:0]
		for _, frame := range p.Stacks[stack] {
			buf = binary.LittleEndian.AppendUint64(buf, uint64(frameIDs[frame]))
		}
		stackIDs[stack] = contentID(buf)
	}
	for i := range p.Samples {
		use(p.Samples[i].Stack)
		if awaited := p.Samples[i].Awaited; awaited.State != "" {
			use(awaited.Stack)
		}
	}
	for i := range p.Waits {
		use(p.Waits[i].Stack)
	}
	return frameIDs, stackIDs
}

// encodeFrame appends the bytes that a frame's ID is the hash of. They are part
// of the store's format.
func encodeFrame(buf []byte, build int64, f *callgraph.Frame) []byte {
	for _, n := range []int64{build, int64(f.Line), int64(f.StartLine), int64(f.Address), int64(len(f.Function)), int64(len(f.Module)), int64(len(f.ModuleID))} {
		buf = binary.AppendVarint(buf, n)
	}
	inlined := byte(0)
	if f.Inlined {
		inlined = 1
	}
	return append(append(buf, inlined), f.Function+f.Module+f.ModuleID+f.File...)
}

func contentID(content []byte) int64 { return int64(xxh3.Hash(content)) }

// Numbering gives consecutive indexes to IDs, in order of appearance.
type Numbering map[int64]int32

// Of returns the index of an ID.
func (n Numbering) Of(id int64) int32 {
	index, ok := n[id]
	if !ok {
		index = int32(len(n))
		n[id] = index
	}
	return index
}

// Samples returns the samples of some items, and numbers their stacks.
func (n Numbering) Samples(items []callgraph.Item) []callgraph.Sample {
	samples := slices.Grow([]callgraph.Sample(nil), len(items))
	for _, it := range items {
		it.Stack = n.Of(it.StackID)
		if it.Awaited.State != "" {
			it.Awaited.Stack = n.Of(it.AwaitedID)
		}
		samples = append(samples, it.Sample)
	}
	return samples
}
