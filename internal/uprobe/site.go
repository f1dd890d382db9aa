package uprobe

import (
	"slices"
	"strings"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
)

// These are IN_MEMORY and NO_REGISTER of bpf/timer.h.
const (
	inMemory   = 0xff
	noRegister = 0xff
)

func conditionOf(in disasm.Inst) bpf.TimerCondition {
	return bpf.TimerCondition{Code: in.Cond, Reg: uint8(in.Reg), Bit: in.Bit}
}

// describeSite tells the kernel what a hit at an instruction of a body means.
func (s *Session) describeSite(bodyID, i int) bpf.TimerSite {
	b := s.bodies[bodyID]
	f, in := s.functions[b.function], b.insts[i]
	register, offset, _ := b.frame(i) // placeSites has checked it
	site := bpf.TimerSite{
		Function: uint8(b.function), Body: uint32(bodyID), FrameRegister: b.dwarfWord(register), FrameOffset: offset,
		Actions: b.sites[i], Condition: conditionOf(in), Target: bpf.TimerOperand{Base: noRegister, Index: noRegister},
	}
	if site.Actions[taken]&(call|tailCall) != 0 {
		if target, ok := b.operand(i); in.Target == 0 && ok {
			site.Target = target
		} else if in.Target == 0 && in.Ref != 0 {
			site.Target.Offset, site.Target.Stored = uint64(f.file.loaded(in.Ref)), 1
		}
		if s.opts.Callees {
			site.Callee = s.callees.identify(f.file, b.fn, in)
		}
	}
	if b.native() {
		s.describeNativeSite(&site, b, in)
	} else if b.keepsG() {
		site.Flags = uint8(bpf.TimerSiteFlagSITE_G_IN_REGISTER)
	}
	switch e := b.error; {
	case e == nil:
	case e.Register < 0:
		site.ErrorRegister[0], site.ErrorOffset = inMemory, uint32(e.StackOffset)
	default:
		site.ErrorRegister = [2]uint8{b.goWord(e.Register), b.goWord(e.Register + 1)}
	}
	return site
}

func (s *Session) describeNativeSite(site *bpf.TimerSite, b body, in disasm.Inst) {
	f, flags := s.functions[b.function], bpf.TimerSiteFlagSITE_NATIVE
	if f.actions&again != 0 {
		flags |= bpf.TimerSiteFlagSITE_LOOPS
	}
	if f.actions&tailCall != 0 {
		flags |= bpf.TimerSiteFlagSITE_MAY_TAIL
	}
	var own []*dwarf.Func
	if in.Op == disasm.JumpIndirect {
		flags, own = flags|bpf.TimerSiteFlagSITE_MAY_STAY, b.pieces
	} else if first := s.firstPart(b); first != nil && site.Actions[taken]&enter != 0 {
		flags, own = flags|bpf.TimerSiteFlagSITE_SECOND_PART, first.pieces
	}
	for i, piece := range own[:min(len(own), len(site.Own))] {
		start := piece.Entry
		if i == 0 {
			start++ // a jump to the entry is a call
		}
		site.Own[i] = bpf.TimerRange{Start: uint64(f.file.loaded(start)), Size: uint64(piece.End - start)}
	}
	site.Flags = uint8(flags)
}

// firstPart returns the body that calls b to do the rest of its work, if GCC has
// split a function in that way. Callers that have the first part inlined call b directly.
func (s *Session) firstPart(b body) *body {
	for i, other := range s.bodies {
		callsIt := func(in disasm.Inst) bool { return in.Op == disasm.Call && in.Target == b.fn.Entry }
		if other.function == b.function && other.fn != b.fn && slices.ContainsFunc(other.insts, callsIt) && strings.Contains(b.bin.SymbolName(b.fn), ".part.") {
			return &s.bodies[i]
		}
	}
	return nil
}
