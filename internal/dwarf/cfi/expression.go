package cfi

// Limits on one evaluation. Expressions can branch backwards.
const (
	maxOperations = 256
	maxOperands   = 16
)

// The operations, DW_OP_*, that can mean something in a frame's rule.
const (
	opDeref      = 0x06
	opConst1u    = 0x08 // then 1s, 2u, 2s, 4u, 4s, 8u
	opConst8s    = 0x0f
	opConstu     = 0x10
	opConsts     = 0x11
	opDup        = 0x12
	opDrop       = 0x13
	opOver       = 0x14
	opPick       = 0x15
	opSwap       = 0x16
	opRot        = 0x17
	opAbs        = 0x19
	opAnd        = 0x1a
	opDiv        = 0x1b
	opMinus      = 0x1c
	opMod        = 0x1d
	opMul        = 0x1e
	opNeg        = 0x1f
	opNot        = 0x20
	opOr         = 0x21
	opPlus       = 0x22
	opPlusUconst = 0x23
	opShl        = 0x24
	opShr        = 0x25
	opShra       = 0x26
	opXor        = 0x27
	opBra        = 0x28
	opEq         = 0x29
	opGe         = 0x2a
	opGt         = 0x2b
	opLe         = 0x2c
	opLt         = 0x2d
	opNe         = 0x2e
	opSkip       = 0x2f
	opLit0       = 0x30
	opBreg0      = 0x70
	opBregx      = 0x92
	opDerefSize  = 0x94
	opNop        = 0x96
)

// calculator is the stack machine of DWARF expressions.
type calculator struct {
	reader
	operands [maxOperands]uint64
	depth    int
}

func (c *calculator) push(v uint64) {
	if c.depth == maxOperands {
		c.fail()
		return
	}
	c.operands[c.depth] = v
	c.depth++
}

func (c *calculator) pick(n int) uint64 {
	if n >= c.depth {
		c.fail()
		return 0
	}
	return c.operands[c.depth-1-n]
}

func (c *calculator) pop() uint64 {
	v := c.pick(0)
	c.depth = max(c.depth-1, 0)
	return v
}

func (e *evaluator) evaluate(code string) (uint64, error) {
	var buffer [maxExpressionBytes]byte
	c := calculator{reader: reader{data: buffer[:copy(buffer[:], code)]}}
	if e.hasCFA {
		c.push(e.cfa)
	}
	for n := 0; c.left() > 0 && !c.failed; n++ {
		var v uint64
		var err error
		switch op := c.byte(); {
		case n == maxOperations:
			err = ErrUnknown
		case op >= opBreg0 && op < opBreg0+32:
			v, err = e.register(uint64(op-opBreg0), c.sleb())
		case op == opBregx:
			v, err = e.register(c.uleb(), c.sleb())
		case op == opDeref:
			v, err = e.load(c.pop())
		case op == opDerefSize:
			v, err = e.load(c.pop())
			v &= 1<<(8*uint(c.byte())) - 1
		default:
			c.operate(op)
			continue
		}
		if err != nil {
			return 0, err
		}
		c.push(v)
	}
	if v := c.pop(); !c.failed {
		return v, nil
	}
	return 0, ErrUnknown
}

// operate runs an operation that needs neither registers nor memory.
func (c *calculator) operate(op byte) {
	switch {
	case op >= opLit0 && op < opLit0+32:
		c.push(uint64(op - opLit0))
		return
	case op >= opConst1u && op <= opConst8s:
		if width := 1 << ((op - opConst1u) / 2); op&1 == 0 {
			c.push(c.unsigned(width))
		} else {
			c.push(uint64(c.signed(width)))
		}
		return
	}
	switch op {
	case opNop:
	case opConstu:
		c.push(c.uleb())
	case opConsts:
		c.push(uint64(c.sleb()))
	case opDup:
		c.push(c.pick(0))
	case opOver:
		c.push(c.pick(1))
	case opPick:
		c.push(c.pick(int(c.byte())))
	case opDrop:
		c.pop()
	case opSwap:
		top, second := c.pop(), c.pop()
		c.push(top)
		c.push(second)
	case opRot:
		top, second, third := c.pop(), c.pop(), c.pop()
		c.push(top)
		c.push(third)
		c.push(second)
	case opAbs:
		v := int64(c.pop())
		c.push(uint64(max(v, -v)))
	case opNeg:
		c.push(-c.pop())
	case opNot:
		c.push(^c.pop())
	case opPlusUconst:
		c.push(c.pop() + c.uleb())
	case opSkip, opBra:
		distance := int(c.signed(2))
		if op == opBra && c.pop() == 0 {
			return
		}
		if c.at += distance; c.at < 0 || c.at > len(c.data) {
			c.fail()
		}
	default:
		b, a := c.pop(), c.pop()
		c.push(c.combine(op, a, b))
	}
}

func (c *calculator) combine(op byte, a, b uint64) uint64 {
	x, y := int64(a), int64(b)
	switch {
	case op == opAnd:
		return a & b
	case op == opOr:
		return a | b
	case op == opXor:
		return a ^ b
	case op == opPlus:
		return a + b
	case op == opMinus:
		return a - b
	case op == opMul:
		return a * b
	case op == opDiv && b != 0:
		return uint64(x / y)
	case op == opMod && b != 0:
		return a % b
	case op == opShl:
		return a << b
	case op == opShr:
		return a >> b
	case op == opShra:
		return uint64(x >> b)
	case op < opEq || op > opNe:
		c.fail()
	case op == opEq && x == y, op == opNe && x != y, op == opGe && x >= y,
		op == opGt && x > y, op == opLe && x <= y, op == opLt && x < y:
		return 1
	}
	return 0
}
