package routing

import (
	"cmp"
	"slices"
	"strings"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
)

// maxCode bounds the size of a function that is read, in bytes.
const maxCode = 512 << 10

// A block is a basic block, with its place in the function's loops.
type block struct {
	disasm.Block
	body *disasm.Body
	// next has a branch's target first. An element is nil if that block is outside the
	// function, or is a slow path.
	next, previous []*block
	isHeader       bool // of a loop
	depth          int  // how many loops it is in
	order          int  // its position in the order in which blocks are run; see inOrder
}

// blocksOf returns the reachable blocks of f in order, or nil if it cannot be read.
func (m *interpreter) blocksOf(f *dwarf.Func) []*block {
	blocks, ok := m.blocks[f]
	if ok || f.End-f.Entry > maxCode {
		return blocks
	}
	if body, err := m.decode(f); err == nil && len(body.Insts) > 0 {
		m.fuel -= len(body.Insts) / 4
		entry := m.link(body)
		m.markLoops(entry)
		blocks = inOrder(entry)
	}
	m.blocks[f] = blocks
	return blocks
}

// decode returns the code of f, with calls going past trampolines.
func (m *interpreter) decode(f *dwarf.Func) (*disasm.Body, error) {
	body, err := disasm.Read(m.bin, f)
	body.BypassTrampolines(m.bin)
	return body, err
}

func (b *block) insts() []disasm.Inst { return b.body.Insts[b.Start:b.End] }

func (b *block) last() *disasm.Inst { return &b.body.Insts[b.End-1] }

// link makes the blocks of a function, joins them to their successors, and returns the first.
func (m *interpreter) link(body *disasm.Body) *block {
	var split disasm.Blocks
	split.Split(body)
	blocks, live := make([]*block, len(split.All)), map[int]*block{}
	for i := range blocks {
		blocks[i] = &block{Block: split.All[i], body: body}
		if !m.isSlowPath(blocks[i]) {
			live[i] = blocks[i]
		}
	}
	reached := map[*block]bool{nil: true, blocks[0]: true}
	for i, b := range blocks {
		if op := b.last().Op; op == disasm.Branch || op == disasm.Jump {
			b.next = append(b.next, live[b.Target])
		}
		if !b.last().Stops() {
			b.next = append(b.next, live[i+1])
		}
		for _, next := range b.next {
			reached[next] = true
		}
	}
	// The cases of a jump table are among the blocks that nothing else leads to.
	var cases []*block
	for i := range blocks {
		if !reached[live[i]] {
			cases = append(cases, live[i])
		}
	}
	for _, b := range blocks {
		if b.last().Op == disasm.JumpIndirect && m.fuel > 0 {
			b.next = cases
			m.fuel -= len(cases)
		}
	}
	return blocks[0]
}

// isSlowPath reports whether a block only panics, grows the stack or tells the
// collector of a store. Such a block is never run, since the other side of its
// branch does all that matters.
func (m *interpreter) isSlowPath(b *block) bool {
	i := slices.IndexFunc(b.insts(), func(in disasm.Inst) bool { return in.Calls() })
	if i < 0 {
		return false
	}
	f := m.bin.FuncAt(b.insts()[i].Target)
	return f != nil && hasPrefix(f.Name, "runtime.gcWriteBarrier", "runtime.wb", "runtime.morestack", "runtime.panic", "runtime.goPanic", "runtime.gopanic")
}

func hasPrefix(s string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(s, p) })
}

// markLoops sets each block's depth.
func (m *interpreter) markLoops(entry *block) {
	latches := map[*block][]*block{} // by header
	open := map[*block]bool{}
	var visit func(*block)
	visit = func(b *block) {
		open[b] = true
		for _, next := range b.next {
			if next == nil {
				continue
			}
			next.previous = append(next.previous, b)
			if isOpen, seen := open[next]; isOpen {
				latches[next] = append(latches[next], b)
			} else if !seen {
				visit(next)
			}
		}
		open[b] = false
	}
	visit(entry)
	for header, pending := range latches {
		header.isHeader = true
		header.depth++
		for inside := map[*block]bool{header: true}; len(pending) > 0 && m.fuel > 0; m.fuel-- {
			b := pending[len(pending)-1]
			pending = pending[:len(pending)-1]
			if !inside[b] {
				inside[b] = true
				b.depth++
				pending = append(pending, b.previous...)
			}
		}
	}
}

// inOrder returns blocks in reverse postorder. The ways out of a loop are
// visited first, which puts them last.
func inOrder(entry *block) []*block {
	var blocks []*block
	seen := map[*block]bool{}
	var visit func(*block)
	visit = func(b *block) {
		seen[b] = true
		successors := slices.DeleteFunc(slices.Clone(b.next), func(next *block) bool { return next == nil })
		slices.SortStableFunc(successors, func(a, b *block) int { return cmp.Compare(a.depth, b.depth) })
		for _, next := range successors {
			if !seen[next] {
				visit(next)
			}
		}
		blocks = append(blocks, b)
	}
	visit(entry)
	slices.Reverse(blocks)
	for i, b := range blocks {
		b.order = i
	}
	return blocks
}
