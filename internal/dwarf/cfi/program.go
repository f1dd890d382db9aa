package cfi

import (
	"math"

	"github.com/go-delve/delve/pkg/dwarf/frame"
)

// Limits on one FDE. Compilers nest remembered states one deep, and
// write expressions of a dozen bytes.
const (
	maxInstructions    = 1 << 17
	maxRemembered      = 8
	maxExpressionBytes = 256
)

// The instructions that Delve's list, which has the rest of DW_CFA_*, lacks.
const (
	cfaNegateRAStateWithPC    = 0x2c // arm64
	cfaNegateRAState          = 0x2d // arm64
	cfaNegativeOffsetExtended = 0x2f // GNU
)

// row is the rules at one address, as an FDE's program has built them so far. The
// Offset of an expression is still its place in the section.
type row struct {
	// cfa is kept while cfaExpression overrides it, because hand-written assembly
	// returns to it by naming only the register or only the offset.
	cfa, cfaExpression Location
	registers          [NumRegisters]Location
	returnSigned       bool
}

// interpreter runs an FDE's program up to an address.
type interpreter struct {
	row
	reader
	cie        cie
	pc         uint64
	initial    row
	remembered [maxRemembered]row
	depth      int
}

func (d *fde) ruleAt(arch *Arch, pc uint64) (Rule, bool) {
	m := interpreter{cie: d.cie, pc: d.Start}
	for _, m.reader = range [...]reader{d.initial, d.instructions} {
		m.initial = m.row
		for n := 0; m.Left() > 0 && m.pc <= pc; n++ {
			m.step()
			if m.Failed || n == maxInstructions {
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
	r.Return = r.Registers[d.returnColumn]
	if r.Return.Kind == Same {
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

func (m *interpreter) step() {
	op := m.Byte()
	// The three commonest instructions hold an operand in their low six bits.
	switch operand := uint64(op & 0x3f); op & 0xc0 {
	case frame.DW_CFA_advance_loc:
		m.pc += operand * m.cie.codeFactor
	case frame.DW_CFA_offset:
		m.set(operand, m.factored(AtOffset, int64(m.ULEB())))
	case frame.DW_CFA_restore:
		m.restore(operand)
	default:
		m.stepExtended(op)
	}
}

func (m *interpreter) stepExtended(op byte) {
	switch op {
	case frame.DW_CFA_nop:
	case frame.DW_CFA_GNU_args_size:
		m.ULEB()
	case frame.DW_CFA_set_loc:
		m.pc = m.pointer(m.cie.encoding)
	case frame.DW_CFA_advance_loc1, frame.DW_CFA_advance_loc2, frame.DW_CFA_advance_loc4:
		m.pc += m.Unsigned(1<<(op-frame.DW_CFA_advance_loc1)) * m.cie.codeFactor
	case cfaNegateRAState, cfaNegateRAStateWithPC:
		m.returnSigned = !m.returnSigned

	case frame.DW_CFA_offset_extended:
		m.set(m.ULEB(), m.factored(AtOffset, int64(m.ULEB())))
	case frame.DW_CFA_offset_extended_sf:
		m.set(m.ULEB(), m.factored(AtOffset, m.SLEB()))
	case cfaNegativeOffsetExtended:
		m.set(m.ULEB(), m.factored(AtOffset, -int64(m.ULEB())))
	case frame.DW_CFA_val_offset:
		m.set(m.ULEB(), m.factored(IsOffset, int64(m.ULEB())))
	case frame.DW_CFA_val_offset_sf:
		m.set(m.ULEB(), m.factored(IsOffset, m.SLEB()))
	case frame.DW_CFA_undefined:
		m.set(m.ULEB(), Location{Kind: Undefined})
	case frame.DW_CFA_same_value:
		m.set(m.ULEB(), Location{Kind: Same})
	case frame.DW_CFA_register:
		m.set(m.ULEB(), inRegister(m.ULEB(), 0))
	case frame.DW_CFA_expression:
		m.set(m.ULEB(), m.expression(AtExpression))
	case frame.DW_CFA_val_expression:
		m.set(m.ULEB(), m.expression(IsExpression))
	case frame.DW_CFA_restore_extended:
		m.restore(m.ULEB())

	case frame.DW_CFA_def_cfa:
		m.defineCFA(m.ULEB(), int64(m.ULEB()))
	case frame.DW_CFA_def_cfa_sf:
		m.defineCFA(m.ULEB(), m.SLEB()*m.cie.dataFactor)
	case frame.DW_CFA_def_cfa_register:
		m.defineCFA(m.ULEB(), int64(m.cfa.Offset))
	case frame.DW_CFA_def_cfa_offset:
		m.cfa.Offset = m.toInt32(int64(m.ULEB()))
	case frame.DW_CFA_def_cfa_offset_sf:
		m.cfa.Offset = m.toInt32(m.SLEB() * m.cie.dataFactor)
	case frame.DW_CFA_def_cfa_expression:
		m.cfaExpression = m.expression(IsExpression)

	case frame.DW_CFA_remember_state:
		if m.depth == maxRemembered {
			m.Fail()
			return
		}
		m.remembered[m.depth] = m.row
		m.depth++
	case frame.DW_CFA_restore_state:
		if m.depth == 0 {
			m.Fail()
			return
		}
		m.depth--
		m.row = m.remembered[m.depth]
	default:
		m.Fail()
	}
}

func (m *interpreter) set(register uint64, l Location) {
	if register < NumRegisters {
		m.registers[register] = l
	}
}

func (m *interpreter) restore(register uint64) {
	if register < NumRegisters {
		m.registers[register] = m.initial.registers[register]
	}
}

func (m *interpreter) defineCFA(register uint64, offset int64) {
	m.cfa, m.cfaExpression = inRegister(register, m.toInt32(offset)), Location{}
}

func inRegister(register uint64, offset int32) Location {
	if register >= NumRegisters {
		return Location{Kind: Undefined}
	}
	return Location{Kind: InRegister, Register: uint8(register), Offset: offset}
}

func (m *interpreter) factored(kind Kind, n int64) Location {
	return Location{Kind: kind, Offset: m.toInt32(n * m.cie.dataFactor)}
}

func (m *interpreter) expression(kind Kind) Location {
	length := m.ULEB()
	l := Location{Kind: kind, Offset: m.toInt32(int64(m.Pos)), length: uint16(length)}
	m.Bytes(length)
	if length > maxExpressionBytes {
		m.Fail()
	}
	return l
}

func (m *interpreter) toInt32(n int64) int32 {
	if n < math.MinInt32 || n > math.MaxInt32 {
		m.Fail()
	}
	return int32(n)
}
