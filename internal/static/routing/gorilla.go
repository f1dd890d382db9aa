package routing

import "strings"

// routerNamedRoutes is the position of that field in a mux.Router, since v1.7.
const routerNamedRoutes = 56

// newGorillaRouter marks a router with its own address, in a field that NewRoute
// copies. That call is mostly inlined, and leaves no other sign of its receiver.
func (m *interpreter) newGorillaRouter(r *router) value {
	v := m.newRouter(r)
	m.store(nil, v.plus(routerNamedRoutes), v)
	return v
}

// gorillaRoute returns the receiver, a Route, as a group within its Router.
func (c *call) gorillaRoute() *router {
	v := c.args[0]
	if r := c.routers[v]; r != nil {
		return r
	}
	parent := &router{unknownOrigin: true}
	handler := c.heap[v.plus(word)]
	for _, field := range c.contents(v) {
		field = c.force(field)
		if field != handler && c.isRouter(field) {
			parent = c.routers[field]
		}
	}
	r := parent.child()
	if v.onHeap() {
		c.routers[v] = r
		c.register(registration{on: r, route: v})
	}
	return r
}

func (r *router) child() *router {
	return &router{parents: []mount{{parent: r, nested: true}}, methods: r.methods, hasPath: r.hasPath}
}

// applyGorilla adds to a Route's prefix with each call. The handler is not in any call: it
// is read at the end, from the Route's first field.
func applyGorilla(c *call) bool {
	const pathMatcher, prefixMatcher = 0, 2
	switch c.name.Receiver + "." + c.name.Base {
	case "Route.Subrouter":
		c.returns(c.newGorillaRouter(c.gorillaRoute().child()))
	case "Route.addRegexpMatcher":
		if r := c.gorillaRoute(); len(r.parents) > 0 && (c.args[3] == number(pathMatcher) || c.args[3] == number(prefixMatcher)) {
			r.parents[0].prefix, r.hasPath = joinAtSlash(r.parents[0].prefix, c.textArg(1)), true
		}
		c.returns(number(0), number(0))
	case "Route.Methods":
		r := c.gorillaRoute()
		r.methods = c.texts(c.s, c.args[1], c.args[2])
		for i, method := range r.methods {
			r.methods[i] = strings.ToUpper(method)
		}
		c.returns(c.args[0])
	case "Route.Name", "Route.Headers", "Route.HeadersRegexp", "Route.Queries", "Route.Schemes", "Route.addMatcher":
		c.returns(c.args[0])
	default:
		return false
	}
	return true
}
