package routing

import "github.com/probe/probe/internal/dwarf"

// force works out a symbol, by running the calls that it came from. It returns
// v if that tells nothing more.
func (m *interpreter) force(v value) value {
	const maxLinks = 8
	return m.forceWithin(v, maxLinks)
}

func (m *interpreter) forceWithin(v value, links int) value {
	if !v.onHeap() || links == 0 || m.routers[v] != nil {
		return v
	}
	var found value
	if c := v.base.call; c != nil {
		m.evaluate(c)
		found = c.results[v.base.result]
	} else if from := v.base.loadedFrom; from.onHeap() {
		if at := m.forceWithin(from, links-1); at != from {
			found = m.load(nil, at)
		}
	} else if from.base == image {
		// A variable may have been set by a function that ran later here.
		found = m.heap[from]
	}
	if !found.known() || found.base == v.base {
		return v
	}
	return m.forceWithin(found.plus(v.n), links-1)
}

func (m *interpreter) evaluate(c *skippedCall) {
	if c.forced || c.callee == nil || c.callee.Flags&(dwarf.FuncAssembly|dwarf.FuncNative) != 0 || hasPrefix(c.callee.Name, "runtime.", "fmt.") {
		return
	}
	c.forced = true
	s := m.newState()
	// The caller's frame is gone.
	offStack := func(v value) value {
		if v.base == stack {
			return value{}
		}
		return v
	}
	s.regs[m.arch.Go.Closure] = offStack(c.closure)
	for i, v := range c.args {
		s.regs[m.arch.Go.Integers[i]] = offStack(v)
	}
	m.speculate(func() { s = m.run(c.callee, s) })
	for i := 0; s != nil && i < len(c.results); i++ {
		c.results[i] = offStack(s.regs[m.arch.Go.Integers[i]])
	}
}
