package dwarf

import (
	"cmp"
	stddwarf "debug/dwarf"
	"errors"
	"slices"
	"sort"
	"sync"
)

const languageGo = 0x16 // DW_LANG_Go

// languagesC are the DW_LANG codes of C's editions, which have no scopes to name.
var languagesC = []int{0x1, 0x2, 0xc, 0x1d, 0x2c}

// debugUnit is a compilation unit, or a partial one in which dwz put what several share.
// Each part is decoded when it is first asked for.
type debugUnit struct {
	info  *debugInfo
	entry *stddwarf.Entry

	once      sync.Once
	bodies    []bodyRange // sorted
	linesOnly *dwarfBody  // stands in for code that has lines but no entry, such as assembly

	filesOnce, scopesOnce sync.Once
	files                 []*stddwarf.LineFile
	scopes                []scope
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
		if err := cmp.Or(b.listUnits(info.shared), b.listUnits(info)); err != nil {
			return err
		}
		for _, unit := range info.units {
			ranges, err := b.codeRanges(info, unit.entry)
			if err != nil {
				return err
			}
			for _, code := range ranges {
				index = append(index, unitRange{code, unit})
			}
		}
		return nil
	})
	slices.SortFunc(index, func(x, y unitRange) int { return cmp.Compare(x.Start, y.Start) })
	return index
}

func (b *Binary) listUnits(info *debugInfo) error {
	if info == nil || info.Data == nil {
		return nil
	}
	r := info.Reader()
	for range maxUnits {
		entry, err := info.next(r)
		if entry == nil || err != nil {
			return err
		}
		r.SkipChildren()
		if entry.Tag == stddwarf.TagCompileUnit || entry.Tag == stddwarf.TagPartialUnit || entry.Tag == stddwarf.TagSkeletonUnit {
			if err := b.chargeItems(4 + len(entry.Field)); err != nil {
				return err
			}
			info.units = append(info.units, &debugUnit{info: info, entry: entry})
		}
	}
	return errors.New("its units do not end")
}

// unitAt returns the unit that holds an entry, or nil.
func (info *debugInfo) unitAt(offset stddwarf.Offset) *debugUnit {
	if i := sort.Search(len(info.units), func(i int) bool { return info.units[i].entry.Offset > offset }); i > 0 {
		return info.units[i-1]
	}
	return nil
}

// walk visits the entries of a unit, including the null ones that end lists of children.
func (u *debugUnit) walk(visit func(*stddwarf.Entry) error) error {
	r := u.info.Reader()
	r.Seek(u.entry.Offset)
	for depth := 0; depth <= maxEntryDepth; {
		entry, err := u.info.next(r)
		if entry == nil || err != nil || entry.Tag == stddwarf.TagCompileUnit && depth > 0 {
			return err
		}
		if err := visit(entry); err != nil {
			return err
		}
		if entry.Children {
			depth++
		} else if entry.Tag == 0 {
			depth--
		}
		if depth <= 0 {
			return nil
		}
	}
	return errors.New("a unit's entries nest too deeply")
}

// next reads an entry, with the strings that dwz moved to the shared file.
func (info *debugInfo) next(r *stddwarf.Reader) (*stddwarf.Entry, error) {
	entry, err := r.Next()
	if entry == nil || err != nil {
		return nil, err
	}
	work := 16 * (1 + len(entry.Field))
	for i := range entry.Field {
		f := &entry.Field[i]
		if offset, ok := f.Val.(int64); ok && f.Class == stddwarf.ClassStringAlt && info.shared != nil {
			f.Val, f.Class = string(cString(info.shared.strings, uint32(offset), maxNameSize)), stddwarf.ClassString
		}
		if s, ok := f.Val.(string); ok {
			work += len(s)
		}
	}
	if info.workLeft.Add(int64(-work)) < 0 {
		return nil, errors.New("its entries repeat each other beyond reason")
	}
	return entry, nil
}

// codeRanges returns an entry's addresses, less those of code that the linker
// discarded, which it points at 0 or 1.
func (b *Binary) codeRanges(info *debugInfo, entry *stddwarf.Entry) ([]Range, error) {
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
	return ranges, b.chargeItems(len(pairs))
}

func (b *Binary) unitBodies(u *debugUnit) []bodyRange {
	u.once.Do(func() { _ = b.tryDWARF(func() error { return b.decodeUnit(u) }) })
	return u.bodies
}

// unitOf returns the unit that holds f's code, or nil.
func (b *Binary) unitOf(f *Func) *debugUnit {
	units := b.units()
	if i := sort.Search(len(units), func(i int) bool { return units[i].Start > f.Entry }) - 1; i >= 0 && units[i].Contains(f.Entry) {
		return units[i].unit
	}
	return nil
}

// dwarfBody returns what DWARF says of f, which is empty if that is nothing.
func (b *Binary) dwarfBody(f *Func) *dwarfBody {
	if unit := b.unitOf(f); unit != nil {
		bodies := b.unitBodies(unit)
		if i := sort.Search(len(bodies), func(i int) bool { return bodies[i].Start > f.Entry }) - 1; i >= 0 && bodies[i].Contains(f.Entry) {
			return bodies[i].body
		}
		if unit.linesOnly != nil {
			return unit.linesOnly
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
			if isMangled(part.body.symbol) {
				f = nativeFunc(part.body.symbol, part.Range)
			}
			if f.Name != "" && f.Entry != part.body.entry {
				f.Flags |= FuncFragment
			}
			funcs = append(funcs, f)
		}
	}
	return funcs
}
