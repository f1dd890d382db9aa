// Package routing finds a program's HTTP and gRPC routes in its machine code.
//
// It interprets the functions that register routes, over values that may be
// unknown. Calls to a framework are not run but recorded, and other calls are
// skipped unless they are given a router or their result turns out to be needed.
package routing

import (
	"sync"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
)

// Unknown begins a pattern whose prefix could not be worked out.
const Unknown = "…"

// Fuel bounds the work. One unit is about one instruction.
const (
	totalFuel       = 2_000_000
	rootFuel        = 500_000 // for each function that is started with unknown arguments
	speculationFuel = 30_000  // for a call that may have nothing to do with routes
	lookupFuel      = 10      // for each route or handler that is recorded or looked into
)

// Route is a request and the function that handles it.
type Route struct {
	Method, Pattern, Framework string
	Handler                    string // a linker name
	Stub                       string // the generated function that calls a gRPC handler
}

// Candidates say where to look for routes.
type Candidates struct {
	// Funcs are the functions from which calls lead to one that IsRoutingAPI, callers first.
	Funcs []*dwarf.Func
	// RouterMethods returns the methods of routers that a function calls through
	// an interface.
	RouterMethods func(function string) []*dwarf.Func
}

// An interpreter holds the state of one Find.
type interpreter struct {
	bin         *dwarf.Binary
	arch        *disasm.Arch
	candidates  Candidates
	isCandidate map[*dwarf.Func]bool
	blocks      map[*dwarf.Func][]*block
	heap        map[value]value               // and the package variables
	slots       func() map[dwarf.Addr][]int64 // see slotsOfMethods
	fuel        int

	operations []disasm.Operation // kept to be reused

	root         *dwarf.Func // was started with unknown arguments
	active       []*dwarf.Func
	called       map[*dwarf.Func]bool // has run with a caller's arguments
	speculations int                  // how many of active may have nothing to do with routes

	routers       map[value]*router
	registrations []registration
	ginItab       value // see ginRoutes
}

// Find returns the routes whose pattern and handler it can work out, in no order
// and perhaps repeated. It reports false if it gave up on some of the code.
func Find(bin *dwarf.Binary, candidates Candidates) (routes []Route, complete bool) {
	m := &interpreter{
		bin: bin, arch: disasm.ArchOf(bin.Arch), candidates: candidates, isCandidate: map[*dwarf.Func]bool{}, blocks: map[*dwarf.Func][]*block{},
		heap: map[value]value{}, called: map[*dwarf.Func]bool{}, routers: map[value]*router{},
		slots: sync.OnceValue(func() map[dwarf.Addr][]int64 { return slotsOfMethods(bin) }),
	}
	for _, f := range candidates.Funcs {
		m.isCandidate[f] = true
	}
	complete = true
	left := totalFuel
	for _, f := range candidates.Funcs {
		if m.called[f] || isFramework(dwarf.ParseName(f.Name).Package) {
			continue
		}
		allowed := min(left, rootFuel)
		m.root, m.fuel = f, allowed
		m.run(f, m.newState())
		complete = complete && m.fuel > 0
		left -= allowed - m.fuel
	}
	m.fuel = rootFuel
	routes = m.routes()
	return routes, complete && m.fuel > 0
}
