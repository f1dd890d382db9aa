package source

import (
	"go/types"
	"slices"
	"strings"

	"github.com/probe/probe/internal/static"
	"golang.org/x/tools/go/callgraph"
	"golang.org/x/tools/go/ssa"
)

// reflectedCaller is the frame under a function that reflection calls.
const reflectedCaller = "reflect.Value.call"

// addReflectedCalls lists what reflection can call: the funcs that are handed to
// reflect.ValueOf, and the exported methods of what is handed to it by a function
// that also looks methods up, as net/rpc does.
func (f *flowAnalysis) addReflectedCalls(graph *callgraph.Graph) {
	var callees []int32
	add := func(fn *ssa.Function) {
		if node := graph.Nodes[fn]; node != nil {
			callees = append(callees, f.sourceFuncsOf(node, map[*callgraph.Node]bool{})...)
		}
	}
	for fn, node := range graph.Nodes {
		if fn.Name() != "ValueOf" || fn.Pkg == nil || fn.Pkg.Pkg.Path() != "reflect" {
			continue
		}
		for _, call := range node.In {
			byMethod := looksUpMethods(call.Caller)
			eachInterfaceValue(graph, call.Site.Common().Args[0], map[ssa.Value]bool{}, func(value ssa.Value) {
				if closure, ok := value.(*ssa.MakeClosure); ok {
					value = closure.Fn
				}
				if boxed, ok := value.(*ssa.Function); ok {
					add(boxed)
				} else if byMethod {
					for method := range f.program.MethodSets.MethodSet(value.Type()).Methods() {
						if declared := method.Obj().(*types.Func); declared.Exported() {
							callees = append(callees, f.funcNamed(linkerName(declared)))
						}
					}
				}
			})
		}
	}
	slices.Sort(callees)
	set := f.addTargets(f.selectTargets(nil, slices.Compact(callees), true)...)
	f.Calls = append(f.Calls, sourceCall{Caller: f.funcNamed(reflectedCaller), Callees: set, Kind: static.FuncValue, Indirect: true})
}

// looksUpMethods reports whether a function, or one that it hands a reflected value
// to, asks reflection for a method.
func looksUpMethods(node *callgraph.Node) bool {
	isLookUp := func(e *callgraph.Edge) bool {
		method := e.Callee.Func.Object()
		return method != nil && (method.Name() == "Method" || method.Name() == "MethodByName") && method.Pkg().Path() == "reflect"
	}
	isReflected := func(p *ssa.Parameter) bool { return strings.HasPrefix(p.Type().String(), "reflect.") }
	return slices.ContainsFunc(node.Out, func(e *callgraph.Edge) bool {
		return isLookUp(e) || e.Callee.Func.Pkg == node.Func.Pkg && slices.ContainsFunc(e.Callee.Func.Params, isReflected) && slices.ContainsFunc(e.Callee.Out, isLookUp)
	})
}

// eachInterfaceValue visits the values that were put in an interface, in its function or
// in those that pass it down as an argument.
func eachInterfaceValue(graph *callgraph.Graph, value ssa.Value, seen map[ssa.Value]bool, visit func(ssa.Value)) {
	if seen[value] {
		return
	}
	seen[value] = true
	switch v := value.(type) {
	case *ssa.MakeInterface:
		visit(v.X)
	case *ssa.ChangeInterface:
		eachInterfaceValue(graph, v.X, seen, visit)
	case *ssa.Phi:
		for _, edge := range v.Edges {
			eachInterfaceValue(graph, edge, seen, visit)
		}
	case *ssa.Parameter:
		// Counted from the end, as a call through an interface has no receiver among its arguments.
		fromEnd := len(v.Parent().Params) - slices.Index(v.Parent().Params, v)
		for _, call := range graph.Nodes[v.Parent()].In {
			if args := call.Site.Common().Args; fromEnd <= len(args) {
				eachInterfaceValue(graph, args[len(args)-fromEnd], seen, visit)
			}
		}
	}
}
