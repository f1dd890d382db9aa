package routing

func applyNetHTTP(c *call) bool {
	switch c.name.Receiver + "." + c.name.Base {
	case "ServeMux.Handle", "ServeMux.register", "ServeMux.registerErr":
		method, pattern := cutMethod(c.textArg(1))
		c.register(registration{method: method, pattern: pattern, itab: c.args[3], handler: c.args[4]})
	case "ServeMux.HandleFunc":
		method, pattern := cutMethod(c.textArg(1))
		c.register(registration{method: method, pattern: pattern, handler: c.args[3]})
	case ".NewServeMux":
		c.returns(c.newRouter(new(router)))
		return true
	case ".StripPrefix":
		c.follow()
		return true
	default:
		return false
	}
	c.returns(number(0), number(0))
	return true
}
