package routing

import "github.com/probe/probe/internal/disasm"

// Conditions of a branch, as amd64 numbers them. The low bit negates them.
const below, equal, belowOrEqual, less, lessOrEqual = 0x2, 0x4, 0x6, 0xc, 0xe

// A test is a comparison on which a branch is taken.
type test struct {
	left, right value
	cond        uint8
}

func (m *machine) testOf(s *state, branch disasm.Inst) test {
	if m.isARM64 {
		return s.testARM64(branch)
	}
	return test{s.left, s.right, branch.Cond}
}

func (t test) negated() test { return test{t.left, t.right, t.cond ^ 1} }

// assume learns from a test that holds. To convert an interface, the compiler
// copies an itab that is nil and reads the type out of any other.
func (s *state) assume(t test) {
	for i, v := range s.regs {
		if t.cond == equal && t.right == number(0) && v.known() && v == t.left {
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
	switch t.cond &^ 1 {
	case below:
		taken = uint64(a) < uint64(b)
	case equal:
		taken = a == b
	case belowOrEqual:
		taken = uint64(a) <= uint64(b)
	case less:
		taken = a < b
	case lessOrEqual:
		taken = a <= b
	default:
		return false, false
	}
	return taken != (t.cond&1 != 0), true
}
