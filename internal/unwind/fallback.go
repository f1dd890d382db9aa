package unwind

import (
	"bytes"
	"encoding/binary"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/dwarf/cfi"
	"github.com/probe/probe/internal/process"
)

// stepFrameless steps out of code without rules where its instructions show
// that it has no frame. That is so in a PLT stub, for which lld and arm64's linkers
// write no rules, and at a function's entry or return. It is also so in a leaf, if
// the word on top of the stack returns from a direct call of that leaf.
func (u *Unwinder) stepFrameless(c *cursor) bool {
	m := c.module
	if c.resumed || m.Binary == nil {
		return false
	}
	pc := m.linked(c.lookupPC())
	f := m.FuncAt(pc)
	frameless := f != nil && f.Entry == pc && f.Flags&dwarf.FuncFragment == 0 || u.inStub(m, pc) || u.atReturn(m, pc)
	if !frameless && (f == nil || u.arch != cfi.AMD64) {
		return false
	}
	caller, entry := *c, u.arch.Entry()
	if u.stepNative(&caller, &entry) != nil {
		return false
	}
	callee, ok := u.callBefore(&caller)
	ok = ok && (frameless || callee != 0 && m.linked(callee) == f.Entry)
	if ok {
		*c = caller
	}
	return ok
}

// stepByFramePointer steps out of code without rules, which JIT compilers make,
// if the frame pointer leads to a pair of its former value and a return address.
//
// Code that keeps no frame pointer leaves anything in that register, such as the
// frame pointer of some function further out. So the address must follow a call.
// If that is a direct call of code with rules, it cannot have made this frame.
func (u *Unwinder) stepByFramePointer(c *cursor) error {
	fp, known := c.Get(u.arch.FP)
	sp, _ := c.Get(u.arch.SP)
	if !known || fp%8 != 0 || fp < sp {
		return cfi.ErrUnknown
	}
	savedFP, _ := c.stack.memory().Word(fp)
	pc, ok := c.stack.memory().Word(fp + 8)
	if !ok {
		// Assume that the frame lies past the copy only if a frame pointer has already worked.
		if c.followedFP && fp-sp < MaxStackBytes {
			return cfi.ErrNotCopied
		}
		return cfi.ErrUnknown
	}
	c.Known, c.PC, c.resumed, c.followedFP = 0, pc, true, true
	c.Set(u.arch.FP, savedFP)
	c.Set(u.arch.SP, fp+16)
	if u.arch == cfi.ARM64 {
		// This is only a bound on sp; see recoverSP.
		c.PC, c.Known = u.stripSignature(pc), c.Known&^(1<<u.arch.SP)
	}
	callee, ok := u.callBefore(c)
	if !ok || callee != 0 && u.rulesAt(c.module, callee).native != nil && !u.inStub(c.module, c.module.linked(callee)) {
		return cfi.ErrUnknown
	}
	return nil
}

// callBefore reports whether a frame's return address can be one, and gives the
// callee if the instruction names it. Code without a file cannot be read here,
// so it is enough that it is executable.
func (u *Unwinder) callBefore(c *cursor) (callee process.Addr, ok bool) {
	s, mapped := u.rulesOf(c)
	if !mapped || c.module.Binary == nil || s.native != nil && s.native.Signal {
		return 0, mapped
	}
	var code [8]byte
	c.module.read(code[:], c.module.linked(process.Addr(c.PC))-8)
	distance, direct, ok := disasm.ArchOf(c.module.Arch).EndsInCall(code)
	if target := process.Addr(c.PC) + process.Addr(distance); direct && c.module.start <= target && target < c.module.end {
		return target, true
	}
	return 0, ok
}

// read copies code, or leaves zeros if the file does not have it all.
func (m module) read(code []byte, at dwarf.Addr) {
	_ = m.Guard(func() error {
		copy(code, m.Bytes(at, len(code)))
		return nil
	})
}

// inStub reports whether pc is in code that only jumps through the GOT.
func (u *Unwinder) inStub(m module, pc dwarf.Addr) bool {
	var code [16]byte
	if u.arch == cfi.AMD64 {
		const endbr64, bnd, jump = "\xf3\x0f\x1e\xfa", "\xf2", "\xff\x25"
		m.read(code[:8], pc)
		rest := bytes.TrimPrefix(bytes.TrimPrefix(code[:], []byte(endbr64)), []byte(bnd))
		return bytes.HasPrefix(rest, []byte(jump))
	}
	// A stub is adrp x16; ldr x17, [x16, #n]; add x16, x16, #n; br x17. The PLT's
	// header has the same after it has pushed x16 and x30.
	const adrp, branch, push = 0x90000010, 0xd61f0220, 0xa9bf7bf0
	for start := pc - 12; start != pc+4; start += 4 {
		m.read(code[:], start)
		if binary.LittleEndian.Uint32(code[:])&0x9f00001f == adrp && binary.LittleEndian.Uint32(code[12:]) == branch {
			m.read(code[:4], start-4)
			return binary.LittleEndian.Uint32(code[:]) != push
		}
	}
	return false
}

func (u *Unwinder) atReturn(m module, pc dwarf.Addr) bool {
	const retAMD64, retARM64 = 0xc3, 0xd65f03c0
	var code [4]byte
	m.read(code[:], pc)
	if u.arch == cfi.ARM64 {
		return binary.LittleEndian.Uint32(code[:]) == retARM64
	}
	return code[0] == retAMD64
}
