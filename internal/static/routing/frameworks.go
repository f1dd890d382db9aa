package routing

import (
	"slices"
	"strings"

	"github.com/probe/probe/internal/dwarf"
)

// A framework says what calls into a package do. Any of its functions may have
// been inlined, so it knows both those that users call and those behind them.
type framework struct {
	name      string
	hasGroups bool // a router of unknown origin may have a prefix
	// api are the functions that make routers or register routes.
	api []string
	// apply reports false for a call that it leaves to the usual rules.
	apply func(*call) bool
	join  func(prefix, pattern string) string
}

var netHTTP, chi, gin, echo, gorilla, grpc, connect framework

// The frameworks refer to the interpreter, which refers to them.
func init() {
	netHTTP = framework{"net/http", false, []string{"NewServeMux", "Handle", "HandleFunc"}, applyNetHTTP, joinAtSlash}
	chi = framework{"chi", true, []string{"NewMux", "handle", "Handle", "Method", "Mount", "With"}, applyChi, joinAtSlash}
	gin = framework{"gin", true, []string{"New", "Group", "handle"}, applyGin, joinClean}
	echo = framework{"echo", false, []string{"New", "Group", "add"}, applyEcho, joinAtSlash}
	gorilla = framework{"gorilla/mux", true, []string{"NewRouter", "NewRoute", "Subrouter", "addRegexpMatcher", "Handler"}, applyGorilla, joinAtSlash}
	grpc = framework{"grpc", false, []string{"RegisterService"}, applyGRPC, nil}
	connect = framework{"connect", false, connectHandlers, applyConnect, joinAtSlash}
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
	case "connectrpc.com/connect", "github.com/bufbuild/connect-go":
		return &connect
	}
	return nil
}

func isFramework(importPath string) bool { return frameworkOf(importPath) != nil }

// IsRouterMethod reports whether a function of a package is a method of a router
// that programs pass around as an interface.
func IsRouterMethod(importPath, name string) bool {
	fw := frameworkOf(importPath)
	return fw == &chi && strings.Contains(name, ".(*Mux).") && !strings.HasSuffix(name, ".ServeHTTP") ||
		fw == &gin && strings.Contains(name, ".(*RouterGroup).")
}

// IsRoutingAPI reports whether a function of a package makes routers or registers
// routes, so that what calls it is worth reading.
func IsRoutingAPI(importPath, name string) bool {
	name = dwarf.WithoutBrackets(name)
	base := name[strings.LastIndexByte(name, '.')+1:]
	if fw := frameworkOf(importPath); fw != nil {
		return slices.Contains(fw.api, base)
	}
	return strings.HasPrefix(base, "Register") && strings.HasSuffix(base, "Server") // generated for gRPC
}

func joinAtSlash(prefix, pattern string) string {
	if strings.HasPrefix(pattern, "/") {
		prefix = strings.TrimSuffix(prefix, "/")
	}
	return prefix + pattern
}

// httpMethod returns the HTTP method that a function is named after, or "".
func httpMethod(name string) string {
	name = strings.ToUpper(name)
	switch name {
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

// enclosingFunctions returns the functions of the callee's package that the call is made in,
// innermost first.
func (c *call) enclosingFunctions() []string {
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
