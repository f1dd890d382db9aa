package cfi

import "math"

// Limits on one description. Compilers nest remembered states one deep, and
// write expressions of a dozen bytes.
const (
	maxInstructions    = 1 << 17
	maxRemembered      = 8
	maxExpressionBytes = 256
)

// The instructions, DW_CFA_*. The first three hold an operand in their low bits.
const (
	cfaAdvance = 0x40
	cfaOffset  = 0x80
	cfaRestore = 0xc0

	cfaNop              = 0x00
	cfaSetLoc           = 0x01
	cfaAdvance1         = 0x02
	cfaAdvance2         = 0x03
	cfaAdvance4         = 0x04
	cfaOffsetExtended   = 0x05
	cfaRestoreExtended  = 0x06
	cfaUndefined        = 0x07
	cfaSameValue        = 0x08
	cfaRegister         = 0x09
	cfaRememberState    = 0x0a
	cfaRestoreState     = 0x0b
	cfaDefCFA           = 0x0c
	cfaDefCFARegister   = 0x0d
	cfaDefCFAOffset     = 0x0e
	cfaDefCFAExpression = 0x0f
	cfaExpression       = 0x10
	cfaOffsetSigned     = 0x11
	cfaDefCFASigned     = 0x12
	cfaDefCFAOffsetSign = 0x13
	cfaValOffset        = 0x14
	cfaValOffsetSigned  = 0x15
	cfaValExpression    = 0x16
	cfaNegateSignedPC   = 0x2c
	cfaNegateSigned     = 0x2d
	cfaArgsSize         = 0x2e
	cfaNegativeOffset   = 0x2f
)

// row is the state of a description's program. The Offset of an expression is
// still its place in the section.
type row struct {
	// The register and offset outlast an expression: assembly goes back to them
	// by naming only one of the two.
	cfa, cfaExpression Location
	registers          [NumRegisters]Location
	returnSigned       bool
}

// machine runs a description's program up to an address.
type machine struct {
	row
	reader
	common     common
	pc         uint64
	initial    row
	remembered [maxRemembered]row
	depth      int
}

func (d *description) ruleAt(arch *Arch, pc uint64) (Rule, bool) {
	m := machine{common: d.common, pc: d.Start}
	for _, m.reader = range [...]reader{d.initial, d.instructions} {
		m.initial = m.row
		for n := 0; m.left() > 0 && m.pc <= pc; n++ {
			if m.step(); m.failed || n == maxInstructions {
				return Rule{}, false
			}
		}
	}
	if m.cfaExpression.Kind == IsExpression {
		m.cfa = m.cfaExpression
	}
	if d.returnColumn >= NumRegisters || m.cfa.Kind != InRegister && m.cfa.Kind != IsExpression {
		return Rule{}, false
	}
	r := Rule{Arch: arch, CFA: m.cfa, Registers: m.registers, Signal: d.signal, Signed: m.returnSigned}
	r.keepExpression(&r.CFA, d.section)
	for i := range r.Registers {
		r.keepExpression(&r.Registers[i], d.section)
	}
	if r.Return = r.Registers[d.returnColumn]; r.Return.Kind == Same {
		r.Return = Location{Kind: InRegister, Register: uint8(d.returnColumn)}
	}
	return r, true
}

// keepExpression copies l's expression, if it has one, out of the section.
func (r *Rule) keepExpression(l *Location, section []byte) {
	if l.Kind == AtExpression || l.Kind == IsExpression {
		code := section[l.Offset:][:l.length]
		l.Offset = int32(len(r.expressions))
		r.expressions += string(code)
	}
}

func (m *machine) step() {
	op := m.byte()
	switch operand := uint64(op & 0x3f); op & 0xc0 {
	case cfaAdvance:
		m.pc += operand * m.common.codeFactor
	case cfaOffset:
		m.set(operand, m.factored(AtOffset, int64(m.uleb())))
	case cfaRestore:
		m.restore(operand)
	default:
		m.stepExtended(op)
	}
}

