package dwarf

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"
)

// Func is a function that has code of its own.
type Func struct {
	Name       string // as the linker knows it
	Entry, End Addr   // End is just past the last instruction, before any padding
	Flags      FuncFlags

	record uint32 // its offset in pclntab.records, or 0
}

// FuncFlags says how a function differs from ordinary Go code.
type FuncFlags uint8

const (
	// FuncWrapper marks what the runtime leaves out of tracebacks: wrappers of
	// methods, method values, go and defer statements, and calling conventions.
	FuncWrapper FuncFlags = 1 << iota
	// FuncABIWrapper marks a wrapper that has the name of the body it calls. Up
	// to Go 1.20 that includes those that pass a generic function its dictionary.
	FuncABIWrapper
	// FuncAssembly marks Go assembly, which need not keep g in its register.
	FuncAssembly
	// FuncTopFrame marks a function at which a stack ends.
	FuncTopFrame
	// FuncSPWrite marks a function that changes the stack pointer in ways that
	// SPDelta does not describe.
	FuncSPWrite
	// FuncNative marks code that is not Go.
	FuncNative
)

// Funcs returns every function in order of address. They do not overlap. The
// slice is shared, and must not be changed.
func (b *Binary) Funcs() []Func { return b.funcs }

// FuncAt returns the function that holds pc, or nil.
func (b *Binary) FuncAt(pc Addr) *Func {
	i := sort.Search(len(b.funcs), func(i int) bool { return b.funcs[i].End > pc })
	if i == len(b.funcs) || pc < b.funcs[i].Entry {
		return nil
	}
	return &b.funcs[i]
}

// Code returns f's instructions, which are valid until Close.
func (b *Binary) Code(f *Func) []byte { return b.Bytes(f.Entry, int(f.End-f.Entry)) }

// scansBeforeIndex is about where scanning has cost as much as sorting would.
const scansBeforeIndex = 64

// Lookup returns the functions with a name, in order of address, without their
// ABI wrappers. There are several for static C functions, and up to Go 1.20 for
// the instances of a generic function, which are all called "F[...]".
func (b *Binary) Lookup(name string) []*Func {
	var found []*Func
	if b.lookups.Add(1) <= scansBeforeIndex {
		for i := range b.funcs {
			if b.funcs[i].Name == name {
				found = append(found, &b.funcs[i])
			}
		}
	} else {
		order := b.byName()
		i := sort.Search(len(order), func(i int) bool { return b.funcs[order[i]].Name >= name })
		for ; i < len(order) && b.funcs[order[i]].Name == name; i++ {
			found = append(found, &b.funcs[order[i]])
		}
	}
	if entry, ok := b.aliases[name]; ok && found == nil {
		return []*Func{b.FuncAt(entry)}
	}
	return slices.DeleteFunc(found, func(f *Func) bool { return f.Flags&FuncABIWrapper != 0 })
}

func (b *Binary) sortByName() []int32 {
	order := make([]int32, len(b.funcs))
	for i := range order {
		order[i] = int32(i)
	}
	slices.SortFunc(order, func(i, j int32) int {
		return cmp.Or(strings.Compare(b.funcs[i].Name, b.funcs[j].Name), cmp.Compare(i, j))
	})
	return order
}

// readFuncs takes each function from the best source that has it.
func (b *Binary) readFuncs() error {
	var pclntabErr error
	b.funcs, pclntabErr = b.readGo()
	// DWARF is slow to read, so it is for when nothing else names the code, or
	// tells Go's wrappers from their bodies.
	if b.HasDWARF && b.pclntab == nil && (b.Go != nil || b.elf.section(".symtab") == nil) {
		b.addFuncs(b.dwarfFuncs())
	}
	b.addFuncs(b.symbolFuncs())
	b.markABIWrappers()

	switch {
	case pclntabErr != nil && !slices.ContainsFunc(b.funcs, func(f Func) bool { return f.Flags&FuncNative == 0 }):
		return fmt.Errorf("%w (%w), and there is no DWARF or symbol table to use instead; rebuild it with Go 1.18 to 1.27, or without -ldflags='-s -w'", ErrUnknownGo, pclntabErr)
	case pclntabErr != nil:
		b.warnf("%v (%v); functions come from DWARF or the symbol table, and goroutine stacks cannot be unwound", ErrUnknownGo, pclntabErr)
	case len(b.funcs) == 0:
		b.warnf("no function is named in it; use a build that is not stripped")
	}
	return nil
}

// addFuncs adds those of more that are in the file and overlap no other. Of
// several at one address the first is kept, and the rest become its aliases.
func (b *Binary) addFuncs(more []Func) {
	byEntry := func(x, y Func) int { return cmp.Compare(x.Entry, y.Entry) }
	slices.SortStableFunc(more, byEntry)
	kept := more[:0]
	for _, f := range more {
		if f.Name == "" || !b.isCode(Range{f.Entry, f.End}) {
			continue
		}
		var other *Func
		if i := sort.Search(len(b.funcs), func(i int) bool { return b.funcs[i].End > f.Entry }); i < len(b.funcs) && b.funcs[i].Entry < f.End {
			other = &b.funcs[i]
		} else if n := len(kept); n > 0 && kept[n-1].End > f.Entry {
			other = &kept[n-1]
		}
		switch {
		case other == nil:
			kept = append(kept, f)
		case other.Entry == f.Entry && other.Name != f.Name && other.Flags&FuncNative != 0:
			if b.aliases == nil {
				b.aliases = map[string]Addr{}
			}
			b.aliases[f.Name] = f.Entry
		}
	}
	if len(kept) > 0 {
		b.funcs = slices.Concat(b.funcs, kept)
		slices.SortFunc(b.funcs, byEntry)
	}
}

// markABIWrappers marks each wrapper that shares its name with a better claimant.
// A body can be a wrapper itself, as reflect.makeFuncStub is, but unlike an ABI
// wrapper it has a source file.
func (b *Binary) markABIWrappers() {
	type claimants struct{ plain, written, wrappers int32 }
	names := map[string]claimants{}
	for i := range b.funcs {
		if f := &b.funcs[i]; f.Flags&FuncWrapper != 0 && mayShareName(f.Name) {
			c := names[f.Name]
			c.wrappers++
			names[f.Name] = c
		}
	}
	generated := func(f *Func) bool {
		file, _ := b.Position(f)
		return file == "<autogenerated>"
	}
	for i := range b.funcs {
		f := &b.funcs[i]
		c, ok := names[f.Name]
		switch {
		case !ok:
			continue
		case f.Flags&FuncWrapper == 0:
			c.plain++
		case c.wrappers > 1 && !generated(f):
			c.written++
		}
		names[f.Name] = c
	}
	for i := range b.funcs {
		if f := &b.funcs[i]; f.Flags&FuncWrapper != 0 {
			if c := names[f.Name]; c.plain > 0 || c.written > 0 && generated(f) {
				f.Flags |= FuncABIWrapper
			}
		}
	}
}

// mayShareName rules out the bulk of wrappers, which are of methods: assembly
// can neither define nor call those.
func mayShareName(name string) bool {
	return !strings.Contains(name, ").") || strings.Contains(name, "[...]")
}
