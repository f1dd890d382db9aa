package disasm

import (
	"slices"

	"golang.org/x/arch/x86/x86asm"
)

// Traits is a set of facts about an instruction that matter to a debugger or a tracer.
type Traits uint16

// The traits.
const (
	// Simple instructions are quick, and can fault only by accessing their operands.
	Simple Traits = 1 << iota
	// Unfamiliar ones are of a later extension: AVX, pointer authentication, bc.cond. On
	// amd64, so is any instruction on whose length x86asm, a second decoder, disagrees.
	Unfamiliar
	SystemCall
	System   // it uses the processor's own state: the flags as a whole, transactions, barriers, hints
	Repeated // it has a rep prefix, or is a part of arm64's block copy
	// OddPrefix is lock, a segment other than fs or gs, or a 16-bit size on a jump or call.
	OddPrefix
	NoTrack     // an indirect jump has this prefix, which compilers give to a switch
	PCRelative  // adr and adrp
	LiteralLoad // arm64's load from an address relative to the pc
	Atomic      // arm64's exclusive and ordered accesses, and cas
	// These two are also Atomic. They are the ends of a sequence that any trap makes fail.
	ExclusiveLoad
	ExclusiveStore
)

// Traits returns those of an instruction, with which code starts. On amd64 it is far
// slower than Decode; see BenchmarkDecode.
func (a *Arch) Traits(in *Inst, code []byte) Traits {
	if a == ARM64 {
		return wordAt(code, 0).traits(in)
	}
	return x86Traits(in, code[:in.Len])
}

// when returns t if a condition holds, and else no trait.
func (t Traits) when(condition bool) Traits {
	if condition {
		return t
	}
	return 0
}

func (w word) traits(in *Inst) Traits {
	const nop = 0xd503201f
	_, isAccess := w.access()
	isHint, isBlockCopy := w&0xfffff01f == nop, w&0x3b200c00 == 0x19000400
	authenticates := (in.Op == Ret || in.Op == CallIndirect || in.Op == JumpIndirect) && w.bits(11, 1) == 1
	isSequenceEnd, loads := w.isExclusive() && w.bits(23, 1) == 0, w.bits(22, 1) == 1
	return Simple.when(in.Op != Data && (isHint || isAccess || w.isArithmetic())) |
		Unfamiliar.when(authenticates || in.Op == Branch && w&0xff000010 == 0x54000010) |
		SystemCall.when(w>>24 == 0xd4 && in.Op != Trap) |
		System.when(w.isControl() && !in.Transfers() && w != nop) |
		Repeated.when(isBlockCopy) |
		PCRelative.when(w.isPCRelative()) |
		LiteralLoad.when(w.isLiteralLoad()) |
		Atomic.when(w.isExclusive()) |
		ExclusiveLoad.when(isSequenceEnd && loads) |
		ExclusiveStore.when(isSequenceEnd && !loads)
}

var simpleOps = []x86asm.Op{
	x86asm.MOV, x86asm.MOVZX, x86asm.MOVSX, x86asm.MOVSXD, x86asm.MOVUPS, x86asm.MOVSD_XMM, x86asm.MOVSS, x86asm.MOVQ,
	x86asm.ADD, x86asm.SUB, x86asm.INC, x86asm.DEC, x86asm.NEG, x86asm.IMUL, x86asm.CMP, x86asm.TEST,
	x86asm.AND, x86asm.OR, x86asm.XOR, x86asm.NOT, x86asm.XORPS, x86asm.SHL, x86asm.SHR, x86asm.SAR, x86asm.ROL,
	x86asm.SETE, x86asm.SETNE, x86asm.SETL, x86asm.SETLE, x86asm.SETG, x86asm.SETGE, x86asm.SETA, x86asm.SETAE, x86asm.SETB, x86asm.SETBE,
	x86asm.CMOVE, x86asm.CMOVNE, x86asm.CMOVL, x86asm.CMOVLE, x86asm.CMOVG, x86asm.CMOVGE, x86asm.CMOVA, x86asm.CMOVAE, x86asm.CMOVB, x86asm.CMOVBE,
	x86asm.POP, x86asm.LEAVE,
}

func x86Traits(in *Inst, code []byte) Traits {
	const endbr64, evex, notrack = "\xf3\x0f\x1e\xfa", 0x62, 0x3e
	if string(code) == endbr64 { // which x86asm does not know
		return Simple
	}
	t := Simple.when(in.Op == Nop || in.Op == Lea) | NoTrack.when(code[0] == notrack) | Unfamiliar.when(code[0] == evex)
	full, ok := secondOpinion(code)
	if !ok {
		return t | Unfamiliar
	}
	switch full.Op {
	case x86asm.SYSCALL:
		t |= SystemCall
	case x86asm.PUSHF, x86asm.PUSHFQ, x86asm.POPF, x86asm.POPFQ, x86asm.XBEGIN:
		t |= System
	}
	for _, p := range full.Prefix {
		switch p & 0xff {
		case x86asm.PrefixLOCK, x86asm.PrefixCS, x86asm.PrefixDS, x86asm.PrefixES, x86asm.PrefixSS:
			t |= OddPrefix
		case x86asm.PrefixDataSize:
			t |= OddPrefix.when(in.Transfers())
		case x86asm.PrefixREP, x86asm.PrefixREPN: // these bytes also select variants of SSE opcodes, and pad a ret
			t |= Repeated.when(p&^(x86asm.PrefixIgnored|x86asm.PrefixInvalid) == p&0xff && !in.Transfers())
		}
		t |= Unfamiliar.when(p.IsVEX())
	}
	return t | Simple.when(slices.Contains(simpleOps, full.Op))
}

// secondOpinion has x86asm decode one instruction. It reports false if x86asm does not
// know the instruction, or gives it another length.
func secondOpinion(code []byte) (x86asm.Inst, bool) {
	var padded window // x86asm may read past an instruction that it misunderstands
	copy(padded[:], code)
	full, err := x86asm.Decode(padded[:], 64)
	return full, err == nil && full.Op != 0 && full.Len == len(code)
}
