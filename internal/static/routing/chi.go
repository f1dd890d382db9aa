package routing

import "strings"

func applyChi(c *call) bool {
	r := registration{}
	switch name := c.name.Base; {
	case c.name.Receiver != "Mux":
		return false
	case verb(name) != "":
		r.method, r.pattern, r.handler = verb(name), c.textArg(1), c.args[3]
	case name == "Handle", name == "Mount":
		r.method, r.pattern = cutMethod(c.textArg(1))
		r.itab, r.handler, r.isMount = c.args[3], c.args[4], name == "Mount"
	case name == "Method":
		r.method, r.pattern, r.itab, r.handler = strings.ToUpper(c.textArg(1)), c.textArg(3), c.args[5], c.args[6]
	case name == "handle":
		// Its method is a bit whose place differs between versions.
		if callers := c.within(); len(callers) > 0 {
			r.method = verb(callers[0])
		}
		r.pattern, r.itab, r.handler = c.textArg(2), c.args[4], c.args[5]
	case name == "With":
		// Only running it gives the itab of its result.
		group := c.newGroup("")
		c.follow()
		c.returns(c.s.regs[c.arch.Go.Integers[0]], group)
		return true
	default:
		return false
	}
	r.on = c.routerAt(c.args[0])
	for on := r.on; on != nil && !on.isChi; {
		if on.isChi = true; len(on.parents) > 0 {
			on = on.parents[0].parent
		}
	}
	c.register(r)
	c.returns()
	return true
}