func (m *machine) stepExtended(op byte) {
	switch op {
	case cfaNop:
	case cfaArgsSize:
		m.uleb()
	case cfaSetLoc:
		m.pc = m.pointer(m.common.encoding)
	case cfaAdvance1, cfaAdvance2, cfaAdvance4:
		m.pc += m.unsigned(1<<(op-cfaAdvance1)) * m.common.codeFactor
	case cfaNegateSigned, cfaNegateSignedPC:
		m.returnSigned = !m.returnSigned

	case cfaOffsetExtended:
		m.set(m.uleb(), m.factored(AtOffset, int64(m.uleb())))
	case cfaOffsetSigned:
		m.set(m.uleb(), m.factored(AtOffset, m.sleb()))
	case cfaNegativeOffset:
		m.set(m.uleb(), m.factored(AtOffset, -int64(m.uleb())))
	case cfaValOffset:
		m.set(m.uleb(), m.factored(IsOffset, int64(m.uleb())))
	case cfaValOffsetSigned:
		m.set(m.uleb(), m.factored(IsOffset, m.sleb()))
	case cfaUndefined:
		m.set(m.uleb(), Location{Kind: Undefined})
	case cfaSameValue:
		m.set(m.uleb(), Location{Kind: Same})
	case cfaRegister:
		m.set(m.uleb(), inRegister(m.uleb(), 0))
	case cfaExpression:
		m.set(m.uleb(), m.expression(AtExpression))
	case cfaValExpression:
		m.set(m.uleb(), m.expression(IsExpression))
	case cfaRestoreExtended:
		m.restore(m.uleb())

	case cfaDefCFA:
		m.defineCFA(m.uleb(), int64(m.uleb()))
	case cfaDefCFASigned:
		m.defineCFA(m.uleb(), m.sleb()*m.common.dataFactor)
	case cfaDefCFARegister:
		m.defineCFA(m.uleb(), int64(m.cfa.Offset))
	case cfaDefCFAOffset:
		m.cfa.Offset = m.narrow(int64(m.uleb()))
	case cfaDefCFAOffsetSign:
		m.cfa.Offset = m.narrow(m.sleb() * m.common.dataFactor)
	case cfaDefCFAExpression:
		m.cfaExpression = m.expression(IsExpression)

	case cfaRememberState:
		if m.depth == maxRemembered {
			m.fail()
			return
		}
		m.remembered[m.depth] = m.row
		m.depth++
	case cfaRestoreState:
		if m.depth == 0 {
			m.fail()
			return
		}
		m.depth--
		m.row = m.remembered[m.depth]
	default:
		m.fail()
	}
}

func (m *machine) set(register uint64, l Location) {
	if register < NumRegisters {
		m.registers[register] = l
	}
}

func (m *machine) restore(register uint64) {
	if register < NumRegisters {
		m.registers[register] = m.initial.registers[register]
	}
}

func (m *machine) defineCFA(register uint64, offset int64) {
	m.cfa, m.cfaExpression = inRegister(register, m.narrow(offset)), Location{}
}

func inRegister(register uint64, offset int32) Location {
	if register >= NumRegisters {
		return Location{Kind: Undefined}
	}
	return Location{Kind: InRegister, Register: uint8(register), Offset: offset}
}

func (m *machine) factored(kind Kind, n int64) Location {
	return Location{Kind: kind, Offset: m.narrow(n * m.common.dataFactor)}
}

func (m *machine) expression(kind Kind) Location {
	length := m.uleb()
	l := Location{Kind: kind, Offset: m.narrow(int64(m.at)), length: uint16(length)}
	if m.bytes(length); length > maxExpressionBytes {
		m.fail()
	}
	return l
}

func (m *machine) narrow(n int64) int32 {
	if n < math.MinInt32 || n > math.MaxInt32 {
		m.fail()
	}
	return int32(n)
}
