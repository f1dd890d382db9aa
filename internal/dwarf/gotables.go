package dwarf

import (
	"debug/elf"
	"slices"

	"github.com/probe/probe/internal/dwarf/pclntab"
)

// Layout is where a Go program keeps its code and data. A range that could not
// be confirmed is zero, as all are for other programs.
type Layout struct {
	Text, Types, NoPtrData, Data, BSS, NoPtrBSS Range
}

// Layout returns the ranges that the runtime's moduledata records.
func (b *Binary) Layout() Layout { return b.layout }

// HasOldPclntab reports whether the function table is of a release before Go 1.18.
// Of such a program, only the functions, lines and frame sizes are read.
func (b *Binary) HasOldPclntab() bool { return b.pclntab != nil && b.pclntab.Old }

// DictionaryFollowsReceiver reports whether a method of a generic type takes its
// dictionary second, as since Go 1.20, and not first.
func (b *Binary) DictionaryFollowsReceiver() bool { return b.pclntab != nil && b.pclntab.HasStartLines }

// readGo sets b.Go if this is a Go program, and returns its functions.
func (b *Binary) readGo() ([]Func, error) {
	module, found := b.findModule()
	if !found && b.elf.note("Go", goBuildIDNote) == nil && b.elf.section(".gopclntab") == nil && b.elf.section(".go.buildinfo") == nil {
		return nil, nil
	}
	b.Go = b.readBuildInfo()
	if !found {
		return nil, pclntab.ErrNotFound
	}
	table, layout, err := pclntab.Read(goImage{b}, uint64(module))
	if err != nil {
		return nil, err
	}
	// The spare room saves a copy when the few C functions of a cgo program are added.
	funcs := make([]Func, 0, table.Len()+table.Len()/32)
	if err := table.EachFunc(func(f pclntab.Func) { funcs = append(funcs, goFunc(&f)) }); err != nil {
		return nil, err
	}
	if table.Warning != "" {
		b.warnf("%s", table.Warning)
	}
	typed := func(r pclntab.Range) Range { return Range{Addr(r.Start), Addr(r.End)} }
	b.layout = Layout{typed(layout.Text), typed(layout.Types), typed(layout.NoPtrData), typed(layout.Data), typed(layout.BSS), typed(layout.NoPtrBSS)}
	b.pclntab, b.Go.HasPclntab = table, true
	return funcs, nil
}

// findModule looks for the runtime's moduledata among the relocations, and then
// in the writable data.
func (b *Binary) findModule() (Addr, bool) {
	for i := len(b.relocations) - 1; i > 0; i-- {
		first, second := b.relocations[i-1], b.relocations[i]
		var relocated [pclntab.ModulePrefixSize]byte
		if gap := second.at - first.at; gap > 0 && gap%8 == 0 && gap < pclntab.ModulePrefixSize {
			le.PutUint64(relocated[:], uint64(first.value))
			le.PutUint64(relocated[gap:], uint64(second.value))
			if pclntab.FindModule(goImage{b}, relocated[:]) == 0 {
				return first.at, true
			}
		}
	}
	for _, s := range slices.Backward(b.elf.segments) {
		if s.flags&elf.PF_W == 0 {
			continue
		}
		padding := min(int(-s.addr%8), len(s.data))
		if i := pclntab.FindModule(goImage{b}, s.data[padding:]); i >= 0 {
			return s.addr + Addr(padding+i), true
		}
	}
	return 0, false
}

// goImage is a Binary as a pclntab.Image.
type goImage struct{ binary *Binary }

func (g goImage) SegmentAt(addr uint64) pclntab.Segment {
	if s := g.binary.segmentAt(Addr(addr)); s != nil {
		return pclntab.Segment{Start: uint64(s.addr), Data: s.data, Executable: s.flags&elf.PF_X != 0}
	}
	return pclntab.Segment{}
}

func (g goImage) Pointer(addr uint64) (uint64, bool) {
	value, ok := g.binary.Pointer(Addr(addr))
	return uint64(value), ok
}

func goFunc(f *pclntab.Func) Func {
	flags := FuncWrapper.when(f.Wrapper) | FuncAssembly.when(f.Assembly) | FuncTopFrame.when(f.TopFrame) |
		FuncSPWrite.when(f.SPWrite) | FuncNative.when(f.Record == 0)
	return Func{Name: f.Name, Entry: Addr(f.Entry), End: Addr(f.End), Flags: flags, record: f.Record}
}

// inPclntab returns f as the pclntab's methods take it. It must have a record.
func (f *Func) inPclntab() *pclntab.Func {
	return &pclntab.Func{Entry: uint64(f.Entry), End: uint64(f.End), Record: f.record}
}
