package routing

import "github.com/probe/probe/internal/disasm"

// A test is a comparison on which a branch is taken.
type test struct {
	left, right value
	cond        disasm.Condition
}

func (m *interpreter) testOf(s *state, branch *disasm.Inst) test {
	t := test{right: number(0), cond: m.arch.Condition(branch)}
	switch {
	case branch.Reg == disasm.NoReg:
		t.left, t.right = s.left, s.right
	case !branch.TestsBit():
		t.left = narrowed(s.regs[branch.Reg], int(branch.Bit+1)/8)
	case s.regs[branch.Reg].base == integers:
		t.left = number(s.regs[branch.Reg].n >> branch.Bit & 1)
	}
	return t
}

func (t test) negated() test { return test{t.left, t.right, t.cond.Not()} }

// assume learns from a test that holds. It learns only that a word is nil, which
// matters when an interface is converted: the compiler then uses a nil itab as the type.
func (s *state) assume(t test) {
	for i, v := range s.regs {
		if t.cond == disasm.Equal && t.right == number(0) && v.known() && v == t.left {
			s.regs[i] = number(0)
		}
	}
}

// decide reports whether the branch is taken, if that is known.
func (t test) decide() (taken, ok bool) {
	a, b := t.left.n, t.right.n
	if !t.left.known() || t.left.base != t.right.base {
		return false, false
	}
	for cond, holds := range map[disasm.Condition]bool{
		disasm.Below: uint64(a) < uint64(b), disasm.BelowOrEqual: uint64(a) <= uint64(b),
		disasm.Equal: a == b, disasm.Less: a < b, disasm.LessOrEqual: a <= b,
	} {
		if t.cond == cond || t.cond == cond.Not() {
			return holds == (t.cond == cond), true
		}
	}
	return false, false
}
