package discovery

import (
	"errors"
	"slices"
	"strings"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/static"
)

// Matcher accepts the linker names of a resolved function.
func Matcher(functions []static.Function, match Match) func(string) bool {
	names := map[string]bool{match.Name: true}
	for _, id := range match.Functions {
		names[functions[id].Name] = true
	}
	return func(name string) bool { return names[name] }
}

// Lookup finds a function by its linker name. One that the index lacks has no place.
func Lookup(functions []static.Function, name string) static.Function {
	if i := Find(functions, name); i >= 0 {
		return functions[i]
	}
	return static.Function{Name: name}
}

// SampledFunctions returns those in a profile, sorted by name as an index's are.
func SampledFunctions(p *callgraph.Profile) (functions []static.Function) {
	for _, f := range p.Frames {
		function := static.Function{Name: f.Function, File: f.File, Line: f.StartLine}
		switch {
		case strings.HasSuffix(f.File, ".go"):
			function.Package = dwarf.ParseName(f.Function).Package
		case strings.HasPrefix(f.Module, "/") && !strings.HasPrefix(f.Function, "["): // a library, unlike the kernel or a JIT
			function.Flags = static.Native | static.Imported
		case f.Module != "":
			function.Flags = static.Native
		}
		functions = append(functions, function)
	}
	slices.SortFunc(functions, func(a, b static.Function) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(functions, func(a, b static.Function) bool { return a.Name == b.Name })
}

// ResolveAnywhere finds a function in an index, or else in a profile, which also has those of
// libraries and JITs. It returns the list that the match refers to, and whether that is the index.
func ResolveAnywhere(indexed []static.Function, p *callgraph.Profile, own Own, typed string) ([]static.Function, Match, bool, error) {
	match, err := Resolve(indexed, own.Package, typed)
	if _, unknown := errors.AsType[*UnknownError](err); unknown {
		sampled := SampledFunctions(p)
		if match, err := Resolve(sampled, own.Package, typed); err == nil {
			return sampled, match, false, nil
		}
	}
	return indexed, match, true, err
}

// Timeable reports whether `probe trace` takes a function, as far as an index or a
// profile shows. It refuses those that have no code of their own, and those where a
// probe is unsafe.
func Timeable(f static.Function) bool {
	if f.Flags&static.Native != 0 {
		return f.Offset != 0 || f.Flags&static.Imported != 0
	}
	return f.Offset != 0 && f.Flags&static.Assembly == 0 && !dwarf.ParseName(f.Name).InRuntime()
}
