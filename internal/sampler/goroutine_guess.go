package sampler

import (
	"encoding/binary"
	"slices"

	"github.com/probe/probe/internal/process"
)

const (
	// The inner waitBytes of a waiting stack hold the frames that were passed the WaitGroup or the
	// channel. The outer startBytes of a child's stack hold the function that will signal it.
	waitBytes  = 320
	startBytes = 384

	// maxGuessed bounds the goroutines of one go statement that are considered at a time.
	maxGuessed = 128
)

// guessChildren replaces childrenOf before Go 1.21, where a g records its go statement but not its
// parent. The candidates come from the go statements that fit the wait. It returns those whose stack
// shares a heap pointer with the parent's wait or, if none does, all that the waiting functions
// could have started.
func (gs *goroutineSampler) guessChildren(parent *slot, at *stackInfo) ([]*child, error) {
	f := &gs.follower
	f.children = f.children[:0]
	for _, statement := range gs.code.statementsOf(at) {
		for _, c := range gs.randomRun(gs.tree.siblings[uint64(statement.pc)], maxGuessed) {
			if c.slot != parent {
				f.children = append(f.children, c)
			}
		}
	}
	if len(f.children) == 0 {
		return nil, nil
	}
	held, err := gs.readPointers(parent)
	if err != nil {
		return nil, err
	}
	unrelated := func(c *child) bool {
		return !slices.ContainsFunc(f.pointers[c], func(p uint64) bool { return slices.Contains(held, p) })
	}
	if slices.ContainsFunc(f.children, func(c *child) bool { return !unrelated(c) }) {
		return slices.DeleteFunc(f.children, unrelated), nil
	}
	if err := gs.confirmWait(parent); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(f.children, func(c *child) bool {
		return !slices.Contains(at.functions, c.statement.creator) &&
			(c.slot.entry == nil || runsOtherClosure(gs.code.infoOf(c.slot.entry).functions, at.functions))
	}), nil
}

// readPointers returns the heap pointers in parent's wait. It also fills in the follower's pointers
// for each candidate child that has not been read in this pass.
func (gs *goroutineSampler) readPointers(parent *slot) ([]uint64, error) {
	f := &gs.follower
	if f.pointers == nil {
		f.pointers = map[*child][]uint64{}
	}
	gs.batch.Reset()
	gs.batch.Add(parent.g.SP, int(min(parent.g.StackHi-parent.g.SP, waitBytes)))
	var unread []*child
	for _, c := range f.children {
		if _, ok := f.pointers[c]; !ok {
			// Below the stack pointer is what an earlier goroutine left there.
			g, size := &c.slot.g, process.Addr(startBytes)
			if g.SP != 0 {
				size = min(size, g.StackHi-g.SP)
			}
			gs.batch.Add(g.StackHi-size, int(size))
			unread = append(unread, c)
		}
	}
	f.credit -= 1 + len(unread)
	if err := gs.batch.Read(gs.image.Process); err != nil {
		return nil, err
	}
	for i, c := range unread {
		f.pointers[c] = heapPointers(gs.batch.Bytes(1 + i))
	}
	return heapPointers(gs.batch.Bytes(0)), nil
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
