package source

import (
	"go/version"
	"path"
	"slices"
	"strings"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/static"
)

// A closurePosition is where a closure starts.
type closurePosition struct {
	file string // base name
	line int
}

// A merger maps a listing onto the functions of an index.
type merger struct {
	*static.Index
	source     *listing
	instances  map[string][]int32 // generic functions, by their name without brackets
	closures   map[closurePosition][]int32
	own        map[string]bool // packages
	exactLines bool            // the binary records the lines on which functions are declared
	// compiledTo gives the functions of the binary that each of source.Funcs became: a
	// generic has one for each shape, and a closure is copied wherever the
	// function around it is inlined.
	compiledTo [][]int32
	stale      []bool // for each of source.Funcs, whether the binary has another version
}

// merge adds what the child found, and returns the names of the program's functions
// that differ between source and binary. It adds no edge from those.
func merge(x *static.Index, found *reply) (differing []string) {
	source := found.Listing
	m := &merger{
		Index: x, source: source,
		own: map[string]bool{}, instances: map[string][]int32{}, closures: map[closurePosition][]int32{},
		compiledTo: make([][]int32, len(source.Funcs)), stale: make([]bool, len(source.Funcs)),
	}
	// Before Go 1.20 a binary records only the line of a function's first instruction.
	release, _, _ := strings.Cut(x.Build.GoVersion, " ")
	m.exactLines = version.Compare(release, "go1.20") >= 0
	for i, f := range x.Functions {
		if f.Flags&(static.Wrapper|static.Native) != 0 {
			continue
		}
		if strings.Contains(f.Name, "[") {
			key := dwarf.WithoutBrackets(f.Name)
			m.instances[key] = append(m.instances[key], int32(i))
		}
		if isClosure(f.Name) {
			at := closurePosition{path.Base(f.File), f.Line}
			m.closures[at] = append(m.closures[at], int32(i))
		}
	}
	for _, pkg := range source.Packages {
		m.own[pkg] = true
	}
	m.matchFuncs()
	missing := m.findDifferences()
	for i, f := range source.Funcs {
		if m.stale[i] && !f.Closure && m.own[f.Package] {
			differing = append(differing, f.Name)
		}
	}
	differing = append(differing, missing...)

	m.addTexts(found.Declarations)
	m.addTests(found.Tests)
	// A function that has changed may have passed any value to any other.
	m.addCalls(len(differing) == 0)
	return differing
}

// isClosure reports whether the compiler made up a name, for a func literal or
// the body of a range over a func. With inlining it can end in ".func1.F.2".
func isClosure(name string) bool {
	stem := strings.TrimRight(name, "0123456789")
	if stem == name || strings.HasSuffix(stem, ".init.") {
		return false
	}
	return strings.HasSuffix(stem, ".") || strings.HasSuffix(stem, ".func") || strings.HasSuffix(stem, "-range")
}

// named returns the functions that a name without brackets stands for.
func (m *merger) named(name string) []int32 {
	if i, ok := m.Find(name); ok && m.Functions[i].Flags&static.Wrapper == 0 {
		return []int32{i}
	}
	return m.instances[name]
}

func (m *merger) matchFuncs() {
	type line struct {
		pkg string
		at  closurePosition
	}
	closuresOn := map[line]int{}
	for _, f := range m.source.Funcs {
		if f.Closure {
			closuresOn[line{f.Package, closurePosition{f.File, f.Line}}]++
		}
	}
	for i, f := range m.source.Funcs {
		elsewhere := func(id int32) bool { return !m.startsAt(m.Functions[id], f) }
		if !f.Closure {
			m.compiledTo[i] = m.named(f.Name)
			m.stale[i] = f.File != "" && slices.ContainsFunc(m.compiledTo[i], elsewhere)
			continue
		}
		// The names of closures change with inlining and with the release; their
		// positions do not. The name decides only between closures on one line.
		ids := slices.DeleteFunc(slices.Clone(m.named(f.Name)), elsewhere)
		if at := (closurePosition{f.File, f.Line}); closuresOn[line{f.Package, at}] == 1 {
			for _, id := range m.closures[at] {
				if m.sameDirectory(m.Functions[id], f) && !slices.Contains(ids, id) {
					ids = append(ids, id)
				}
			}
		}
		m.compiledTo[i] = ids
	}
}

func (m *merger) startsAt(built static.Function, f sourceFunc) bool {
	switch {
	case built.File != "" && path.Base(built.File) != f.File:
		return false
	case built.Line == 0:
		return true
	case m.exactLines:
		return built.Line == f.Line
	}
	return f.Line <= built.Line && built.Line <= f.EndLine
}

// sameDirectory tells apart files with one base name. A closure that was inlined
// into another package has that package's name, but keeps its file.
func (m *merger) sameDirectory(built static.Function, closure sourceFunc) bool {
	outer := closure.Outer
	for m.source.Funcs[outer].Closure {
		outer = m.source.Funcs[outer].Outer
	}
	if ids := m.compiledTo[outer]; len(ids) > 0 && m.source.Funcs[outer].File != "" {
		return m.Functions[ids[0]].File == built.File
	}
	return built.Package == closure.Package
}

// findDifferences marks as stale the functions that call, in the binary, a function of
// the program that they do not call in the source. It returns the functions of
// the program that the source lacks altogether.
func (m *merger) findDifferences() (missing []string) {
	declared := make([]bool, len(m.Functions))
	for i, f := range m.source.Funcs {
		for _, id := range m.compiledTo[i] {
			declared[id] = declared[id] || m.own[f.Package] && !f.Closure
		}
	}
	written := map[[2]int32]bool{}
	for _, call := range m.source.Calls {
		if set := m.source.Targets[call.Callees]; len(set) == 1 && !call.Indirect {
			for _, callee := range m.compiledTo[set[0].Func] {
				written[[2]int32{call.Caller, callee}] = true
			}
		}
	}
	for i, f := range m.source.Funcs {
		// The compiler turns some dynamic calls into direct ones.
		if !m.own[f.Package] || f.Dynamic || f.Closure {
			continue
		}
		for _, caller := range m.compiledTo[i] {
			for _, e := range m.EdgesFrom(caller) {
				if declared[e.Callee] && !written[[2]int32{int32(i), e.Callee}] {
					m.stale[i] = true
				}
			}
		}
	}
	for i, f := range m.source.Funcs {
		m.stale[i] = m.stale[i] || f.Closure && m.stale[f.Outer]
	}

	for i, f := range m.Functions {
		if m.own[f.Package] && !declared[i] && isDeclaration(f) {
			missing = append(missing, f.Name)
		}
	}
	return missing
}

// isDeclaration reports whether a function must have a func declaration with a
// body, in a file that a person wrote.
func isDeclaration(f static.Function) bool {
	return f.Flags&(static.Wrapper|static.Assembly|static.Native) == 0 && !isClosure(f.Name) &&
		strings.HasSuffix(f.File, ".go") && !strings.HasPrefix(path.Base(f.File), "_cgo_") &&
		!strings.HasSuffix(f.Name, ".init") && !strings.Contains(f.Name, ".map.init.")
}
