package static

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/probe/probe/internal/dwarf"
)

// maxLauncher is the most functions that a launcher has. A few are needed to read
// flags and to wait for a signal.
const maxLauncher = 12

// startsProgram matches the names that Go programs give to a function which runs a
// whole program, such as Run, Execute and StartEtcd.
var startsProgram = regexp.MustCompile(`^(Main|Execute(Context|C)?|(Run|Start|Serve|ListenAndServe)([A-Z]\w*)?)$`)

// launched returns the projects that do a program's work, if its own code is only a
// launcher: the project that it starts, and that one's plugins.
//
// A small service on a large framework is no launcher, because the framework calls
// its handlers. Nor is a small job over a database driver, because it starts nothing.
func (x *Index) launched(own []string, sources map[string]packageSource) []string {
	project := func(f *Function) string { return projectOf(f.Package, own, sources) }
	launcher, calls := x.startup(own)
	calls = slices.DeleteFunc(calls, func(f *Function) bool { return project(f) == "" })
	if len(calls) == 0 || len(launcher) > maxLauncher || slices.ContainsFunc(x.Routes, func(r Route) bool { return x.Functions[r.Handler].Package == "main" }) {
		return nil
	}
	alone := x.isAllOwnCode(launcher, own)
	called, started := map[string]bool{}, map[string]bool{}
	for _, f := range calls {
		called[project(f)] = true
		name := dwarf.ParseName(f.Name)
		// A library's own command is the program, even if the author has added plugins to it.
		isCommand := name.Receiver == "" && (name.Base == "Main" || strings.Contains(strings.TrimPrefix(f.Package, project(f))+"/", "/cmd/"))
		if isCommand || alone && (startsProgram.MatchString(name.Base) || len(launcher) == 1 && len(calls) == 1) {
			started[project(f)] = true
		}
	}
	if len(started) == 0 {
		return nil
	}

	// In lib.NewCommand().Execute(), it is cobra that is started, on behalf of lib.
	users := x.users(project)
	programs := map[string]bool{}
	for p := range started {
		above := slices.DeleteFunc(slices.Collect(maps.Keys(users[p])), func(user string) bool { return !called[user] || users[user][p] })
		if len(above) == 0 {
			above = []string{p}
		}
		for _, program := range above {
			programs[program] = true
		}
	}
	// What calls into a program, and is not one of its dependencies, extends it.
	var projects []string
	for program := range programs {
		projects = append(projects, program)
		for user := range users[program] {
			if !users[user][program] {
				projects = append(projects, user)
			}
		}
	}
	return projects
}

// projectOf returns the repository of a dependency's package, which may hold several
// modules, and "" for any other package.
func projectOf(importPath string, own []string, sources map[string]packageSource) string {
	if importPath == "" || dwarf.IsStandard(importPath) || IsUnder(importPath, own) {
		return ""
	}
	project := repository(importPath)
	if module := sources[importPath].module; module != "" && len(module) < len(project) {
		return module
	}
	return project
}

// fixed reports whether an edge has the one callee that the source names.
func (e Edge) fixed() bool { return e.Kind != Interface && e.Kind != FuncValue && e.Targets <= 1 }

// startup returns the own functions that main.main comes to call by name, itself
// included, and the other functions that those call. It stops beyond maxLauncher.
func (x *Index) startup(own []string) (launcher []int32, calls []*Function) {
	if main, ok := x.Find("main.main"); ok {
		launcher = append(launcher, main)
	}
	for i := 0; i < len(launcher) && len(launcher) <= maxLauncher; i++ {
		for _, e := range x.EdgesFrom(launcher[i]) {
			switch f := &x.Functions[e.Callee]; {
			case !e.fixed() || slices.Contains(launcher, e.Callee) || slices.Contains(calls, f):
			case IsUnder(f.Package, own):
				launcher = append(launcher, e.Callee)
			default:
				calls = append(calls, f)
			}
		}
	}
	return launcher, calls
}

// isAllOwnCode reports whether some functions are all the own code there is, apart from
// package initialisers. Any other own function would be there for a library to call.
func (x *Index) isAllOwnCode(some []int32, own []string) bool {
	for i := range x.Functions {
		f := &x.Functions[i]
		if f.Flags&Wrapper != 0 || !IsUnder(f.Package, own) || slices.Contains(some, int32(i)) {
			continue
		}
		if name := dwarf.ParseName(f.Name); name.Closure != "" || name.Base != "init" && !strings.HasPrefix(name.Base, "init.") {
			return false
		}
	}
	return true
}

// users returns, for each project, the others that call it by name.
func (x *Index) users(project func(*Function) string) map[string]map[string]bool {
	projects := make([]string, len(x.Functions))
	for i := range x.Functions {
		if f := &x.Functions[i]; i > 0 && f.Package == x.Functions[i-1].Package {
			projects[i] = projects[i-1]
		} else {
			projects[i] = project(f)
		}
	}
	users := map[string]map[string]bool{}
	for _, e := range x.Edges {
		// The compiler can turn a library's call of an interface into a call by name
		// only after inlining, so an inlined caller says nothing of what it imports.
		from, to := projects[e.Caller], projects[e.Callee]
		if from == "" || to == "" || from == to || !e.fixed() || x.Functions[e.Caller].Flags&Inlined != 0 {
			continue
		}
		if users[to] == nil {
			users[to] = map[string]bool{}
		}
		users[to][from] = true
	}
	return users
}
