package cfi

import "github.com/go-delve/delve/pkg/dwarf/regnum"

// NumRegisters is how many registers have rules: the general ones, by their
// DWARF numbers. Vector registers never lead to a caller.
const NumRegisters = 32

// Arch has the DWARF numbers of the registers that make up a frame.
type Arch struct {
	SP, FP uint8
	// Link is the column of the return address: arm64's x30, and amd64's rip.
	Link uint8
	// Pushed is how many bytes a call instruction puts on the stack.
	Pushed int32
}

// The architectures.
var (
	AMD64 = &Arch{SP: regnum.AMD64_Rsp, FP: regnum.AMD64_Rbp, Link: regnum.AMD64_Rip, Pushed: 8}
	ARM64 = &Arch{SP: regnum.ARM64_SP, FP: regnum.ARM64_BP, Link: regnum.ARM64_LR}
)

// ArchOf returns the architecture that Go calls name, or nil.
func ArchOf(name string) *Arch {
	switch name {
	case "amd64":
		return AMD64
	case "arm64":
		return ARM64
	}
	return nil
}

// Kind is a way to find a value of the caller's.
type Kind uint8

// The kinds of Location.
const (
	Same         Kind = iota // the register has not changed
	Undefined                // lost; for the return address, it means that there is no caller
	AtOffset                 // stored at CFA+Offset
	IsOffset                 // CFA+Offset itself
	InRegister               // Register+Offset
	AtExpression             // stored at the address that an expression gives
	IsExpression             // what an expression gives
)

// Location says where a value is.
type Location struct {
	Kind     Kind
	Register uint8
	length   uint16 // of an expression, which starts at Offset in Rule.expressions
	Offset   int32
}

// Rule leads from a frame's registers to its caller's. Rules are comparable, and
// do not refer to the table's bytes.
type Rule struct {
	Arch *Arch
	// CFA, the canonical frame address, is the stack pointer before the call that
	// made the frame. It is InRegister or IsExpression.
	CFA       Location
	Return    Location
	Registers [NumRegisters]Location
	// Signal marks the frame that the kernel builds for a handler. Its return
	// address is an instruction that was interrupted, and follows no call.
	Signal bool
	// Signed says that the high bits of the return address hold arm64's pointer
	// authentication code.
	Signed bool

	expressions string
}

// FrameSize returns how far the stack pointer is below where it was at the
// function's first instruction. It fails if the CFA is not based on that pointer.
func (r *Rule) FrameSize() (int, bool) {
	if r.CFA.Kind != InRegister || r.CFA.Register != r.Arch.SP {
		return 0, false
	}
	return int(r.CFA.Offset) - int(r.Arch.Pushed), true
}

// Entry returns the rule at the first instruction of any function.
func (a *Arch) Entry() Rule {
	r := Rule{Arch: a, CFA: Location{Kind: InRegister, Register: a.SP, Offset: a.Pushed}}
	r.Return = Location{Kind: InRegister, Register: a.Link}
	if a.Pushed > 0 {
		r.Return = Location{Kind: AtOffset, Offset: -a.Pushed}
	}
	return r
}
