package routing

import "slices"

// applyEcho needs no case for a Group's methods. They add its prefix and call Echo.add,
// which the interpreter sees by running them.
func applyEcho(c *call) bool {
	switch c.name.Receiver + "." + c.name.Base {
	case ".New":
		c.returns(c.newRouter(new(router)))
	case "Echo.add":
		method, pattern := c.textArg(3), c.textArg(5)
		if !hasPrefix(pattern, "/", Unknown) {
			pattern = "/" + pattern
		}
		if slices.Contains(c.enclosingFunctions(), "Any") {
			method = ""
		}
		c.register(registration{method: method, pattern: pattern, handler: c.args[7]})
		c.returns()
	case "Group.Use":
		c.returns()
	default:
		return false
	}
	return true
}
