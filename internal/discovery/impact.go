package discovery

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/static"
)

// Reached is a function that a change can affect.
type Reached struct {
	Function int32
	Depth    int   // calls between it and the change
	Via      int32 // the next function toward the change
	// Possible means that the way leads through a library's call of an interface
	// or a func value, which may never have this target.
	Possible bool
}

// Impact is what a change to some functions reaches.
type Impact struct {
	Callers []Reached // the service's own, sure ones first and then nearest first
	// LibraryCallers counts the callers in other packages.
	LibraryCallers int
	Routes         []static.Route
	Tests          []static.Test
}

// maxLibraryGuess is the most targets that a library's indirect call may have
// and still be followed. Past that, as for Error and String methods, nearly the
// whole program would be reached.
const maxLibraryGuess = 8

// Impact follows calls backward from changed functions.
func (g *Graph) Impact(changed []int32) *Impact {
	reached := map[int32]Reached{}
	var sure, possible []Reached
	for _, f := range changed {
		sure = append(sure, Reached{Function: f, Via: -1})
	}
	isHandler := map[int32]bool{}
	for _, r := range g.Routes {
		isHandler[r.Handler] = true
	}
	// All that is sure is found before anything that is only possible.
	for len(sure)+len(possible) > 0 {
		queue := &sure
		if len(sure) == 0 {
			queue = &possible
		}
		at := (*queue)[0]
		*queue = (*queue)[1:]
		if _, seen := reached[at.Function]; seen {
			continue
		}
		reached[at.Function] = at
		climb := func(to int32, doubtful bool) {
			next := Reached{to, at.Depth + 1, at.Function, at.Possible || doubtful}
			if next.Possible {
				possible = append(possible, next)
			} else {
				sure = append(sure, next)
			}
		}
		// Whoever makes a closure decides when it runs, also if a library calls it.
		parent := g.parent(at.Function)
		if parent >= 0 {
			climb(parent, false)
		}
		for _, l := range g.in[at.Function] {
			fixed := l.Static.Kind != 0 && l.Static.Kind != static.Interface && l.Static.Kind != static.FuncValue && l.Static.Targets <= 1
			switch {
			case fixed, g.isOwn(l.From) && !isHandler[at.Function]:
				climb(l.From, false)
			case parent < 0 && !isHandler[at.Function] && !at.Possible && (l.Measured || l.Static.Targets <= maxLibraryGuess):
				climb(l.From, true)
			}
		}
	}
	return g.describeImpact(reached)
}

// parent returns the function that a closure is written in, or -1.
func (g *Graph) parent(closure int32) int32 {
	name := g.Functions[closure].Name
	parsed := dwarf.ParseName(name)
	if parsed.Closure == "" || atPackageLevel(parsed) {
		return -1
	}
	for {
		cut := strings.LastIndexAny(name, ".-")
		if cut < 0 {
			return -1
		}
		name = name[:cut]
		if id := g.Find(name); id >= 0 {
			return id
		}
	}
}

func (g *Graph) describeImpact(reached map[int32]Reached) *Impact {
	impact := &Impact{}
	for _, r := range reached {
		switch {
		case r.Depth == 0:
		case g.isOwn(r.Function):
			impact.Callers = append(impact.Callers, r)
		default:
			impact.LibraryCallers++
		}
	}
	slices.SortFunc(impact.Callers, func(a, b Reached) int {
		return cmp.Or(trueFirst(!a.Possible, !b.Possible), cmp.Compare(a.Depth, b.Depth), cmp.Compare(a.Function, b.Function))
	})
	for _, route := range g.Routes {
		if _, ok := reached[route.Handler]; ok {
			impact.Routes = append(impact.Routes, route)
		}
	}
	for _, test := range g.Tests {
		if slices.ContainsFunc(test.Calls, func(callee int32) bool {
			_, ok := reached[callee]
			// A test that runs a router or a server can send it any request.
			return ok || len(impact.Routes) > 0 && servesRequests(g.Functions[callee])
		}) {
			impact.Tests = append(impact.Tests, test)
		}
	}
	return impact
}

func servesRequests(f static.Function) bool {
	name := dwarf.ParseName(f.Name)
	return name.Base == "ServeHTTP" || name.Receiver == "Server" && name.Base == "Serve"
}

// InFile returns the functions and tests declared in a file, which is named by any tail
// of its path. If tails fit several files, the service's own are preferred.
func (g *Graph) InFile(file string) (functions []int32, tests []static.Test) {
	file = path.Clean(file)
	isTail := func(recorded string) bool { return recorded == file || strings.HasSuffix(recorded, "/"+file) }
	for _, test := range g.Tests {
		if isTail(test.File) {
			tests = append(tests, test)
		}
	}
	var others, trimmed []int32
	closest := 0
	for i, f := range g.Functions {
		switch id := int32(i); {
		case path.Base(f.File) != path.Base(file):
		case isTail(f.File) && g.isOwn(id):
			functions = append(functions, id)
		case isTail(f.File):
			others = append(others, id)
		default:
			if fit := g.trimmedFit(f.File, file); fit > closest {
				closest, trimmed = fit, []int32{id}
			} else if fit == closest && fit > 0 {
				trimmed = append(trimmed, id)
			}
		}
	}
	switch {
	case len(functions) > 0:
		return functions, tests
	case len(trimmed) > 0:
		return trimmed, tests
	}
	return others, tests
}

var versionInPath = regexp.MustCompile(`@v[^/]*`)

// trimmedFit compares a path in a checkout with one that -trimpath has recorded, below
// its module's import path. If the first ends in the path within one of the service's
// modules, it returns how many elements the two share, and otherwise 0.
func (g *Graph) trimmedFit(recorded, file string) int {
	recorded = versionInPath.ReplaceAllString(recorded, "")
	for _, module := range append([]string{g.Build.Module}, g.own...) {
		if inside, ok := strings.CutPrefix(recorded, module+"/"); ok && module != "" && strings.HasSuffix("/"+file, "/"+inside) {
			return sharedTail(recorded, file)
		}
	}
	return 0
}
