package static

import (
	"cmp"
	"slices"
	"strings"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/static/routing"
)

const (
	// maxRoutingDistance is how many calls above a registration the search for its
	// router, prefix and handler starts. The framework's own calls count.
	maxRoutingDistance = 6
	// maxRoutingTargets is how many targets an interface call may have and still be followed.
	maxRoutingTargets = 4
)

// addRoutes finds the routes, and links gRPC stubs to their implementations.
func (x *Index) addRoutes(bin *dwarf.Binary) {
	if bin.Go == nil {
		return
	}
	candidates := x.routingCandidates(bin)
	if len(candidates) == 0 {
		return
	}
	found, complete := routing.Find(bin, routing.Candidates{
		Funcs:         candidates,
		RouterMethods: func(function string) []*dwarf.Func { return x.routerMethods(bin, function) },
	})
	if !complete {
		x.Warn("the code that registers routes is too large to follow in full, so some routes may be missing")
	}
	implementations := map[int32][]int32{} // by stub
	for _, r := range found {
		handler, ok := x.Find(r.Handler)
		if !ok {
			continue
		}
		x.Routes = append(x.Routes, Route{Method: r.Method, Pattern: r.Pattern, Handler: handler, Framework: r.Framework})
		if stub, ok := x.Find(r.Stub); ok && !slices.Contains(implementations[stub], handler) {
			implementations[stub] = append(implementations[stub], handler)
		}
	}
	slices.SortFunc(x.Routes, func(a, b Route) int {
		return cmp.Or(strings.Compare(a.Pattern, b.Pattern), strings.Compare(a.Method, b.Method),
			cmp.Compare(a.Handler, b.Handler), strings.Compare(a.Framework, b.Framework))
	})
	x.Routes = slices.Compact(x.Routes)
	x.linkStubs(implementations)
}

// routingCandidates returns the functions from which calls lead to a framework, roughly in
// the order in which they run: initialisers, then callers before what they call.
func (x *Index) routingCandidates(bin *dwarf.Binary) []*dwarf.Func {
	var candidates []int32
	distance := make([]uint8, len(x.Functions)) // from 1; 0 if not a candidate
	for i := range x.Functions {
		if f := &x.Functions[i]; routing.IsRoutingAPI(f.Package, f.Name) {
			candidates, distance[i] = append(candidates, int32(i)), 1
		}
	}
	callers := map[int32][]int32{}
	for d, before := uint8(1), 0; d <= maxRoutingDistance && len(candidates) > before; d++ {
		before = len(candidates)
		for _, e := range x.Edges {
			if distance[e.Callee] != d {
				continue
			}
			if e.Kind == Direct || e.Kind == Inline || x.callsRouter(e) {
				callers[e.Callee] = append(callers[e.Callee], e.Caller)
				if distance[e.Caller] == 0 {
					candidates, distance[e.Caller] = append(candidates, e.Caller), d+1
				}
			}
		}
	}

	// A closure has no visible caller, and is most often run by a declared function.
	const variables, initialiser, declared, closure = 0, 1, 2, 3
	var bodies [4][]*dwarf.Func
	var visit func(id int32)
	visit = func(id int32) {
		if distance[id] == 0 {
			return
		}
		distance[id] = 0
		for _, caller := range callers[id] {
			visit(caller)
		}
		f, rank := &x.Functions[id], declared
		switch {
		case strings.HasSuffix(f.Name, ".init") && !strings.HasSuffix(f.Name, ").init"):
			rank = variables
		case strings.HasSuffix(strings.TrimRight(f.Name, "0123456789"), ".init."):
			rank = initialiser
		case dwarf.ParseName(f.Name).Closure != "":
			rank = closure
		}
		bodies[rank] = append(bodies[rank], bodyOf(bin, f)...)
	}
	for _, id := range candidates {
		visit(id)
	}
	return slices.Concat(bodies[:]...)
}

// bodyOf returns a function's code, or nothing if it exists only inlined.
func bodyOf(bin *dwarf.Binary, f *Function) []*dwarf.Func {
	if entry, ok := bin.Addr(f.Offset); ok && f.Offset != 0 {
		if body := bin.FuncAt(entry); body != nil {
			return []*dwarf.Func{body}
		}
	}
	return nil
}

func (x *Index) callsRouter(e Edge) bool {
	callee := &x.Functions[e.Callee]
	return e.Kind == Interface && e.Targets <= maxRoutingTargets && routing.IsRouterMethod(callee.Package, callee.Name)
}

func (x *Index) routerMethods(bin *dwarf.Binary, function string) []*dwarf.Func {
	caller, ok := x.Find(function)
	if !ok {
		return nil
	}
	var methods []*dwarf.Func
	for _, e := range x.EdgesFrom(caller) {
		if x.callsRouter(e) {
			methods = append(methods, bodyOf(bin, &x.Functions[e.Callee])...)
		}
	}
	return methods
}

// linkStubs replaces the guesses at what a gRPC stub calls with the methods that
// were registered. A unary stub calls from a closure when there is an interceptor.
func (x *Index) linkStubs(implementations map[int32][]int32) {
	if len(implementations) == 0 {
		return
	}
	var added []Edge
	for stub, methods := range implementations {
		callers := []int32{stub}
		if closure, ok := x.Find(x.Functions[stub].Name + ".func1"); ok {
			callers = append(callers, closure)
		}
		suffix := "." + dwarf.ParseName(x.Functions[methods[0]].Name).Base
		for _, caller := range callers {
			line, edges := int32(0), x.EdgesFrom(caller)
			for i, e := range edges {
				if e.Kind == Interface && strings.HasSuffix(x.Functions[e.Callee].Name, suffix) {
					line, edges[i].Origin = e.Line, 0
				}
			}
			for _, method := range methods {
				added = append(added, Edge{Caller: caller, Callee: method, Kind: Interface, Origin: FromBinary, Line: line, Targets: uint16(len(methods))})
			}
		}
	}
	x.Edges = MergeEdges(append(slices.DeleteFunc(x.Edges, func(e Edge) bool { return e.Origin == 0 }), added...))
}
