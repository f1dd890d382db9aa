package unwind

import (
	"github.com/go-delve/delve/pkg/dwarf/regnum"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/dwarf/cfi"
)

// A signal handler returns to a trampoline that calls rt_sigreturn. glibc's for
// amd64 has rules; musl's, Go's and the one in arm64's vDSO have none, and are
// known by their code, which debuggers have made part of the ABI.
const (
	sigreturnAMD64 = "\x48\xc7\xc0\x0f\x00\x00\x00" + "\x0f\x05" // mov $15, %rax; syscall
	sigreturnARM64 = "\x68\x11\x80\xd2" + "\x01\x00\x00\xd4"     // mov x8, #139; svc #0
)

// sigreturnRule returns the rule for the kernel's struct rt_sigframe, if pc is in
// a trampoline. It may also be one byte before, as a return address less one is.
func (u *Unwinder) sigreturnRule(b *dwarf.Binary, pc dwarf.Addr) (cfi.Rule, bool) {
	code, second := sigreturnAMD64, dwarf.Addr(7)
	if u.arch == cfi.ARM64 {
		code, second = sigreturnARM64, 4
	}
	for _, start := range [...]dwarf.Addr{pc + 1, pc, pc - second} {
		if string(b.Bytes(start, len(code))) == code {
			return signalFrame(u.arch), true
		}
	}
	return cfi.Rule{}, false
}

// signalFrame describes struct sigcontext, from arch/*/include/uapi/asm. The CFA
// is only a base for the offsets, since sp is among the saved registers.
func signalFrame(arch *cfi.Arch) cfi.Rule {
	r := cfi.Rule{Arch: arch, Signal: true, CFA: cfi.Location{Kind: cfi.InRegister, Register: arch.SP}}
	word := func(i int) cfi.Location { return cfi.Location{Kind: cfi.AtOffset, Offset: int32(8 * i)} }
	if arch == cfi.ARM64 {
		const siginfo, mcontext, faultAddress = 128, 176, 8
		r.CFA.Offset = siginfo + mcontext + faultAddress
		for i := range r.Registers {
			r.Registers[i] = word(i)
		}
		r.Return = word(len(r.Registers))
		return r
	}
	const mcontext = 40
	order := [...]int{
		regnum.AMD64_R8, regnum.AMD64_R9, regnum.AMD64_R10, regnum.AMD64_R11, regnum.AMD64_R12, regnum.AMD64_R13, regnum.AMD64_R14, regnum.AMD64_R15,
		regnum.AMD64_Rdi, regnum.AMD64_Rsi, regnum.AMD64_Rbp, regnum.AMD64_Rbx, regnum.AMD64_Rdx, regnum.AMD64_Rax, regnum.AMD64_Rcx, regnum.AMD64_Rsp,
	}
	r.CFA.Offset = mcontext
	for i, register := range order {
		r.Registers[register] = word(i)
	}
	r.Return = word(len(order))
	return r
}
