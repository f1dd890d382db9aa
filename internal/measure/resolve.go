package measure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/present"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/target"
	"github.com/probe/probe/internal/uprobe"
)

// startTiming probes the functions that a user named.
func (m *measurement) startTiming(ctx context.Context, names []string, opts uprobe.Options) error {
	if m.target.NoLayout != nil {
		return fmt.Errorf("cannot time functions: %w", m.target.NoLayout)
	}
	var functions []uprobe.Function
	for _, name := range names {
		match, err := m.resolve(ctx, name)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(functions, func(f uprobe.Function) bool { return f.Name == match.Name }) {
			continue
		}
		f, err := m.probeable(match)
		if err != nil {
			return err
		}
		functions = append(functions, f)
	}
	return m.timer.start(functions, opts)
}

// resolved is a function that a user named, in the index of the file that has it.
type resolved struct {
	discovery.Match
	index  *static.Index
	module *process.Module // nil for the executable
}

// resolve finds a function that a user named in the target's index, or else in
// its libraries.
func (m *measurement) resolve(ctx context.Context, name string) (_ resolved, err error) {
	if m.index.machine == nil {
		if m.index.machine, err = m.index.job.MachineIndex(ctx); err != nil {
			return resolved{}, err
		}
	}
	index := m.index.machine
	match, err := discovery.Resolve(index.Functions, m.run.Own.Package, name)
	_, unknown := errors.AsType[*discovery.UnknownError](err)
	if imported := err == nil && index.Functions[match.Functions[0]].Flags&static.Imported != 0; imported || unknown {
		if r, found := inLibraries(m.target, cmp.Or(match.Name, name), m.run.Own); found {
			return r, nil
		} else if imported {
			return resolved{}, fmt.Errorf("%s is in a library that pid %d has not loaded, or that cannot be read", match.Name, m.record.PID)
		}
	}
	return resolved{Match: match, index: index}, err
}

// inLibraries finds a function in the libraries that the target has loaded. An
// exact name comes first, which may also be an alias or a mangled one.
func inLibraries(t *target.Target, typed string, own discovery.Own) (resolved, bool) {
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

// probeable finds a function's code, and says which calls timing it will miss.
func (m *measurement) probeable(r resolved) (uprobe.Function, error) {
	index, match, bin := r.index, r.Match, m.target.Binary
	if r.module != nil {
		bin = r.module.Binary
	}
	m.run.Timed = append(m.run.Timed, report.NewTimedFunction(index, match))
	var inlinedIn []string
	for _, edge := range index.Edges {
		caller := index.Functions[edge.Caller].Name
		if edge.Kind == static.Inline && slices.Contains(match.Functions, edge.Callee) && !slices.Contains(inlinedIn, caller) {
			inlinedIn = append(inlinedIn, caller)
		}
	}

	var names []string
	for _, id := range match.Functions {
		names = append(names, index.Functions[id].Name)
	}
	f := uprobe.Function{Name: match.Name, Bodies: bodies(bin, names...), Module: r.module}
	switch {
	case len(f.Bodies) == 0:
		return f, advice.Errorf("cannot time %s: it exists only inlined into its callers; %v instead: %s",
			match.Name, advice.TraceOne, present.ListFirst(callersWithBodies(index, match.Functions)))
	case len(inlinedIn) > 0:
		m.run.Notes.Warn("%s is also inlined, and timing misses the calls made there: in %s", match.Name, present.ListFirst(inlinedIn))
	}
	return f, nil
}

// bodies returns the code of functions. A wrapper calls a body, so it is timed
// only if there is none.
func bodies(bin *dwarf.Binary, names ...string) []*dwarf.Func {
	var all []*dwarf.Func
	for _, name := range names {
		all = append(all, bin.Lookup(name)...)
	}
	isWrapper := func(f *dwarf.Func) bool { return f.Flags&dwarf.FuncWrapper != 0 }
	if real := slices.DeleteFunc(slices.Clone(all), isWrapper); len(real) > 0 {
		return real
	}
	return all
}

// callersWithBodies follows inlining upward to the functions that can be timed.
func callersWithBodies(index *static.Index, functions []int32) (names []string) {
	seen := map[int32]bool{}
	for level := functions; len(level) > 0; {
		var next []int32
		for _, edge := range index.Edges {
			if edge.Kind != static.Inline || seen[edge.Caller] || !slices.Contains(level, edge.Callee) {
				continue
			}
			seen[edge.Caller] = true
			if caller := index.Functions[edge.Caller]; caller.Offset != 0 {
				names = append(names, caller.Name)
			} else {
				next = append(next, edge.Caller)
			}
		}
		level = next
	}
	return names
}
