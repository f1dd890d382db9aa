package discovery

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/static"
)

// Handlers finds the functions that serve one process's endpoints. A program may
// register a route in several ways, of which it uses one, and static analysis may miss
// that one. So what was seen to run outweighs the routes. The zero value knows no routes.
type Handlers struct {
	registered map[[2]string][]string // by method and pattern
	seen       map[string]string      // by endpoint, the handler that has been seen to run
}

// NewHandlers begins with the routes of a build.
func NewHandlers(functions []static.Function, routes []static.Route) Handlers {
	h := Handlers{registered: map[[2]string][]string{}}
	for _, r := range routes {
		key := [2]string{r.Method, r.Pattern}
		h.registered[key] = append(h.registered[key], functions[r.Handler].Name)
	}
	return h
}

func (h *Handlers) candidates(endpoint string) []string {
	method, pattern, _ := strings.Cut(endpoint, " ")
	if exact := h.registered[[2]string{method, pattern}]; len(exact) > 0 {
		return exact
	}
	// A procedure's route is known without the prefix that it may be mounted under.
	if service := strings.LastIndexByte(path.Dir(pattern), '/'); service > 0 && h.registered[[2]string{"", pattern}] == nil && isProcedure(endpoint) {
		pattern = pattern[service:]
	}
	return h.registered[[2]string{"", pattern}]
}

// handlerEvidence is the time of an endpoint's samples by the function that may be its
// handler, for each kind of evidence from the surest to the weakest.
type handlerEvidence struct {
	registered, named, routed, outermost map[string]int64
}

// Find sets the handler of each endpoint of t, given the samples of the same time.
func (h *Handlers) Find(t *callgraph.Traffic, p *callgraph.Profile, own Own) {
	if h.seen == nil {
		h.seen = map[string]string{}
	}
	all := h.gatherEvidence(t, p, own)
	for i := range t.Endpoints {
		e := &t.Endpoints[i]
		s := cmp.Or(all[e.Name], &handlerEvidence{})
		if ran := cmp.Or(heaviest(s.registered), heaviest(s.named), h.seen[e.Name], heaviest(s.routed)); ran != "" {
			e.Handler, h.seen[e.Name] = ran, ran
			continue
		}
		// A quick handler is seldom sampled, and the middleware around it may be.
		switch candidates := h.candidates(e.Name); {
		case len(candidates) > 0:
			e.Handler = chooseInUse(candidates, p)
		case own.Function(heaviest(s.outermost)) && !own.Function(e.Handler):
			e.Handler = heaviest(s.outermost) // it lies behind a library's own router
		default:
			e.Handler = cmp.Or(e.Handler, heaviest(s.outermost))
		}
	}
}

func (h *Handlers) gatherEvidence(t *callgraph.Traffic, p *callgraph.Profile, own Own) map[string]*handlerEvidence {
	all := map[string]*handlerEvidence{}
	var classes *callgraph.Classifier
	for i := range p.Samples {
		sample := &p.Samples[i]
		if t.Endpoint(sample.Endpoint) == nil {
			continue
		}
		stack := p.Stacks[sample.Stack]
		served := slices.IndexFunc(stack, func(id int32) bool { return callgraph.Serves(p.Frames[id].Function) })
		if served < 0 {
			continue
		}
		s := all[sample.Endpoint]
		if s == nil {
			s = &handlerEvidence{map[string]int64{}, map[string]int64{}, map[string]int64{}, map[string]int64{}}
			all[sample.Endpoint] = s
		}
		var names []string
		for _, id := range stack[served:] {
			names = append(names, p.Frames[id].Function)
		}
		candidates, weight := h.candidates(sample.Endpoint), sample.Nanos.Total()
		if at := slices.IndexFunc(names, func(name string) bool { return slices.Contains(candidates, name) }); at >= 0 {
			s.registered[names[at]] += weight
		} else if method := procedureMethod(sample.Endpoint, names); method != "" {
			s.named[method] += weight
		} else if routed := routedTo(names); own.Function(routed) {
			s.routed[routed] += weight
		} else if len(candidates) == 0 {
			if classes == nil {
				classes = own.classify(p)
			}
			s.outermost[classes.Entry(sample.Stack).Function] += weight
		}
	}
	return all
}

// isProcedure reports whether an endpoint is named in the manner of gRPC, connect and
// Twirp: /package.Service/Method.
func isProcedure(endpoint string) bool {
	method, pattern, _ := strings.Cut(endpoint, " ")
	return method == "gRPC" || method == "POST" && procedurePath.MatchString(pattern)
}

var procedurePath = regexp.MustCompile(`/[\w.]+\.[A-Z]\w*/\w+$`)

// procedureMethod returns the outermost of some functions that is the method which a
// procedure's endpoint names, or "".
func procedureMethod(endpoint string, functions []string) string {
	if !isProcedure(endpoint) {
		return ""
	}
	// A .proto file may say get_user for the method GetUser.
	method := strings.ReplaceAll(path.Base(endpoint), "_", "")
	for _, function := range functions {
		if !strings.EqualFold(strings.ReplaceAll(lastElement(function), "_", ""), method) {
			continue
		}
		// An interceptor may call sync.(*Pool).Get, or another service's client.
		if name := dwarf.ParseName(function); name.Receiver != "" && name.Exported() && !dwarf.IsStandard(name.Package) && !strings.HasSuffix(name.Receiver, "Client") {
			return function
		}
	}
	return ""
}

// routedTo returns the declared function that a router has called as an
// http.HandlerFunc, or "". Middleware is a closure or has a ServeHTTP method, because
// it must hold the handler that comes next.
func routedTo(functions []string) string {
	const adapter = "net/http.HandlerFunc.ServeHTTP"
	for i := len(functions) - 2; i > 0; i-- {
		if functions[i] != adapter {
			continue
		}
		router, called := dwarf.ParseName(functions[i-1]), dwarf.ParseName(functions[i+1])
		if slices.Contains([]string{"ServeMux", "Mux", "Router"}, router.Receiver) && called.Closure == "" && called.Base != "ServeHTTP" {
			return functions[i+1]
		}
		break
	}
	return ""
}

// chooseInUse chooses among the handlers that a route was registered with, when none was
// sampled. The part of a program that is not in use has no goroutines, not even idle
// ones. It returns "" if that does not decide.
func chooseInUse(candidates []string, p *callgraph.Profile) string {
	if len(candidates) == 1 {
		return candidates[0]
	}
	packages, types := map[string]bool{}, map[[2]string]bool{}
	for _, f := range p.Frames {
		name := dwarf.ParseName(f.Function)
		packages[name.Package], types[[2]string{name.Package, name.Receiver}] = true, name.Receiver != ""
	}
	for _, alive := range []func(dwarf.Name) bool{
		func(n dwarf.Name) bool { return types[[2]string{n.Package, n.Receiver}] },
		func(n dwarf.Name) bool { return packages[n.Package] },
	} {
		if left := slices.DeleteFunc(slices.Clone(candidates), func(c string) bool { return !alive(dwarf.ParseName(c)) }); len(left) == 1 {
			return left[0]
		}
	}
	return ""
}

// heaviest returns the key with the greatest value, and the first of equals.
func heaviest[K cmp.Ordered, V cmp.Ordered](weights map[K]V) (key K) {
	if len(weights) == 0 {
		return key
	}
	return slices.MaxFunc(slices.Sorted(maps.Keys(weights)), func(a, b K) int { return cmp.Compare(weights[a], weights[b]) })
}
