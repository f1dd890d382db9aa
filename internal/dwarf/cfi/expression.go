package cfi

import (
	"github.com/go-delve/delve/pkg/dwarf/op"

	"github.com/probe/probe/internal/dwarf/cursor"
)

// Limits on one evaluation. Expressions can branch backwards.
const (
	maxOperations = 256
	maxOperands   = 16
)

// stackMachine is the stack machine of DWARF expressions.
type stackMachine struct {
	cursor.Cursor
	operands [maxOperands]uint64
	depth    int
}

func (c *stackMachine) push(v uint64) {
	if c.depth == maxOperands {
		c.Fail()
		return
	}
	c.operands[c.depth] = v
	c.depth++
}

func (c *stackMachine) pick(n int) uint64 {
	if n >= c.depth {
		c.Fail()
		return 0
	}
	return c.operands[c.depth-1-n]
}

func (c *stackMachine) pop() uint64 {
	v := c.pick(0)
	c.depth = max(c.depth-1, 0)
	return v
}

// evaluate runs an expression. It knows only the operations that can mean something
// in a frame's rule.
func (e *evaluator) evaluate(code string) (uint64, error) {
	var buffer [maxExpressionBytes]byte
	c := stackMachine{Cursor: cursor.Cursor{Data: buffer[:copy(buffer[:], code)]}}
	if e.hasCFA {
		c.push(e.cfa)
	}
	for n := 0; c.Left() > 0 && !c.Failed; n++ {
		var v uint64
		var err error
		switch opcode := op.Opcode(c.Byte()); {
		case n == maxOperations:
			err = ErrUnknown
		case opcode >= op.DW_OP_breg0 && opcode <= op.DW_OP_breg31:
			v, err = e.register(uint64(opcode-op.DW_OP_breg0), c.SLEB())
		case opcode == op.DW_OP_bregx:
			v, err = e.register(c.ULEB(), c.SLEB())
		case opcode == op.DW_OP_deref:
			v, err = e.load(c.pop())
		case opcode == op.DW_OP_deref_size:
			v, err = e.load(c.pop())
			v &= 1<<(8*uint(c.Byte())) - 1
		default:
			c.operate(opcode)
			continue
		}
		if err != nil {
			return 0, err
		}
		c.push(v)
	}
	if v := c.pop(); !c.Failed {
		return v, nil
	}
	return 0, ErrUnknown
}

// operate runs an operation that needs neither registers nor memory.
func (c *stackMachine) operate(opcode op.Opcode) {
	switch {
	case opcode >= op.DW_OP_lit0 && opcode <= op.DW_OP_lit31:
		c.push(uint64(opcode - op.DW_OP_lit0))
		return
	case opcode >= op.DW_OP_const1u && opcode <= op.DW_OP_const8s:
		// These come in pairs, unsigned and signed, of widths 1, 2, 4 and 8.
		if width := 1 << ((opcode - op.DW_OP_const1u) / 2); opcode&1 == 0 {
			c.push(c.Unsigned(width))
		} else {
			c.push(uint64(c.Signed(width)))
		}
		return
	}
	switch opcode {
	case op.DW_OP_nop:
	case op.DW_OP_constu:
		c.push(c.ULEB())
	case op.DW_OP_consts:
		c.push(uint64(c.SLEB()))
	case op.DW_OP_dup:
		c.push(c.pick(0))
	case op.DW_OP_over:
		c.push(c.pick(1))
	case op.DW_OP_pick:
		c.push(c.pick(int(c.Byte())))
	case op.DW_OP_drop:
		c.pop()
	case op.DW_OP_swap:
		top, second := c.pop(), c.pop()
		c.push(top)
		c.push(second)
	case op.DW_OP_rot:
		top, second, third := c.pop(), c.pop(), c.pop()
		c.push(top)
		c.push(third)
		c.push(second)
	case op.DW_OP_abs:
		v := int64(c.pop())
		c.push(uint64(max(v, -v)))
	case op.DW_OP_neg:
		c.push(-c.pop())
	case op.DW_OP_not:
		c.push(^c.pop())
	case op.DW_OP_plus_uconst:
		c.push(c.pop() + c.ULEB())
	case op.DW_OP_skip, op.DW_OP_bra:
		distance := int(c.Signed(2))
		if opcode == op.DW_OP_bra && c.pop() == 0 {
			return
		}
		c.Pos += distance
		if c.Pos < 0 || c.Pos > len(c.Data) {
			c.Fail()
		}
	default:
		b, a := c.pop(), c.pop()
		c.push(c.combine(opcode, a, b))
	}
}

func (c *stackMachine) combine(opcode op.Opcode, a, b uint64) uint64 {
	x, y := int64(a), int64(b)
	switch {
	case opcode == op.DW_OP_and:
		return a & b
	case opcode == op.DW_OP_or:
		return a | b
	case opcode == op.DW_OP_xor:
		return a ^ b
	case opcode == op.DW_OP_plus:
		return a + b
	case opcode == op.DW_OP_minus:
		return a - b
	case opcode == op.DW_OP_mul:
		return a * b
	case opcode == op.DW_OP_div && b != 0:
		return uint64(x / y)
	case opcode == op.DW_OP_mod && b != 0:
		return a % b
	case opcode == op.DW_OP_shl:
		return a << b
	case opcode == op.DW_OP_shr:
		return a >> b
	case opcode == op.DW_OP_shra:
		return uint64(x >> b)
	case opcode < op.DW_OP_eq || opcode > op.DW_OP_ne:
		c.Fail()
	case opcode == op.DW_OP_eq && x == y, opcode == op.DW_OP_ne && x != y, opcode == op.DW_OP_ge && x >= y,
		opcode == op.DW_OP_gt && x > y, opcode == op.DW_OP_le && x <= y, opcode == op.DW_OP_lt && x < y:
		return 1
	}
	return 0
}
