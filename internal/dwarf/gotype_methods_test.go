package dwarf

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/probe/probe/internal/fixture"
)

func TestItabsAgreeWithTheSymbolTableAndMethodTables(t *testing.T) {
	t.Parallel()
	for _, mode := range []fixture.Mode{fixture.PIE, fixture.Default.On("1.19")} {
		t.Run(mode.Name, func(t *testing.T) {
			path := fixture.Build(t, "indirect", mode)
			b := open(t, path)
			itabs := map[Addr]Itab{}
			for _, itab := range b.Itabs() {
				itabs[itab.Addr] = itab
			}
			symbols, err := openELF(t, path).Symbols()
			if err != nil {
				t.Fatal(err)
			}
			for _, s := range symbols {
				isItab := strings.HasPrefix(s.Name, "go:itab.") || strings.HasPrefix(s.Name, "go.itab.")
				if _, found := itabs[Addr(s.Value)]; isItab && !found {
					t.Errorf("%s was not found", s.Name)
				}
			}

			named := map[Addr]*Type{}
			for typ := range b.NamedTypes() {
				named[typ.Addr] = typ
			}
			var cube []string
			for _, a := range slices.Sorted(maps.Keys(itabs)) {
				itab := itabs[a]
				abstract, err := b.Type(itab.Interface)
				concrete := named[itab.Type]
				if err != nil || concrete == nil {
					t.Fatalf("the itab at %#x lacks a type: %v", a, err)
				}
				for i, m := range abstract.InterfaceMethods() {
					f := b.FuncAt(itab.Methods[i])
					if f == nil || f.Name == "runtime.unreachableMethod" {
						continue
					}
					if m.Code = f.Entry; !slices.Contains(concrete.Methods(), m) {
						t.Errorf("%s has %+v, and not %+v", concrete.Name, concrete.Methods(), m)
					}
					if concrete.Name == "*main.cube" && abstract.Name == "main.solid" && abstract.Package() == "main" {
						cube = append(cube, f.Name)
					}
				}
			}
			if want := []string{"main.(*cube).area", "main.(*cube).volume"}; !slices.Equal(cube, want) {
				t.Errorf("a cube as a solid has %q, want %q", cube, want)
			}
		})
	}
}

func TestItabSurvivesASegmentInsideADescriptor(t *testing.T) {
	const descriptor, itab = 0x1000, 0x1080
	data := make([]byte, 256)
	data[typeAlign], data[typeFieldAlign], data[typeKind] = 8, 8, byte(reflect.Interface)
	le.PutUint64(data[itab-descriptor:], descriptor)
	le.PutUint64(data[itab-descriptor+8:], descriptor)
	b := &Binary{layout: Layout{Types: Range{descriptor, descriptor + 256}}}
	b.elf.segments = []segment{{addr: descriptor + typeHash, data: []byte{0}}, {addr: descriptor, data: data}}
	if found, ok := b.Itab(itab); ok {
		t.Errorf("an interface without methods has the itab %+v", found)
	}
}
