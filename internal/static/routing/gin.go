package routing

import (
	"path"
	"strings"
)

// applyGin treats an Engine as its RouterGroup, which is its first field.
func applyGin(c *call) bool {
	register := func(method string, pattern int) {
		handlers, count := c.force(c.args[pattern+2]), c.force(c.args[pattern+3])
		if count.base == integers && count.n > 0 {
			c.register(registration{method: method, pattern: c.textArg(pattern), handler: c.load(c.s, handlers.plus((count.n-1)*word))})
		}
	}
	switch c.name.Receiver + "." + c.name.Base {
	case ".New", ".Default":
		c.returns(c.newRouter(new(router)))
		return true
	case "RouterGroup.Group":
		c.returns(c.newGroup(c.textArg(1)))
		return true
	case "RouterGroup.handle", "RouterGroup.Handle":
		register(c.textArg(1), 3)
	case "RouterGroup.Any":
		register("", 1)
	case "RouterGroup.Use", "Engine.Use":
	default:
		return false
	}
	c.returns(c.ginRoutes(), c.args[0])
	return true
}

// ginRoutes returns the itab with which gin's methods return a group, for chaining.
func (m *interpreter) ginRoutes() value {
	if m.ginItab.known() {
		return m.ginItab
	}
	m.ginItab = symbol()
	for _, f := range m.bin.Lookup("github.com/gin-gonic/gin.(*RouterGroup).handle") {
		for _, b := range m.blocksOf(f) {
			for _, in := range b.insts() {
				if itab, ok := m.bin.Itab(in.Ref); ok {
					if t := m.typeAt(address(itab.Type)); t != nil && t.Name == "*gin.RouterGroup" {
						m.ginItab = address(in.Ref)
					}
				}
			}
		}
	}
	return m.ginItab
}

// joinClean joins as gin does, whose root is "/".
func joinClean(prefix, pattern string) string {
	if pattern == "" && prefix != "" {
		return prefix
	}
	joined := path.Join("/", prefix, pattern)
	if strings.HasSuffix(pattern, "/") && joined != "/" {
		joined += "/"
	}
	return joined
}
