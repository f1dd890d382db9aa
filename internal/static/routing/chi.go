package routing

import "strings"

func applyChi(c *call) bool {
	r := registration{}
	switch name := c.name.Base; {
	case c.name.Receiver != "Mux":
		return false
	case httpMethod(name) != "":
		r.method, r.pattern, r.handler = httpMethod(name), c.textArg(1), c.args[3]
	case name == "Handle", name == "Mount":
		r.method, r.pattern = cutMethod(c.textArg(1))
		r.itab, r.handler, r.isMount = c.args[3], c.args[4], name == "Mount"
	case name == "Method":
		r.method, r.pattern, r.itab, r.handler = strings.ToUpper(c.textArg(1)), c.textArg(3), c.args[5], c.args[6]
	case name == "handle":
		// It takes the HTTP method as a bit whose position differs between versions of
		// chi. So the method is read from the name of its caller, such as Get.
		if callers := c.enclosingFunctions(); len(callers) > 0 {
			r.method = httpMethod(callers[0])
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
		on.isChi = true
		if len(on.parents) > 0 {
			on = on.parents[0].parent
		}
	}
	c.register(r)
	c.returns()
	return true
}
