package routing

import "github.com/probe/probe/internal/disasm"

// step applies an instruction that does not transfer control.
func (m *interpreter) step(s *state, body *disasm.Body, i int) {
	m.operations = body.Operations(m.operations, i)
	for i := range m.operations {
		m.apply(s, &m.operations[i])
	}
}

func (m *interpreter) apply(s *state, op *disasm.Operation) {
	switch op.Verb {
	case disasm.Compare:
		s.left, s.right = m.read(s, &op.A), m.read(s, &op.B)
	case disasm.Exchange:
		first, second := m.read(s, &op.Dst), m.read(s, &op.A)
		m.write(s, &op.Dst, second)
		m.write(s, &op.A, first)
	case disasm.Pop:
		sp := &s.regs[m.arch.SP]
		m.write(s, &op.Dst, m.load(s, *sp))
		*sp = sp.plus(word)
	case disasm.CopyWords:
		to, from, size := &s.regs[op.Dst.Reg], &s.regs[op.A.Reg], product(s.regs[op.B.Reg], number(word))
		m.move(s, *to, *from, size)
		*to, *from, s.regs[op.B.Reg] = sum(*to, size), sum(*from, size), value{}
	case disasm.FillWords:
		to, count := &s.regs[op.Dst.Reg], &s.regs[op.B.Reg]
		for n := int64(0); count.base == integers && n < min(count.n, maxCopy/word); n++ {
			m.fuel--
			m.store(s, to.plus(n*word), s.regs[op.A.Reg])
		}
		*to, *count = value{}, value{}
	default:
		if op.Verb == disasm.Move && (op.Dst.Kind == disasm.Vector || op.A.Kind == disasm.Vector) {
			m.moveVector(s, &op.Dst, &op.A)
			return
		}
		result := m.calculate(s, op)
		if op.SetsFlags && op.Verb == disasm.Subtract {
			s.left, s.right = m.read(s, &op.A), m.read(s, &op.B)
		} else if op.SetsFlags {
			s.left, s.right = result, number(0)
		}
		m.write(s, &op.Dst, result)
		for r := range op.Writes.All() {
			if !op.Dst.Is(r) {
				s.regs[r] = value{}
			}
		}
	}
}

// calculate returns the result of a move, or of the arithmetic that walks through an array.
func (m *interpreter) calculate(s *state, op *disasm.Operation) value {
	switch op.Verb {
	case disasm.Compute, disasm.Select, disasm.CompareIf:
		return value{}
	case disasm.Clear:
		return number(0)
	case disasm.Address:
		return s.locate(&op.A)
	}
	a, b := m.read(s, &op.A), m.read(s, &op.B)
	switch {
	case op.Verb == disasm.Move:
		return a
	case op.Verb == disasm.Add:
		return sum(a, b)
	case op.Verb == disasm.Subtract:
		return sum(a, product(b, number(-1)))
	case op.Verb == disasm.Multiply:
		return product(a, b)
	case op.Verb == disasm.MultiplyAdd:
		return sum(product(a, b), s.regs[op.Addend])
	case op.Verb == disasm.ShiftLeft && b.base == integers:
		return shifted(a, uint8(b.n&63))
	case op.Verb == disasm.Insert && a.base == integers:
		return number(op.Inserted(a.n))
	}
	return value{}
}

// locate returns the address of a memory operand.
func (s *state) locate(o *disasm.Operand) value {
	switch {
	case o.Space == disasm.Static:
		return address(o.StaticAddress())
	case o.Reg == disasm.NoReg:
		return value{}
	case o.Index == disasm.NoReg:
		return s.regs[o.Reg].plus(o.Value)
	}
	return sum(s.regs[o.Reg].plus(o.Value), shifted(s.regs[o.Index], o.Shift))
}

func (m *interpreter) read(s *state, o *disasm.Operand) value {
	switch o.Kind {
	case disasm.Constant:
		return number(o.Value)
	case disasm.Register:
		return narrowed(shifted(s.regs[o.Reg], o.Shift), int(o.Size))
	case disasm.Memory:
		return m.loadSized(s, s.locate(o), int(o.Size))
	}
	return value{}
}

func (m *interpreter) write(s *state, o *disasm.Operand, v value) {
	switch o.Kind {
	case disasm.Register:
		s.regs[o.Reg] = narrowed(v, int(o.Size))
	case disasm.Vector:
		s.vectors[o.Reg] = [2]value{}
	case disasm.Memory:
		m.storeSized(s, s.locate(o), v, int(o.Size))
	}
}

// moveVector follows the first two words of a vector.
func (m *interpreter) moveVector(s *state, to, from *disasm.Operand) {
	pair := [2]value{number(0), number(0)}
	if from.Kind == disasm.Memory {
		at := s.locate(from)
		pair = [2]value{m.load(s, at), m.load(s, at.plus(word))}
	} else if from.Reg != m.arch.Go.ZeroVector {
		pair = s.vectors[from.Reg]
	}
	if to.Kind == disasm.Vector {
		s.vectors[to.Reg] = pair
		return
	}
	at := s.locate(to)
	m.store(s, at, pair[0])
	m.store(s, at.plus(word), pair[1])
}
