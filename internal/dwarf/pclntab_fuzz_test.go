package dwarf

import (
	"debug/elf"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/probe/probe/internal/fixture"
)

// readSmall reads the Go tables of a program that has smallText and this data.
func readSmall(data []byte) (b *Binary, err error) {
	b = &Binary{}
	b.elf.segments = []segment{
		{addr: smallText.Start, flags: elf.PF_X, data: make([]byte, smallText.End-smallText.Start)},
		{addr: smallData, flags: elf.PF_W, data: data},
	}
	b.funcs, err = b.readGo()
	return b, err
}

// checkRecord reads all that the table says of f, and checks what callers index by.
func checkRecord(t *testing.T, b *Binary, f *Func) {
	if f.record == 0 {
		return
	}
	if len(b.Code(f)) == 0 {
		t.Fatalf("%+v has no code", f)
	}
	calls := b.InlinedCalls(f)
	for i, call := range calls {
		if call.Parent < -1 || call.Parent >= i {
			t.Fatalf("call %d of %s has parent %d", i, f.Name, call.Parent)
		}
	}
	b.LastLines(nil, f, len(calls))
	b.ArgFrame(f)
	for _, pc := range []Addr{f.Entry, f.End - 1} {
		size, _ := b.SPDelta(f, pc)
		if call, _ := b.Locator(f).At(pc); size < 0 || call >= len(calls) || len(b.Frames(pc)) == 0 {
			t.Fatalf("%s at %#x: a frame of %d bytes, call %d of %d", f.Name, pc, size, call, len(calls))
		}
	}
}

// FuzzFunctionTable covers the module data, the build information and the table
// in each of its formats.
func FuzzFunctionTable(f *testing.F) {
	random := rand.New(rand.NewPCG(5, 6))
	for _, magic := range tableMagics {
		data := smallProgram(magic)
		f.Add(slices.Concat(data, []byte(buildInfoMagic+"\x08\x02"), make([]byte, 16), []byte("\x06go1.99")))
		f.Add(slices.Concat(data, []byte(buildInfoMagic+"\x08\x00"), le.AppendUint64(nil, smallData), le.AppendUint64(nil, smallData+8)))
		for range 50 {
			damaged := slices.Clone(data)
			damaged[8*modWords+random.IntN(len(data)-8*modWords)] = byte(random.Uint32())
			f.Add(damaged)
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		b, _ := readSmall(data)
		for i := range b.funcs {
			checkRecord(t, b, &b.funcs[i])
		}
	})
}

// FuzzTypeDescriptors writes over part of a real program's read-only data, and
// reads whatever lies near as a type and as an itab.
func FuzzTypeDescriptors(f *testing.F) {
	b := open(f, fixture.Build(f, "symbols", fixture.Stripped))
	types, itabs := b.Layout().Types, b.Itabs()
	for i := range b.elf.segments {
		b.elf.segments[i].data = slices.Clone(b.elf.segments[i].data)
	}
	random := rand.New(rand.NewPCG(7, 8))
	for t := range b.NamedTypes() {
		if random.IntN(8) == 0 {
			f.Add(uint32(t.Addr-types.Start), uint8(random.IntN(112)), le.AppendUint64(nil, random.Uint64()>>random.IntN(64)))
			// A type that contains itself.
			f.Add(uint32(t.Addr-types.Start), uint8(typeElem), le.AppendUint64(nil, uint64(t.Addr)))
		}
	}
	f.Add(uint32(itabs[0].Addr-types.Start), uint8(8), le.AppendUint64(nil, uint64(itabs[0].Interface)))
	f.Fuzz(func(t *testing.T, start uint32, skip uint8, patch []byte) {
		at := (types.Start + Addr(start)%(types.End-types.Start)) &^ 7
		place := b.bytesFrom(at + Addr(skip))
		defer copy(place, slices.Clone(place[:min(len(place), len(patch))]))
		copy(place, patch)

		for a := at; a < at+256; a += 8 {
			b.Itab(a)
			typ, err := b.Type(a)
			if err != nil {
				continue
			}
			fields, _ := typ.Fields()
			if i := slices.IndexFunc(fields, func(f Field) bool { return f.Offset > typ.Size }); i >= 0 {
				t.Fatalf("%+v lies outside %+v", fields[i], typ)
			}
			_, _ = typ.Elem()
			_, _ = typ.Results()
			budget := maxTypeCount
			_, _ = b.varType(a, 0, &budget)
			typ.Methods()
			typ.InterfaceMethods()
			typ.Parameters()
			typ.Package()
		}
		// The scans are slow, so they stop there, and see only some inputs.
		b.layout.Types.End = min(types.End, at+256)
		defer func() { b.layout.Types = types }()
		if start%16 == 0 {
			b.MethodTypes()
			b.Itabs()
			for range b.NamedTypes() {
			}
		}
	})
}
