package dataflow

import (
	"cmp"
	"slices"
	"strings"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
)

// Findings is what one function does. Each list is in order of PC.
type Findings struct {
	Calls    []Call
	Literals []Literal
	Reads    []Read
}

// Call is a call whose callee is not in the instruction, or a go or defer statement.
type Call struct {
	PC   dwarf.Addr
	Site int32 // counts the program's calls from 0, for Resolve
	Kind CallKind
}

// CallKind says how a Call is made.
type CallKind uint8

// The kinds of Call.
const (
	ThroughFunc CallKind = iota
	ThroughInterface
	GoStatement
	DeferStatement
)

// Literal is a string constant. Long ones are cut at MaxLiteral bytes.
type Literal struct {
	PC   dwarf.Addr
	Text string
}

// Read is a load of a word of a package-level variable.
type Read struct{ PC, Word dwarf.Addr }

// A state is what is known at one instruction.
type state struct {
	registers [32]term
	// The first word of an interface was found equal to an itab or a descriptor.
	asserted, assertedType term
}

// A label starts a block that is jumped to, or that the one before does not lead to.
type label struct {
	state
	block int32
	// forward and backward count the jumps to it that have not been run.
	forward, backward int32
	lastSource        int32 // the last block that jumps back to it
	isCondition       bool  // of a loop whose body falls into it
	reached, done     bool
}

// A funcScan is the scan of one function. Its lists are kept to be reused.
type funcScan struct {
	*Program
	state
	function   int32
	body       *disasm.Body
	blocks     disasm.Blocks
	operations []disasm.Operation // of the current instruction
	index      int                // of the current instruction
	block      int32              // counts the labels passed so far
	found      Findings

	terms   []termInfo
	depth   int
	slots   []slot
	vectors [32][2]term
	loaded  [32]piece // the memory that each register was loaded from
	// unread has the registers that were set in this block and not read since,
	// which at a call are surely arguments.
	unread   disasm.RegSet
	compared [2]term // by the last instruction, if it compared two words

	stores         [4]stored
	storeCount     int
	comparedString comparedString
	inRuntime      bool
	isInit         bool

	labels  []label
	labelAt []int32 // for each block, its index in labels, or noLabel
	pending []int32 // labels that are reached and not done, the last in the code first
	table   state   // at the last jump through a table
}

// Scan adds a function, given its code. The findings are valid until the
// next call.
func (p *Program) Scan(function int, body *disasm.Body) *Findings {
	r, f := &p.scan, &p.funcs[function]
	r.found = Findings{r.found.Calls[:0], r.found.Literals[:0], r.found.Reads[:0]}
	if len(body.Insts) == 0 || f.Flags&(dwarf.FuncNative|dwarf.FuncAssembly) != 0 {
		return &r.found
	}
	r.function, r.body = int32(function), body
	r.inRuntime = strings.HasPrefix(f.Name, "runtime.")
	r.isInit = strings.HasSuffix(f.Name, ".init")
	r.terms, r.slots = append(r.terms[:0], termInfo{}), r.slots[:0]
	r.state, r.vectors, r.stores = state{}, [32][2]term{}, [4]stored{}
	for i := range argumentRegisters {
		r.setArgument(i, r.term(termInfo{kind: paramTerm, n: int64(i)}))
	}
	r.registers[r.arch.Go.Closure] = r.term(termInfo{kind: paramTerm, n: contextParam})
	r.registers[r.arch.SP] = r.term(termInfo{kind: stackTerm})
	r.table = state{}
	r.table.registers[r.arch.SP] = r.registers[r.arch.SP]

	r.findLabels()
	r.index = 0
	r.reach(0, &r.state)
	// Each block runs once, after the blocks before it that lead to it. Those that
	// nothing is seen to reach are the cases of a jump table.
	for unreached := 0; unreached < len(r.labels); {
		if len(r.pending) > 0 {
			r.runBlock(r.nextBlock())
		} else if l := &r.labels[unreached]; l.reached {
			unreached++
		} else {
			r.index = r.blocks.All[l.block].Start
			r.reach(int(l.block), &r.table)
		}
	}
	r.endComparedString()
	slices.SortFunc(r.found.Calls, func(a, b Call) int { return cmp.Compare(a.PC, b.PC) })
	slices.SortFunc(r.found.Literals, func(a, b Literal) int { return cmp.Compare(a.PC, b.PC) })
	slices.SortFunc(r.found.Reads, func(a, b Read) int { return cmp.Compare(a.PC, b.PC) })
	return &r.found
}

const noLabel = -1

func (r *funcScan) findLabels() {
	r.blocks.Split(r.body)
	blocks, insts := r.blocks.All, r.body.Insts
	r.labels, r.labelAt = r.labels[:0], r.labelAt[:0]
	for i, b := range blocks {
		number := int32(noLabel)
		if i == 0 || b.IsTarget || insts[b.Start-1].Leaves() {
			number, r.labels = int32(len(r.labels)), append(r.labels, label{block: int32(i)})
		}
		r.labelAt = append(r.labelAt, number)
	}
	for i, b := range blocks {
		if b.Target == disasm.NoBlock || b.Target == 0 { // a jump to the entry follows stack growth
			continue
		}
		l := &r.labels[r.labelAt[b.Target]]
		if b.Target > i {
			l.forward++
			continue
		}
		l.backward, l.lastSource = l.backward+1, int32(i)
		// Most loops are entered by a jump over the body, to the condition.
		if before := blocks[b.Target-1]; insts[before.End-1].Op == disasm.Jump && b.Target < before.Target && before.Target <= i {
			r.labels[r.labelAt[before.Target]].isCondition = true
		}
	}
}

