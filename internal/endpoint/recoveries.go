package endpoint

import (
	"slices"
	"strings"

	"github.com/probe/probe/internal/dwarf"
)

// panicFrame is a function on the stack of a panic.
type panicFrame struct {
	dwarf.Frame
	name     dwarf.Name
	indirect bool // its call is through an interface or a function value
}

// recovery is the stack of a panic as it is recovered. Both parts have the innermost
// frame first, and neither has wrappers.
type recovery struct {
	ended   []panicFrame // from the panic outwards; they end with the function that recovers
	callers []panicFrame // that function again, and then those that go on running
	// inIndirectCall means that the recovering function was in an indirect call. It is also set if
	// that is unknown, because the stack was too deep for ended to reach that function.
	inIndirectCall bool
}

// recoveryRules judge the recoveries of one program.
type recoveryRules struct {
	module string // the main one, if it is known
	// routers has the packages, other than the program's own and the standard
	// library's, that pass requests on to handlers.
	routers map[string]bool
}

// newRecoveryRules takes any package that has a ServeHTTP method for a router.
func newRecoveryRules(bin *dwarf.Binary) *recoveryRules {
	r := &recoveryRules{routers: map[string]bool{grpcPackage: true}}
	if bin.Go != nil {
		r.module = bin.Go.Module
	}
	for _, fn := range bin.Funcs() {
		if !strings.HasSuffix(fn.Name, ".ServeHTTP") {
			continue
		}
		if pkg := dwarf.ParseName(fn.Name).Package; !r.own(pkg) && !dwarf.IsStandard(pkg) {
			r.routers[pkg] = true
		}
	}
	return r
}

func (r *recoveryRules) own(pkg string) bool {
	return pkg == "main" || strings.HasPrefix(pkg+"/", r.module+"/")
}

func servesHTTP(f panicFrame) bool { return f.name.Base == "ServeHTTP" && f.name.Closure == "" }

// dispatches reports whether a call hands the request to a handler or to middleware.
func (r *recoveryRules) dispatches(caller, callee panicFrame) bool {
	// protoc-gen-go-grpc calls a service's method from _Service_Method_Handler.
	generated := strings.Contains(caller.Function, "._") && strings.Contains(caller.Function, "_Handler")
	return servesHTTP(callee) || caller.Function == "net/http.HandlerFunc.ServeHTTP" ||
		caller.indirect && (generated || r.routers[caller.name.Package] && callee.name.Package != caller.name.Package)
}

// endsHandler reports whether a recovery cuts short a handler or middleware. Otherwise it is
// internal to some function that the handler called, which returns as usual.
func (r *recoveryRules) endsHandler(c recovery) bool {
	for i := 1; i < len(c.ended); i++ {
		if r.dispatches(c.ended[i], c.ended[i-1]) {
			return true
		}
	}
	if len(c.callers) < 2 {
		return false
	}
	if r.dispatches(c.callers[1], c.callers[0]) {
		return true
	}
	// Middleware for a handler type of the program's own is a function literal that
	// calls a function value, and is reached from a handler by such calls alone.
	if c.callers[0].name.Closure == "" || !c.inIndirectCall {
		return false
	}
	for i := 1; i < len(c.callers) && c.callers[i].indirect; i++ {
		if r.dispatches(c.callers[i], c.callers[i-1]) || servesHTTP(c.callers[i]) {
			return true
		}
	}
	return false
}

// origin returns the innermost frame outside the runtime.
func (c recovery) origin() (panicFrame, bool) {
	i := slices.IndexFunc(c.ended, func(f panicFrame) bool { return f.name.Package != "" && !f.name.InRuntime() })
	if i < 0 {
		return panicFrame{}, false
	}
	return c.ended[i], true
}

// isControlFlow reports whether a panic is only a way to return. That is so if the standard library
// recovered it, or if the package that raised it recovered it from a direct call.
func (r *recoveryRules) isControlFlow(c recovery, runtimeError bool) bool {
	origin, known := c.origin()
	if len(c.callers) == 0 || !known {
		return true // nothing could be said of it
	}
	pkg := c.callers[0].name.Package
	return !r.own(pkg) && dwarf.IsStandard(pkg) || !runtimeError && !c.inIndirectCall && origin.name.Package == pkg
}
