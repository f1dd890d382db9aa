package unwind

import (
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/dwarf/cfi"
	"github.com/probe/probe/internal/process"
)

// Bounds on the caches of native rules. The interned rules then take about 5 MB.
const (
	maxInternedRules = 1 << 13
	maxTables        = 1 << 10
)

// addressRules is what a module says of one address: a Go rule, a native one, or none.
type addressRules struct {
	// After dlclose, the address may hold another file, or another part of this one.
	file *dwarf.Binary
	bias process.Addr

	goRule goRule
	native *cfi.Rule
}

// rulesOf returns the rules of a frame, if that is in code, and moves the cursor
// to its module.
func (u *Unwinder) rulesOf(c *cursor) (_ addressRules, mapped bool) {
	pc := c.lookupPC()
	if pc < c.module.start || pc >= c.module.end {
		c.module, mapped = u.moduleAt(pc)
		if !mapped {
			return addressRules{}, false
		}
	}
	return u.rulesAt(c.module, pc), true
}

func (u *Unwinder) rulesAt(m module, pc process.Addr) addressRules {
	if m.Binary == nil || m.Arch != u.executable.Arch {
		return addressRules{}
	}
	s, ok := u.byAddress[pc]
	if ok && s.file == m.Binary && s.bias == m.bias {
		return s
	}
	if len(u.byAddress) >= maxRules || len(u.interned) >= maxInternedRules {
		clear(u.byAddress)
		clear(u.interned)
	}
	s = u.readRules(m, m.linked(pc))
	u.byAddress[pc] = s
	return s
}

func (u *Unwinder) readRules(m module, pc dwarf.Addr) addressRules {
	s := addressRules{file: m.Binary, bias: m.bias}
	// A file that has shrunk or been closed has no rules.
	_ = m.Guard(func() error {
		// This comes first because the kernel's trampoline on arm64 has, in some
		// releases, a rule that skips the interrupted function.
		r, ok := u.sigreturnRule(m.Binary, pc)
		if !ok && m.Go != nil {
			s.goRule = readGoRule(m.Binary, pc)
		}
		if s.goRule.kind != notGo && u.executable.Go == nil && u.goLibrary == 0 {
			u.goLibrary = process.Addr(pc) + m.bias
			u.findSwitchMarker(m)
		}
		if !ok && s.goRule.kind == notGo {
			r, ok = u.table(m.Binary).At(uint64(pc))
		}
		if ok {
			s.native = u.intern(r)
		}
		return nil
	})
	return s
}

func (u *Unwinder) table(b *dwarf.Binary) *cfi.Table {
	t := u.tables[b]
	if t == nil {
		if len(u.tables) >= maxTables {
			clear(u.tables)
		}
		t = cfi.New(b.FrameTables())
		u.tables[b] = t
	}
	return t
}

func (u *Unwinder) intern(r cfi.Rule) *cfi.Rule {
	kept := u.interned[r]
	if kept == nil {
		kept = new(r)
		u.interned[r] = kept
	}
	return kept
}
