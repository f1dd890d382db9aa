package routing

import (
	"cmp"
	"slices"
	"strings"

	"golang.org/x/arch/x86/x86asm"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
)

// maxCode bounds the size of a function that is read, in bytes.
const maxCode = 512 << 10

// A block is a run of instructions that is entered only at its start.
type block struct {
	insts   []disasm.Inst
	details []x86asm.Inst // on amd64, decoded when the block first runs
	// next has a branch's target first. An element is nil if that way is not
	// worth taking.
	next, previous []*block
	isHeader       bool // of a loop
	depth          int  // how many loops it is in
	order          int  // after what leads to it, and after the loops that it follows
}

// blocksOf returns the reachable blocks of f in order, or nil if it cannot be read.
func (m *machine) blocksOf(f *dwarf.Func) []*block {
	blocks, ok := m.blocks[f]
	if ok || f.End-f.Entry > maxCode {
		return blocks
	}
	if insts, err := m.decode(f); err == nil && len(insts) > 0 {
		m.fuel -= len(insts) / 4
		entry := m.link(split(insts))
		m.markLoops(entry)
		blocks = inOrder(entry)
	}
	m.blocks[f] = blocks
	return blocks
}

// decode returns the instructions of f, with calls going past trampolines.
func (m *machine) decode(f *dwarf.Func) ([]disasm.Inst, error) {
	insts, err := disasm.DecodeFor(m.bin.Arch, nil, m.bin.Code(f), f.Entry)
	for i, in := range insts {
		if m.isARM64 && (in.Op == disasm.Call || in.Op == disasm.Jump) {
			if to, ok := disasm.Trampoline(m.bin.Bytes(in.Target, disasm.TrampolineSize), in.Target); ok {
				insts[i].Target = to
			}
		}
	}
	return insts, err
}

func split(insts []disasm.Inst) []*block {
	starts := map[dwarf.Addr]bool{}
	for _, in := range insts {
		switch in.Op {
		case disasm.Jump, disasm.Branch:
			starts[in.Target], starts[in.End()] = true, true
		case disasm.JumpIndirect, disasm.Ret, disasm.Trap, disasm.Data:
			starts[in.End()] = true
		}
	}
	var blocks []*block
	first := 0
	for i, in := range insts {
		if starts[in.End()] || i == len(insts)-1 {
			blocks = append(blocks, &block{insts: insts[first : i+1]})
			first = i + 1
		}
	}
	return blocks
}

func (b *block) last() disasm.Inst { return b.insts[len(b.insts)-1] }

// link joins blocks to their successors, and returns the first.
func (m *machine) link(blocks []*block) *block {
	live := map[dwarf.Addr]*block{}
	for _, b := range blocks {
		if !m.isDetour(b) {
			live[b.insts[0].Addr] = b
		}
	}
	reached := map[*block]bool{blocks[0]: true}
	for _, b := range blocks {
		switch last := b.last(); last.Op {
		case disasm.Branch:
			b.next = []*block{live[last.Target], live[last.End()]}
		case disasm.Jump:
			b.next = []*block{live[last.Target]}
		case disasm.JumpIndirect, disasm.Ret, disasm.Trap, disasm.Data:
		default:
			b.next = []*block{live[last.End()]}
		}
		for _, next := range b.next {
			reached[next] = true
		}
	}
	// The cases of a jump table are among the blocks that nothing else leads to.
	cases := slices.DeleteFunc(slices.Clone(blocks), func(b *block) bool { return reached[b] || live[b.insts[0].Addr] == nil })
	for _, b := range blocks {
		if b.last().Op == disasm.JumpIndirect && m.fuel > 0 {
			b.next = cases
			m.fuel -= len(cases)
		}
	}
	return blocks[0]
}

// isDetour reports whether a block only panics, grows the stack or tells the
// collector of a store. The other arm of its branch then does all that matters.
func (m *machine) isDetour(b *block) bool {
	i := slices.IndexFunc(b.insts, func(in disasm.Inst) bool { return in.Op == disasm.Call || in.Op == disasm.CallIndirect })
	if i < 0 {
		return false
	}
	f := m.bin.FuncAt(b.insts[i].Target)
	return f != nil && hasPrefix(f.Name, "runtime.gcWriteBarrier", "runtime.wb", "runtime.morestack", "runtime.panic", "runtime.goPanic", "runtime.gopanic")
}

func hasPrefix(s string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(s, p) })
}

// markLoops sets each block's depth.
func (m *machine) markLoops(entry *block) {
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
			if pending = pending[:len(pending)-1]; !inside[b] {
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
