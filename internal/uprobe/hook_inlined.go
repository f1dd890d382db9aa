package uprobe

import (
	"fmt"
	"strings"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
)

// HookInlined chooses sites of which each inlined call of callee in fn passes one
// as it begins. The callee's arguments are not in any known place there.
//
// The compiler mixes a callee's first instructions with its caller's, but moves no
// branch or call. So the sites are the first of those that can be reached in each copy.
func HookInlined(bin *dwarf.Binary, fn *dwarf.Func, callee string) (Hook, error) {
	if err := refusal(bin, fn); err != nil {
		return Hook{}, err
	}
	c, err := readCode(bin, fn)
	if err != nil {
		return Hook{}, err
	}
	copies := c.copiesOf(callee)
	p := &plan{code: c, sites: map[int][2]uint8{}}
	done := map[int]bool{outside: true}
	for _, which := range copies {
		if done[which] {
			continue
		}
		done[which] = true
		for _, i := range c.firstReached(func(i int) bool { return copies[i] == which }) {
			if !c.probeable(i) {
				return Hook{}, fmt.Errorf("the instruction at %#x is not safe to probe", c.insts[i].Addr)
			}
			p.always(i, enter)
		}
	}
	if len(p.sites) == 0 {
		return Hook{}, fmt.Errorf("its copy in %s has no branch or call", fn.Name)
	}
	return Hook{p}, nil
}

// copiesOf says of each branch and call which inlined call of callee it is part of.
// Every other instruction is outside.
func (c *code) copiesOf(callee string) []int {
	inlined, locator := c.bin.InlinedCalls(c.fn), c.bin.Locator(c.fn)
	copies := make([]int, len(c.insts))
	for i, in := range c.insts {
		at := outside
		if in.Op == disasm.Branch || in.Calls() {
			at, _ = locator.At(in.Addr)
		}
		for at != outside && inlined[at].Function != callee {
			at = inlined[at].Parent
		}
		copies[i] = at
	}
	return copies
}

// firstReached returns the wanted instructions to which a path leads from the entry
// without passing another.
func (c *code) firstReached(wanted func(int) bool) (found []int) {
	seen := make([]bool, len(c.insts))
	for next := []int{0}; len(next) > 0; {
		i := next[len(next)-1]
		next = next[:len(next)-1]
		if seen[i] {
			continue
		}
		seen[i] = true
		switch {
		case wanted(i):
			found = append(found, i)
		case c.insts[i].Op == disasm.JumpIndirect:
			// Its table is not read, so it may lead to any code that nothing else does.
			for to := range c.insts {
				if c.isLandingPad(to) {
					next = append(next, to)
				}
			}
		case !c.endsPath(i):
			next = append(next, c.successors(i)...)
		}
	}
	return found
}

// endsPath reports whether an instruction calls one of the runtime's functions that
// never return. What follows such a call belongs to another path.
func (c *code) endsPath(i int) bool {
	if c.insts[i].Op != disasm.Call {
		return false
	}
	name := c.nameAt(c.insts[i].Target)
	return name == "runtime.gopanic" || strings.HasPrefix(name, "runtime.panic") || strings.HasPrefix(name, "runtime.goPanic")
}
