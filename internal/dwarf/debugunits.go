package dwarf

import (
	"cmp"
	godwarf "debug/dwarf"
	"errors"
	"slices"
	"sort"
	"sync"
)

const (
	languageGo = 0x16 // DW_LANG_Go

	maxOriginHops = 8
)

// debugUnit is a compilation unit, which is decoded when an address in it is
// first asked about.
type debugUnit struct {
	entry  *godwarf.Entry
	once   sync.Once
	bodies []bodyRange // sorted
}

type unitRange struct {
	Range
	unit *debugUnit
}

// bodyRange is a stretch of a function's code. An optimising C compiler moves
// the cold part of a function away from the rest.
type bodyRange struct {
	Range
	body *dwarfBody
}

// indexUnits lists the code of each unit, in order of address.
func (b *Binary) indexUnits() []unitRange {
	info, err := b.dwarf()
	if err != nil {
		return nil
	}
	var index []unitRange
	_ = b.tryDWARF(func() error {
		r := info.Reader()
		for range maxUnits {
			entry, err := r.Next()
			if entry == nil || err != nil {
				return err
			}
			r.SkipChildren()
			if entry.Tag != godwarf.TagCompileUnit {
				continue
			}
			ranges, err := b.codeRanges(info, entry)
			if err != nil {
				return err
			}
			unit := &debugUnit{entry: entry}
			for _, code := range ranges {
				index = append(index, unitRange{code, unit})
			}
		}
		return errors.New("its units do not end")
	})
	slices.SortFunc(index, func(x, y unitRange) int { return cmp.Compare(x.Start, y.Start) })
	return index
}

// codeRanges returns an entry's addresses, less those of code that the linker
// discarded, which it points at 0 or 1.
func (b *Binary) codeRanges(info *debugInfo, entry *godwarf.Entry) ([]Range, error) {
	pairs, err := info.Ranges(entry)
	if err != nil {
		return nil, err
	}
	var ranges []Range
	for _, pair := range pairs {
		if r := (Range{Addr(pair[0]), Addr(pair[1])}); r.Start > 1 && b.isCode(r) {
			ranges = append(ranges, r)
		}
	}
	return ranges, b.keep(len(pairs))
}

func (b *Binary) unitBodies(u *debugUnit) []bodyRange {
	u.once.Do(func() {
		_ = b.tryDWARF(func() (err error) {
			u.bodies, err = b.decodeUnit(u.entry)
			return err
		})
	})
	return u.bodies
}

// dwarfBody returns what DWARF says of f, which is empty if that is nothing.
func (b *Binary) dwarfBody(f *Func) *dwarfBody {
	units := b.units()
	if i := sort.Search(len(units), func(i int) bool { return units[i].Start > f.Entry }) - 1; i >= 0 && units[i].Contains(f.Entry) {
		bodies := b.unitBodies(units[i].unit)
		if i := sort.Search(len(bodies), func(i int) bool { return bodies[i].Start > f.Entry }) - 1; i >= 0 && bodies[i].Contains(f.Entry) {
			return bodies[i].body
		}
	}
	return &dwarfBody{}
}

// dwarfFuncs lists the functions of every unit.
func (b *Binary) dwarfFuncs() []Func {
	var funcs []Func
	seen := map[*debugUnit]bool{}
	for _, u := range b.units() {
		if seen[u.unit] {
			continue
		}
		seen[u.unit] = true
		for _, part := range b.unitBodies(u.unit) {
			f := Func{Name: part.body.name, Entry: part.Start, End: part.End, Flags: part.body.flags}
			if f.Name != "" && f.Entry != part.body.entry {
				f.Flags |= FuncFragment
			}
			funcs = append(funcs, f)
		}
	}
	return funcs
}
