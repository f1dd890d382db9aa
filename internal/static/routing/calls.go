package routing

import (
	"reflect"
	"slices"
	"strings"

	"github.com/probe/probe/internal/dwarf"
)

// maxSpeculations bounds how deeply calls of speculate nest.
const maxSpeculations = 6

// A call is the call instruction that is being interpreted.
type call struct {
	*interpreter
	s      *state
	pc     dwarf.Addr
	callee *dwarf.Func // nil if unknown
	name   dwarf.Name
	args   [16]value
}

// A skippedCall is a call that was not followed. It is run later if its results are needed.
type skippedCall struct {
	callee  *dwarf.Func // nil if unknown
	closure value
	args    []value
	symbols [4]object // its first results
	forced  bool
	results [4]value
}

// call applies a call to target, and reports whether it returns.
func (m *interpreter) call(s *state, pc dwarf.Addr, target value) bool {
	c := &call{interpreter: m, s: s, pc: pc, callee: m.funcAt(target)}
	for i, r := range m.arch.Go.Integers {
		c.args[i] = s.regs[r]
	}
	if c.callee == nil && target.base == image {
		if f := m.bin.FuncAt(dwarf.Addr(target.n)); f != nil && strings.HasPrefix(f.Name, "runtime.duff") {
			m.duff(s, f, dwarf.Addr(target.n))
			return true
		}
	}
	if c.callee == nil && c.passesRouter() {
		c.callee = m.funcAt(m.force(target))
	}
	if c.callee == nil {
		c.callee = c.routerMethod(target)
	}
	if c.callee == nil {
		c.registerService()
		c.skip()
		return true
	}
	if hasPrefix(c.callee.Name, "os.Exit", "log.Fatal", "runtime.gopanic") {
		return false
	}
	c.name = dwarf.ParseName(c.callee.Name)
	switch fw := frameworkOf(c.name.Package); {
	case c.name.Package == "runtime":
		c.runtime()
	case fw != nil && c.name.Closure == "" && fw.apply(c):
	case m.isCandidate[c.callee], (fw == nil || c.name.Closure == "fm") && slices.ContainsFunc(c.arguments(), m.isRouter):
		c.follow()
	case (fw == nil || c.name.Closure == "fm") && c.passesRouter():
		m.speculate(c.follow)
	default:
		c.skip()
	}
	return true
}

// clobber forgets the registers, of which a call in Go keeps only the frame's.
func (c *call) clobber() {
	kept, sp, fp := state{frames: c.s.frames}, c.arch.SP, c.arch.FP
	kept.regs[sp], kept.regs[fp] = c.s.regs[sp], c.s.regs[fp]
	*c.s = kept
}

// arguments returns the registers that may hold one.
func (c *call) arguments() []value {
	count := 4 // a guess, if the callee is unknown
	if c.callee != nil {
		frame, _ := c.bin.ArgFrame(c.callee)
		count = min(max(frame.Size, 0)/word, len(c.arch.Go.Integers))
	}
	return c.args[:count]
}

// passesRouter reports whether the callee is given a router, or a pointer to
// something that holds one.
func (c *call) passesRouter() bool {
	const stackReach = 8 // words
	leadsToRouter := func(v value) bool {
		for n := int64(0); v.base == stack && n < stackReach; n++ {
			if c.isRouter(c.s.frames[v.n+n*word]) {
				return true
			}
		}
		return c.isRouter(v) || v.onHeap() && slices.ContainsFunc(v.base.written, func(n int64) bool { return c.isRouter(c.heap[value{v.base, n}]) })
	}
	closure := c.s.regs[c.arch.Go.Closure]
	return slices.ContainsFunc(c.arguments(), leadsToRouter) ||
		c.callee != nil && c.funcAt(c.load(c.s, closure)) == c.callee && leadsToRouter(closure)
}

// follow runs the callee.
func (c *call) follow() {
	s, sp := c.fork(c.s), c.arch.SP
	s.regs[sp] = s.regs[sp].plus(-c.arch.PushedByCall)
	s = c.run(c.callee, s)
	if s == nil {
		c.skip()
		return
	}
	s.regs[sp] = c.s.regs[sp]
	*c.s = *s
}

// speculate runs code that may have nothing to do with routes, and so gives it little fuel.
func (m *interpreter) speculate(work func()) {
	reserve := max(m.fuel-speculationFuel, 0)
	if m.speculations >= maxSpeculations {
		reserve = m.fuel
	}
	m.speculations, m.fuel = m.speculations+1, m.fuel-reserve
	work()
	m.speculations, m.fuel = m.speculations-1, m.fuel+reserve
}

// skip leaves the callee's results as symbols.
func (c *call) skip() {
	skipped := &skippedCall{callee: c.callee, closure: c.s.regs[c.arch.Go.Closure], args: c.arguments()}
	for _, v := range skipped.args {
		// The runtime fills in the caller's variables, such as a map's iterator.
		if !isFramework(c.name.Package) && (c.name.Package != "runtime" || v.base == stack) {
			c.escape(c.s, v)
		}
	}
	c.clobber()
	for i := range skipped.symbols {
		skipped.symbols[i] = object{call: skipped, result: i}
		c.s.regs[c.arch.Go.Integers[i]] = value{base: &skipped.symbols[i]}
	}
}

// returns ends the call with some results.
func (c *call) returns(results ...value) {
	c.clobber()
	for i, v := range results {
		c.s.regs[c.arch.Go.Integers[i]] = v
	}
}

// routerMethod returns the framework's method that a call through an unknown itab
// reaches, or nil. The caller must be known to call it, and at this slot.
func (c *call) routerMethod(target value) *dwarf.Func {
	if !target.onHeap() || !target.base.loadedFrom.onHeap() {
		return nil
	}
	frames := c.bin.Frames(c.pc)
	if len(frames) == 0 {
		return nil
	}
	slot := (target.base.loadedFrom.n - dwarf.ItabMethods) / word
	var found *dwarf.Func
	for _, f := range c.candidates.RouterMethods(frames[0].Function) {
		if slices.Contains(c.slots()[f.Entry], slot) {
			if found != nil {
				return nil
			}
			found = f
		}
	}
	return found
}

// slotsOfMethods returns the places that each function has in itabs.
func slotsOfMethods(bin *dwarf.Binary) map[dwarf.Addr][]int64 {
	slots := map[dwarf.Addr][]int64{}
	for _, itab := range bin.Itabs() {
		for i, code := range itab.Methods {
			if !slices.Contains(slots[code], int64(i)) {
				slots[code] = append(slots[code], int64(i))
			}
		}
	}
	return slots
}

// typeAt returns the descriptor that v points to, or nil.
func (m *interpreter) typeAt(v value) *dwarf.Type {
	if v.base != image || m.bin.KindAt(dwarf.Addr(v.n)) == reflect.Invalid {
		return nil
	}
	t, _ := m.bin.Type(dwarf.Addr(v.n))
	return t
}
