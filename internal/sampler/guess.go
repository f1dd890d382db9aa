package sampler

import (
	"encoding/binary"
	"slices"

	"github.com/probe/probe/internal/process"
)

const (
	// waitBytes at the inner end of a waiting stack hold the frames that were
	// given the WaitGroup or the channel, and startBytes at the outer end of a
	// child's hold those of the function that will signal it.
	waitBytes  = 320
	startBytes = 384

	// maxGuessed goroutines of each go statement are considered at a time.
	maxGuessed = 128
)

// guessChildren is childrenOf before Go 1.21, where a goroutine knows only its
// go statement. Of those from the statements that fit the wait, it returns the
// ones that hold a pointer that the wait holds too, or failing that all.
func (w *wallSampler) guessChildren(parent *slot, at *place) ([]*child, error) {
	f := &w.follower
	f.children = f.children[:0]
	for _, site := range w.code.sitesOf(at) {
		for _, c := range w.someOf(w.family.siblings[uint64(site.pc)], maxGuessed) {
			if c.slot != parent {
				f.children = append(f.children, c)
			}
		}
	}
	if len(f.children) == 0 {
		return nil, nil
	}
	held, err := w.readPointers(parent)
	if err != nil {
		return nil, err
	}
	stranger := func(c *child) bool {
		return !slices.ContainsFunc(f.pointers[c], func(p uint64) bool { return slices.Contains(held, p) })
	}
	if slices.ContainsFunc(f.children, func(c *child) bool { return !stranger(c) }) {
		return slices.DeleteFunc(f.children, stranger), nil
	}
	if err := w.confirmWait(parent); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(f.children, func(c *child) bool {
		return !slices.Contains(at.functions, c.site.creator) &&
			(c.slot.tally == nil || foreign(w.code.place(c.slot.tally).functions, at.functions))
	}), nil
}

// readPointers returns the pointers in parent's wait, and adds those of the
// follower's children to the ones that it has.
func (w *wallSampler) readPointers(parent *slot) ([]uint64, error) {
	f := &w.follower
	if f.pointers == nil {
		f.pointers = map[*child][]uint64{}
	}
	w.batch.Reset()
	w.batch.Add(parent.g.SP, int(min(parent.g.StackHi-parent.g.SP, waitBytes)))
	var unread []*child
	for _, c := range f.children {
		if _, ok := f.pointers[c]; !ok {
			// Below the stack pointer is what an earlier goroutine left there.
			g, size := &c.slot.g, process.Addr(startBytes)
			if g.SP != 0 {
				size = min(size, g.StackHi-g.SP)
			}
			w.batch.Add(g.StackHi-size, int(size))
			unread = append(unread, c)
		}
	}
	f.credit -= 1 + len(unread)
	if err := w.batch.Read(w.image.Process); err != nil {
		return nil, err
	}
	for i, c := range unread {
		f.pointers[c] = heapPointers(w.batch.Bytes(1 + i))
	}
	return heapPointers(w.batch.Bytes(0)), nil
}

// heapPointers returns the words that point into the heap, which these releases
// put at 0xc000000000 (see mallocinit).
func heapPointers(stack []byte) (pointers []uint64) {
	for ; len(stack) >= 8; stack = stack[8:] {
		if word := binary.LittleEndian.Uint64(stack); word>>38 == 0xc000000000>>38 {
			pointers = append(pointers, word)
		}
	}
	return pointers
}
