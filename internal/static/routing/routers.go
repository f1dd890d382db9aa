package routing

import (
	"slices"
	"strings"

	"github.com/probe/probe/internal/dwarf"
)

// These bound the search for where a router is mounted, which can be within itself.
const maxNesting, maxMountPoints = 16, 32

// A router is anything on which routes are registered: a mux, a group, a server.
type router struct {
	unknownOrigin bool // it came from code that was not seen, and may have a prefix
	isChi         bool // mounted on another such, it sees only the rest of the path
	parents       []mount
	// gorilla/mux builds a route as it does a group, a call at a time.
	methods []string
	hasPath bool
}

// A mount is how requests come to a router from another.
type mount struct {
	parent   *router
	nested   bool   // it matches what follows the parent's prefix, and not a whole path
	prefix   string // if nested
	stripped string // by http.StripPrefix
}

// A registration is a call that added a route or mounted a router. Which of the
// two is settled at the end, when all routers are known.
type registration struct {
	root            *dwarf.Func
	framework       *framework
	on              *router
	method, pattern string
	itab, handler   value // itab is unknown for a func
	isMount         bool  // it takes all paths under pattern
	// route is a gorilla/mux Route, which is given its handler later.
	route value
	// service is a gRPC ServiceDesc, itab the type that implements it, and handler its value.
	service value
}

func (m *interpreter) newRouter(r *router) value {
	v := allocate()
	v.base.isRouter, m.routers[v] = true, r
	return v
}

func (m *interpreter) isRouter(v value) bool { return m.routers[v] != nil }

// routerAt returns the router that v, a method's receiver, points to.
func (m *interpreter) routerAt(v value) *router {
	r := m.routers[v]
	if r == nil {
		r = m.routers[m.force(v)]
	}
	if r == nil {
		r = &router{unknownOrigin: true}
	}
	if v.known() && v.base != integers {
		m.routers[v] = r
	}
	return r
}

// newGroup returns a router within the receiver.
func (c *call) newGroup(prefix string) value {
	return c.newRouter(&router{parents: []mount{{parent: c.routerAt(c.args[0]), nested: true, prefix: prefix}}})
}

// register records a registration on the receiver.
func (c *call) register(r registration) {
	r.root, r.framework = c.root, frameworkOf(c.name.Package)
	if r.on == nil {
		r.on = c.routerAt(c.args[0])
	}
	c.fuel -= lookupFuel
	c.registrations = append(c.registrations, r)
}

// A mountPoint is where a router is mounted, in terms of the paths that clients ask for.
type mountPoint struct {
	stripped string // gone from the URL before the router sees it
	prefix   string // of its patterns, in what is left
}

func (m *interpreter) mountPoints(r *router, fw *framework, depth int) []mountPoint {
	m.fuel--
	if depth > maxNesting || m.fuel <= 0 {
		return nil
	}
	if len(r.parents) == 0 {
		if r.unknownOrigin && fw.hasGroups {
			return []mountPoint{{prefix: Unknown}}
		}
		return []mountPoint{{}}
	}
	var all []mountPoint
	for _, mount := range r.parents {
		for _, outer := range m.mountPoints(mount.parent, fw, depth+1) {
			p := mountPoint{stripped: outer.stripped + mount.stripped}
			if mount.nested {
				p = mountPoint{outer.stripped, fw.join(outer.prefix, mount.prefix)}
			}
			if len(all) < maxMountPoints && !slices.Contains(all, p) {
				all = append(all, p)
			}
		}
	}
	return all
}

// routes turns the registrations into routes.
func (m *interpreter) routes() []Route {
	// A function may have run twice: with unknown arguments, and with those of a caller.
	// Only the second run counts.
	all := slices.DeleteFunc(m.registrations, func(r registration) bool { return m.called[r.root] })
	var routes []Route
	handlers := make([]*dwarf.Func, len(all))
	for i, r := range all {
		if r.service.known() {
			routes = append(routes, m.serviceRoutes(r)...)
			continue
		}
		if r.route.known() {
			r.itab, r.handler = m.load(nil, r.route), m.load(nil, r.route.plus(word))
		}
		t := m.resolve(r.itab, r.handler, 0)
		handlers[i] = t.function
		if t.router != nil {
			nested := r.isMount && t.stripped == "" && t.router.isChi
			t.router.parents = append(t.router.parents, mount{r.on, nested, r.pattern, t.stripped})
		}
	}
	for i, r := range all {
		if handlers[i] != nil && (!r.route.known() || r.on.hasPath) {
			routes = append(routes, m.routesOf(r, m.behindWrappers(handlers[i]))...)
		}
	}
	return withoutServiceMounts(routes)
}

func (m *interpreter) routesOf(r registration, handler string) []Route {
	methods := []string{r.method}
	if r.on.methods != nil {
		methods = r.on.methods
	}
	if r.isMount {
		r.pattern = strings.TrimSuffix(r.pattern, "/") + "/*"
	}
	var routes []Route
	for _, p := range m.mountPoints(r.on, r.framework, 0) {
		pattern := r.framework.join(p.prefix, r.pattern)
		if p.stripped != "" {
			pattern = joinAtSlash(p.stripped, pattern)
		}
		pattern = pattern[max(strings.LastIndex(pattern, Unknown), 0):]
		for _, method := range methods {
			if strings.Contains(pattern, "/") && strings.Trim(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-") == "" {
				routes = append(routes, Route{Method: method, Pattern: pattern, Framework: r.framework.name, Handler: handler})
			}
		}
	}
	return routes
}