// nextBlock takes the first pending label. The compiler moves unlikely code to the
// end, from where it jumps back, so such code goes before the label it jumps to.
func (r *funcScan) nextBlock() *label {
	const maxLookahead = 16
	next := len(r.pending) - 1
	if first := &r.labels[r.pending[next]]; first.backward > 0 {
		for i := next - 1; i >= max(0, len(r.pending)-maxLookahead); i-- {
			if l := &r.labels[r.pending[i]]; l.block <= first.lastSource && l.forward <= 0 {
				next = i
				break
			}
		}
	}
	l := &r.labels[r.pending[next]]
	r.pending = slices.Delete(r.pending, next, next+1)
	return l
}

// reach passes a state from the current instruction to a block that has a label.
func (r *funcScan) reach(block int, s *state) {
	if block == disasm.NoBlock {
		return
	}
	number, pc := r.labelAt[block], r.body.Insts[r.blocks.All[block].Start].Addr
	l := &r.labels[number]
	if in := &r.body.Insts[r.index]; in.Target == pc && pc > in.Addr {
		l.forward--
	} else if in.Target == pc {
		l.backward--
	}
	switch {
	case l.done:
		for i, t := range s.registers[:r.arch.Registers] {
			if i != int(r.arch.SP) {
				r.closeLoop(l.registers[i], t)
			}
		}
	case l.reached:
		for i, t := range s.registers[:r.arch.Registers] {
			if t != l.registers[i] {
				l.registers[i] = r.either(l.registers[i], t)
			}
		}
		if l.assertedType != s.assertedType {
			l.asserted = 0
		}
	default:
		l.state, l.reached = *s, true
		i, _ := slices.BinarySearchFunc(r.pending, number, func(a, b int32) int { return cmp.Compare(b, a) })
		r.pending = slices.Insert(r.pending, i, number)
	}
}

func (r *funcScan) runBlock(l *label) {
	for i, t := range l.registers[:r.arch.Registers] {
		// A closure that is being filled in must stay one across a write barrier.
		if info := &r.terms[t]; (l.backward > 0 || l.isCondition) && i != int(r.arch.SP) && info.kind > numberTerm && (info.kind != objectTerm || info.b == 0) {
			l.registers[i] = r.term(termInfo{kind: eitherTerm, a: t, loops: true})
		}
	}
	r.state, l.done, r.unread = l.state, true, 0
	r.block++
	for i := int(l.block); i < len(r.blocks.All); i++ {
		if i > int(l.block) && r.labelAt[i] != noLabel {
			r.reach(i, &r.state)
			return
		}
		b := &r.blocks.All[i]
		for index := b.Start; index < b.End; index++ {
			r.index = index
			if !r.step(&r.body.Insts[index], b.Target) {
				return
			}
		}
	}
}

// step runs an instruction, and reports whether the next one follows it. If it is a jump,
// target is the block that it goes to.
func (r *funcScan) step(in *disasm.Inst, target int) bool {
	if in.Calls() || in.Op == disasm.Ret {
		r.pairLateArguments()
	}
	switch in.Op {
	case disasm.Other, disasm.Lea:
		r.compared[0], r.operations = 0, r.body.Operations(r.operations, r.index)
		for i := range r.operations {
			r.execute(&r.operations[i])
		}
	case disasm.Call:
		return r.callDirect(in.Target)
	case disasm.CallIndirect:
		r.callIndirect(r.destination())
	case disasm.Branch:
		r.branch(in, target)
	case disasm.Jump:
		if r.body.Contains(in.Target) {
			r.reach(target, &r.state)
		} else if r.callDirect(in.Target) {
			r.noteReturn()
		}
	case disasm.JumpIndirect:
		// A wrapper can end by jumping to a method of an embedded interface.
		if to := r.destination(); in.Reg != disasm.NoReg && r.terms[to].kind == loadTerm && !r.terms[to].indexed {
			r.callIndirect(to)
			r.noteReturn()
		} else {
			r.table = r.state
		}
	case disasm.Ret:
		r.noteReturn()
	}
	return !in.Stops()
}

// destination returns where the current instruction, an indirect call or jump, goes.
func (r *funcScan) destination() term {
	r.operations = r.body.Operations(r.operations, r.index)
	r.unread &^= r.operations[0].Reads
	return r.read(&r.operations[0].A)
}

func (r *funcScan) branch(in *disasm.Inst, target int) {
	if in.Reg != disasm.NoReg { // it tests a register, and not the flags
		r.compared = [2]term{}
		if !in.TestsBit() && in.Bit == 63 {
			r.compared = [2]term{r.registers[in.Reg], r.registers[in.Reg]}
		}
	}
	first, second, condition := r.compared[0], r.compared[1], r.arch.Condition(in)
	r.unread = 0
	if first != 0 && condition == disasm.Equal {
		taken := r.state
		r.assume(&taken, first, second)
		r.reach(target, &taken)
		return
	}
	r.reach(target, &r.state)
	if first != 0 && condition == disasm.NotEqual {
		r.assume(&r.state, first, second)
	}
}
