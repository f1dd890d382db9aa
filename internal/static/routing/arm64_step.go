package routing

import "github.com/probe/probe/internal/disasm"

// renamed gives each arm64 register the number of the amd64 register that has its
// role in Go's ABI, so that the rest of the package knows one set. Those are x0 to
// x8 for arguments, x26 for a closure, the frame pointer x29, and sp.
var renamed = [32]int{
	ax, bx, cx, di, si, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18,
	19, 20, 21, 22, 23, 24, 25, 26, 27, 28, dx, 29, 30, bp, 31, sp,
}

// arm64Arguments carry parameters and results.
var arm64Arguments = renamed[:16]

// get reads a register where 31 means zero.
func (s *state) get(x disasm.Reg) value {
	if x == disasm.StackOrZero {
		return number(0)
	}
	return s.regs[renamed[x]]
}

// put sets a register where 31 means zero.
func (s *state) put(x disasm.Reg, v value) {
	if x != disasm.StackOrZero {
		s.regs[renamed[x]] = v
	}
}

// stepARM64 applies an instruction that does not transfer control.
func (m *machine) stepARM64(s *state, in disasm.Inst, w disasm.Word) {
	if in.Op == disasm.Lea {
		s.put(w.Rd(), address(in.Ref))
	} else if a, ok := w.Access(); ok {
		m.access(s, in, w, a)
	} else if n, ok := w.Constant(); ok {
		s.put(w.Rd(), number(int64(n)))
	} else if w&0x1f800000 == 0x11000000 { // add, sub and cmp with a constant
		s.addOrSubtract(w, true, number(int64(w.Bits(10, 12)<<(12*w.Bits(22, 1)))))
	} else if w&0x1f000000 == 0x0b000000 {
		s.addOrSubtract(w, w.Bits(21, 1) == 1, s.shifted(w))
	} else {
		v := narrowed(m.calculateARM64(s, in, w), 4<<(w>>31))
		for x, set := disasm.Reg(0), w.Writes(); set != 0; x, set = x+1, set>>1 {
			if set&1 != 0 {
				s.put(x, v)
			}
		}
	}
}

// shifted returns the second operand of an add or subtract of registers.
func (s *state) shifted(w disasm.Word) value {
	by := w.Bits(10, 6)
	if w.Bits(21, 1) == 1 { // extended
		if by = w.Bits(10, 3); w.Bits(13, 2) != 3 {
			return value{}
		}
	} else if w.Bits(22, 2) != 0 { // to the right
		return value{}
	}
	if by == 0 {
		return s.get(w.Rm())
	}
	return product(s.get(w.Rm()), number(1<<by))
}

func (s *state) addOrSubtract(w disasm.Word, namesStack bool, second value) {
	size, first := 4<<(w>>31), s.get(w.Rn())
	if namesStack {
		first = s.regs[renamed[w.Rn()]]
	}
	first, second = narrowed(first, size), narrowed(second, size)
	result := sum(first, second)
	left, right := result, number(0)
	if w.Bits(30, 1) == 1 {
		result, left, right = sum(first, product(second, number(-1))), first, second
	}
	switch result = narrowed(result, size); {
	case w.Bits(29, 1) == 1:
		s.left, s.right = left, right
		s.put(w.Rd(), result)
	case namesStack:
		s.regs[renamed[w.Rd()]] = result
	default:
		s.put(w.Rd(), result)
	}
}

// calculateARM64 does the rest of the arithmetic that walks through an array.
func (m *machine) calculateARM64(s *state, in disasm.Inst, w disasm.Word) value {
	switch {
	case w&0x7fe0ffe0 == 0x2a0003e0: // mov
		return s.get(w.Rm())
	case w&0x7f800000 == 0x72800000: // movk
		if old, shift := s.get(w.Rd()), 16*w.Bits(21, 2); old.base == integers {
			return number(old.n&^(0xffff<<shift) | int64(w.Bits(5, 16))<<shift)
		}
	case w&0xffc00000 == 0xd3400000 && w.Bits(10, 6)+1 == w.Bits(16, 6): // lsl
		return product(s.get(w.Rn()), number(1<<(63-w.Bits(10, 6))))
	case w&0xffe08000 == 0x9b000000: // madd
		return sum(product(s.get(w.Rn()), s.get(w.Rm())), s.get(disasm.Reg(w.Bits(10, 5))))
	case w&0xff000000 == 0x58000000: // ldr from the pool
		if n, ok := m.bin.Pointer(in.Ref); ok {
			return number(int64(n))
		}
	case w&0x7f000000 == 0x6a000000, w&0x7f800000 == 0x72000000, // tst
		w&0x1fe00000 == 0x1a400000, w&0x5f203000 == 0x1e202000: // ccmp, fcmp
		s.left = value{}
	case w&0x0e000000 == 0x0e000000: // any other use of a vector register
		s.vectors[w.Rd()] = [2]value{}
	}
	return value{}
}

func (m *machine) access(s *state, in disasm.Inst, w disasm.Word, a disasm.Access) {
	base := s.regs[renamed[a.Base]]
	at := base.plus(a.Offset)
	switch {
	case in.Ref != 0:
		at = address(in.Ref)
	case a.Index != disasm.NoReg && w.Bits(12, 1) == 1:
		at = sum(base, product(s.get(a.Index), number(a.Size)))
	case a.Index != disasm.NoReg:
		at = sum(base, s.get(a.Index))
	}
	m.transfer(s, a, a.First, at)
	if a.Second != disasm.NoReg {
		m.transfer(s, a, a.Second, at.plus(a.Size))
	}
	if a.Advance != 0 {
		s.regs[renamed[a.Base]] = base.plus(a.Advance)
	}
}

// transfer moves one register to or from memory.
func (m *machine) transfer(s *state, a disasm.Access, x disasm.Reg, at value) {
	switch v := &s.vectors[x]; {
	case a.Vector && a.Load && a.Size == 2*word:
		*v = [2]value{m.load(s, at), m.load(s, at.plus(word))}
	case a.Vector && a.Load:
		*v = [2]value{}
	case a.Vector && a.Size == 2*word:
		m.store(s, at, v[0])
		m.store(s, at.plus(word), v[1])
	case a.Load && x == disasm.StackOrZero: // a check for nil
	case a.Load:
		s.put(x, m.loadSized(s, at, int(a.Size)))
	case a.Vector:
		m.storeSized(s, at, value{}, int(a.Size))
	default:
		m.storeSized(s, at, s.get(x), int(a.Size))
	}
}

// testARM64 returns what a branch depends on.
func (s *state) testARM64(in disasm.Inst) test {
	switch in.Cond {
	case disasm.CondZero, disasm.CondNotZero:
		return test{narrowed(s.get(in.Reg), int(in.Bit+1)/8), number(0), equal + in.Cond - disasm.CondZero}
	case disasm.CondBitClear, disasm.CondBitSet:
		if v := s.get(in.Reg); v.base == integers {
			return test{number(v.n >> in.Bit & 1), number(0), equal + in.Cond - disasm.CondBitClear}
		}
		return test{}
	}
	// In the order eq, ne, hs, lo, mi, pl, vs, vc, hi, ls, ge, lt, gt, le.
	conditions := [16]uint8{equal, equal ^ 1, below ^ 1, below, 8: belowOrEqual ^ 1, belowOrEqual, less ^ 1, less, lessOrEqual ^ 1, lessOrEqual}
	return test{s.left, s.right, conditions[in.Cond]}
}
