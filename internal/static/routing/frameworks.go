package routing

import (
	"path"
	"slices"
	"strings"

	"github.com/probe/probe/internal/dwarf"
)

// A framework says what calls into a package do. Any of its functions may have
// been inlined, so it knows both those that users call and those behind them.
type framework struct {
	name      string
	hasGroups bool // a router of unknown origin may have a prefix
	// landmarks are the functions that make routers or register routes.
	landmarks []string
	// apply reports false for a call that it leaves to the usual rules.
	apply func(*call) bool
	join  func(prefix, pattern string) string
}

var netHTTP, chi, gin, echo, gorilla, grpc framework

// The frameworks refer to the interpreter, which refers to them.
func init() {
	netHTTP = framework{"net/http", false, []string{"NewServeMux", "Handle", "HandleFunc"}, applyNetHTTP, joinAtSlash}
	chi = framework{"chi", true, []string{"NewMux", "handle", "Handle", "Method", "Mount", "With"}, applyChi, joinAtSlash}
	gin = framework{"gin", true, []string{"New", "Group", "handle"}, applyGin, joinClean}
	echo = framework{"echo", false, []string{"New", "Group", "add"}, applyEcho, joinAtSlash}
	gorilla = framework{"gorilla/mux", true, []string{"NewRouter", "NewRoute", "Subrouter", "addRegexpMatcher", "Handler"}, applyGorilla, joinAtSlash}
	grpc = framework{"grpc", false, []string{"RegisterService"}, applyGRPC, nil}
}

func frameworkOf(importPath string) *framework {
	switch importPath {
	case "net/http":
		return &netHTTP
	case "github.com/go-chi/chi", "github.com/go-chi/chi/v5":
		return &chi
	case "github.com/gin-gonic/gin":
		return &gin
	case "github.com/labstack/echo/v4":
		return &echo
	case "github.com/gorilla/mux":
		return &gorilla
	case "google.golang.org/grpc":
		return &grpc
	}
	return nil
}

// IsFramework reports whether a package is one whose routes can be found.
func IsFramework(importPath string) bool { return frameworkOf(importPath) != nil }

// IsLandmark reports whether a function of a package makes routers or registers
// routes, so that what calls it is worth reading.
func IsLandmark(importPath, name string) bool {
	base := name[strings.LastIndexByte(name, '.')+1:]
	if fw := frameworkOf(importPath); fw != nil {
		return slices.Contains(fw.landmarks, base)
	}
	return strings.HasPrefix(base, "Register") && strings.HasSuffix(base, "Server") // generated for gRPC
}

func joinAtSlash(prefix, pattern string) string {
	if strings.HasPrefix(pattern, "/") {
		prefix = strings.TrimSuffix(prefix, "/")
	}
	return prefix + pattern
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

// verb returns the HTTP method that a function is named after, or "".
func verb(name string) string {
	switch name = strings.ToUpper(name); name {
	case "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "CONNECT", "OPTIONS", "TRACE", "QUERY":
		return name
	}
	return ""
}

// cutMethod takes apart a pattern such as "GET /x".
func cutMethod(pattern string) (method, rest string) {
	if i := strings.IndexAny(pattern, " \t"); i >= 0 {
		return pattern[:i], strings.TrimLeft(pattern[i:], " \t")
	}
	return "", pattern
}

// within returns the functions of the callee's package that the call is made in,
// innermost first.
func (c *call) within() []string {
	var names []string
	add := func(function string) {
		if name := dwarf.ParseName(function); name.Package == c.name.Package {
			names = append(names, name.Base)
		}
	}
	for _, frame := range c.bin.Frames(c.pc) {
		add(frame.Function)
	}
	for _, f := range slices.Backward(c.active) {
		add(f.Name)
	}
	return names
}

func applyNetHTTP(c *call) bool {
	switch c.name.Receiver + "." + c.name.Base {
	case "ServeMux.Handle", "ServeMux.register":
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
	c.returns()
	return true
}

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
		c.returns(c.s.regs[ax], group)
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

// An Engine starts with its RouterGroup, so the two have one address.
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
func (m *machine) ginRoutes() value {
	if m.ginItab.known() {
		return m.ginItab
	}
	m.ginItab = symbol()
	for _, f := range m.bin.Lookup("github.com/gin-gonic/gin.(*RouterGroup).handle") {
		for _, b := range m.blocksOf(f) {
			for _, in := range b.insts {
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

// A Route is a group whose prefix grows, with its handler in its first field.
func applyGorilla(c *call) bool {
	const pathMatcher, prefixMatcher = 0, 2
	switch c.name.Receiver + "." + c.name.Base {
	case "Router.NewRoute", "Route.Subrouter":
		v := c.newGroup("")
		r := c.routers[v]
		r.methods, r.hasPath = r.parents[0].parent.methods, r.parents[0].parent.hasPath
		if c.name.Base == "NewRoute" {
			c.register(registration{on: r, route: v})
		}
		c.returns(v)
	case "Route.addRegexpMatcher":
		if r := c.routerAt(c.args[0]); len(r.parents) > 0 && (c.args[3] == number(pathMatcher) || c.args[3] == number(prefixMatcher)) {
			r.parents[0].prefix, r.hasPath = joinAtSlash(r.parents[0].prefix, c.textArg(1)), true
		}
		c.returns(number(0), number(0))
	case "Route.Methods":
		r := c.routerAt(c.args[0])
		r.methods = c.texts(c.s, c.args[1], c.args[2])
		for i, method := range r.methods {
			r.methods[i] = strings.ToUpper(method)
		}
		c.returns(c.args[0])
	case "Route.Name", "Route.Headers", "Route.HeadersRegexp", "Route.Queries", "Route.Schemes", "Route.addMatcher":
		c.returns(c.args[0])
	case "Route.HandlerFunc":
		c.follow()
	default:
		return false
	}
	return true
}
