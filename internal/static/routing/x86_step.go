package routing

import (
	"golang.org/x/arch/x86/x86asm"

	"github.com/probe/probe/internal/disasm"
)

// General registers, as the hardware numbers them.
const (
	ax = iota
	cx
	dx // the closure of a call through a func value
	bx
	sp
	bp
	si
	di
)

// amd64Arguments carry parameters and results (cmd/compile/abi-internal.md).
var amd64Arguments = []int{ax, bx, cx, di, si, 8, 9, 10, 11}

// general returns the register that an operand is all or part of, and its size.
func general(operand x86asm.Arg) (index, size int) {
	switch r, _ := operand.(x86asm.Reg); {
	case r >= x86asm.AL && r <= x86asm.BL:
		return int(r - x86asm.AL), 1
	case r >= x86asm.AH && r <= x86asm.R15B:
		return int(r - x86asm.AH), 1
	case r >= x86asm.AX && r <= x86asm.R15:
		return int(r-x86asm.AX) % 16, 2 << ((r - x86asm.AX) / 16)
	}
	return 0, 0
}

func vector(operand x86asm.Arg) (int, bool) {
	r, _ := operand.(x86asm.Reg)
	return int(r - x86asm.X0), r >= x86asm.X0 && r <= x86asm.X15
}

func (s *state) locate(in disasm.Inst, operand x86asm.Arg) value {
	if in.Ref != 0 {
		return address(in.Ref)
	}
	mem, _ := operand.(x86asm.Mem)
	base, size := general(mem.Base)
	if size == 0 {
		return value{}
	}
	at := s.regs[base].plus(int64(int32(mem.Disp)))
	if index, size := general(mem.Index); size != 0 && mem.Scale == 1 {
		return sum(at, s.regs[index])
	} else if size != 0 {
		return sum(at, product(s.regs[index], number(int64(mem.Scale))))
	}
	return at
}

func (m *machine) read(s *state, in disasm.Inst, d *x86asm.Inst, operand x86asm.Arg) value {
	switch o := operand.(type) {
	case x86asm.Imm:
		return number(int64(o))
	case x86asm.Mem:
		return m.loadSized(s, s.locate(in, operand), d.MemBytes)
	}
	index, size := general(operand)
	return narrowed(s.regs[index], size)
}

func (m *machine) write(s *state, in disasm.Inst, d *x86asm.Inst, v value) {
	if _, ok := d.Args[0].(x86asm.Mem); ok {
		m.storeSized(s, s.locate(in, d.Args[0]), v, d.MemBytes)
	} else if index, size := general(d.Args[0]); size != 0 {
		s.regs[index] = narrowed(v, size)
	} else if index, ok := vector(d.Args[0]); ok {
		s.vectors[index] = [2]value{}
	}
}

// step applies an instruction that does not transfer control.
func (m *machine) step(s *state, in disasm.Inst, d *x86asm.Inst) {
	operand := func(i int) value { return m.read(s, in, d, d.Args[i]) }
	switch d.Op {
	case x86asm.MOV:
		m.write(s, in, d, operand(1))
	case x86asm.LEA:
		m.write(s, in, d, s.locate(in, d.Args[1]))
	case x86asm.MOVUPS, x86asm.MOVAPS, x86asm.MOVDQU:
		m.moveVector(s, in, d)
	case x86asm.PUSH:
		v := operand(0)
		s.regs[sp] = s.regs[sp].plus(-word)
		m.store(s, s.regs[sp], v)
	case x86asm.POP:
		m.write(s, in, d, m.load(s, s.regs[sp]))
		s.regs[sp] = s.regs[sp].plus(word)
	case x86asm.LEAVE:
		s.regs[sp] = s.regs[bp].plus(word)
		s.regs[bp] = m.load(s, s.regs[bp])
	case x86asm.CMP:
		s.left, s.right = operand(0), operand(1)
	case x86asm.TEST, x86asm.BT, x86asm.UCOMISD, x86asm.UCOMISS:
		if s.left, s.right = (value{}), number(0); d.Op == x86asm.TEST && d.Args[0] == d.Args[1] {
			s.left = operand(0)
		}
	case x86asm.XCHG:
		a, b := operand(0), operand(1)
		m.write(s, in, d, b)
		if index, size := general(d.Args[1]); size != 0 {
			s.regs[index] = a
		}
	case x86asm.MOVSQ:
		size := product(s.regs[cx], number(word))
		m.move(s, s.regs[di], s.regs[si], size)
		s.regs[di], s.regs[si], s.regs[cx] = sum(s.regs[di], size), sum(s.regs[si], size), value{}
	case x86asm.STOSQ:
		for n := int64(0); s.regs[cx].base == integers && n < min(s.regs[cx].n, maxCopy/word); n++ {
			m.fuel--
			m.store(s, s.regs[di].plus(n*word), s.regs[ax])
		}
		s.regs[di], s.regs[cx] = value{}, value{}
	case 0:
		s.clobber()
	case x86asm.MUL, x86asm.DIV, x86asm.IDIV, x86asm.CMPXCHG, x86asm.CWD, x86asm.CDQ, x86asm.CQO:
		s.regs[ax], s.regs[dx], s.left = value{}, value{}, value{}
	default:
		if index, size := general(d.Args[1]); d.Op == x86asm.XADD && size != 0 {
			s.regs[index] = value{}
		} else if d.Op == x86asm.IMUL && d.Args[1] == nil {
			s.regs[ax], s.regs[dx] = value{}, value{}
		}
		v := calculate(d, operand)
		m.write(s, in, d, v)
		s.left, s.right = v, number(0)
	}
}

// calculate does the arithmetic that walks through an array.
func calculate(d *x86asm.Inst, operand func(int) value) value {
	switch d.Op {
	case x86asm.ADD:
		return sum(operand(0), operand(1))
	case x86asm.SUB:
		return sum(operand(0), product(operand(1), number(-1)))
	case x86asm.INC:
		return operand(0).plus(1)
	case x86asm.DEC:
		return operand(0).plus(-1)
	case x86asm.XOR:
		if d.Args[0] == d.Args[1] {
			return number(0)
		}
	case x86asm.SHL:
		if by := operand(1); by.base == integers {
			return product(operand(0), number(1<<(by.n&63)))
		}
	case x86asm.IMUL:
		if d.Args[2] != nil {
			return product(operand(1), operand(2))
		}
	}
	return value{}
}

func (m *machine) moveVector(s *state, in disasm.Inst, d *x86asm.Inst) {
	const alwaysZero = 15
	pair := [2]value{number(0), number(0)}
	if from, ok := vector(d.Args[1]); !ok {
		at := s.locate(in, d.Args[1])
		pair = [2]value{m.load(s, at), m.load(s, at.plus(word))}
	} else if from != alwaysZero {
		pair = s.vectors[from]
	}
	if to, ok := vector(d.Args[0]); ok {
		s.vectors[to] = pair
		return
	}
	at := s.locate(in, d.Args[0])
	m.store(s, at, pair[0])
	m.store(s, at.plus(word), pair[1])
}
