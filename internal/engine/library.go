package engine

import (
	"slices"
	"strings"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/symbols"
)

// resolved is a function that a user named, in the index of the file that has it.
type resolved struct {
	discovery.Match
	index  *static.Index
	module *process.Module // nil for the executable
}

// inLibraries finds a function in the libraries that the target has loaded. An
// exact name comes first, which may also be an alias or a mangled one.
func (t *target) inLibraries(typed string, own discovery.Own) (resolved, bool) {
	libraries := slices.DeleteFunc(t.Modules(), func(m *process.Module) bool { return m.Binary == nil || m.Executable })
	for _, exact := range []bool{true, false} {
		for _, library := range libraries {
			r := resolved{index: &static.Index{}, module: library}
			err := library.Guard(func() (err error) {
				name := typed
				if bodies := library.Lookup(typed); len(bodies) > 0 {
					name = bodies[0].Name
				} else if exact {
					return &discovery.UnknownError{}
				}
				for _, f := range library.Funcs() {
					offset, _ := library.Binary.Offset(f.Entry)
					r.index.Functions = append(r.index.Functions, static.Function{Name: f.Name, Offset: offset, Flags: static.Native})
				}
				slices.SortStableFunc(r.index.Functions, func(a, b static.Function) int { return strings.Compare(a.Name, b.Name) })
				r.index.Functions = slices.CompactFunc(r.index.Functions, func(a, b static.Function) bool { return a.Name == b.Name })
				r.Match, err = discovery.Resolve(r.index.Functions, own.Package, name)
				return err
			})
			if err == nil {
				return r, true
			}
		}
	}
	return resolved{}, false
}

// noteInterpreter says what the frames of an interpreter or a JIT are.
func (m *measurement) noteInterpreter() {
	p := m.target.Process
	compiles := slices.ContainsFunc(m.all.Profile().Frames, func(f callgraph.Frame) bool { return f.Module == callgraph.JITModule })
	if !compiles && !p.Interpreted() {
		return
	}
	switch path, found, problem := symbols.New(m.target.Image).PerfMap(); {
	case problem != "":
		m.warn("code that %s compiled as it ran has no names: %s", m.record.Service, problem)
	case found:
		m.warn("code that %s compiled as it ran is named from %s; the other frames are the runtime's own", m.record.Service, path)
	default:
		m.warn("%s runs a script or compiles code as it goes, so the frames are the runtime's own. A perf map file would name the rest, "+
			"as `node --perf-basic-prof` and `python -X perf` write one; if it started a program, give that one's pid", m.record.Service)
	}
}
