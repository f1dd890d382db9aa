package routing

import "slices"

// A Group only puts its prefix before a pattern, which running it shows.
func applyEcho(c *call) bool {
	switch c.name.Receiver + "." + c.name.Base {
	case ".New":
		c.returns(c.newRouter(new(router)))
	case "Echo.add":
		method, pattern := c.textArg(3), c.textArg(5)
		if !hasPrefix(pattern, "/", Unknown) {
			pattern = "/" + pattern
		}
		if slices.Contains(c.within(), "Any") {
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
