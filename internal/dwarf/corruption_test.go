package dwarf

import (
	"math/rand/v2"
	"os"
	"testing"

	"github.com/probe/probe/internal/fixture"
)

// exercise reads about sample functions of a file that may be damaged, and checks
// the promises that callers index by. It reports whether the file opened.
func exercise(t *testing.T, path string, sample int) bool {
	b, err := Open(path)
	if err != nil {
		return false
	}
	exerciseBinary(t, b, sample)
	return true
}

func exerciseBinary(t *testing.T, b *Binary, sample int) {
	defer b.Close()
	funcs := b.Funcs()
	for i := range funcs {
		f := &funcs[i]
		if len(b.Code(f)) == 0 || i > 0 && funcs[i-1].End > f.Entry {
			t.Fatalf("%+v has no code, or overlaps the function before", f)
		}
		if i%(len(funcs)/sample+1) != 0 {
			continue
		}
		ParseName(f.Name)
		b.Position(f)
		calls, locator := b.InlinedCalls(f), b.Locator(f)
		b.LastLines(nil, f, len(calls))
		for i, call := range calls {
			if call.Parent < -1 || call.Parent >= i {
				t.Fatalf("call %d of %s has parent %d", i, f.Name, call.Parent)
			}
		}
		for _, pc := range []Addr{f.Entry, f.Entry + (f.End-f.Entry)/2, f.End - 1} {
			b.SPDelta(f, pc)
			if call, _ := locator.At(pc); call < -1 || call >= len(calls) || len(b.Frames(pc)) == 0 {
				t.Fatalf("%s at %#x: call %d of %d, frames %v", f.Name, pc, call, len(calls), b.Frames(pc))
			}
		}
	}
	b.Symbol("runtime.allgs")
	b.FrameTables()
	for _, im := range b.Imports() {
		if im.Stub != (Range{}) && !b.isCode(im.Stub) {
			t.Fatalf("the stub of %+v is not code", im)
		}
	}
	b.Itabs()
	types := b.Layout().Types
	for a := types.Start; a < types.End; a += 8 * 13 {
		if typ, err := b.Type(a); err == nil {
			_, _ = typ.Elem()
			_, _ = typ.Fields()
			typ.Methods()
			typ.InterfaceMethods()
			typ.Parameters()
			typ.Package()
		}
	}
}

func TestCorruptionIsHarmless(t *testing.T) {
	const allocationLimit = 64 << 20
	for name, c := range map[string]struct {
		path   string
		rounds int
	}{
		"go":     {fixture.Build(t, "symbols", fixture.Mode{Flags: []string{"-buildmode=pie", "-ldflags=-w"}}), 80},
		"go1.19": {fixture.Build(t, "symbols", fixture.Stripped.On("1.19")), 80},
		"dwarf4": {compileC(t, "gcc", "-gdwarf-4"), 500},
		"dwarf5": {compileC(t, "gcc", "-gdwarf-5"), 500},
		"c++":    {compileCxx(t, "g++", "-g"), 200},
		"arm64":  {compileC(t, "aarch64-linux-gnu-gcc", "-s"), 300},
	} {
		t.Run(name, func(t *testing.T) {
			data := read(t, c.path)
			type area struct{ start, size int }
			areas := []area{{0, 1024}, {int(le.Uint64(data[atSectionTable:])), sectionHeaderSize * int(data[atSectionCount])}}
			for _, s := range openELF(t, c.path).Sections {
				if a := (area{int(s.Offset), int(s.FileSize)}); a.size > 0 && a.start+a.size <= len(data) {
					// Headers decide the most, and the pclntab is read the most.
					areas = append(areas, a, area{a.start, min(a.size, 128)})
					if s.Name == ".gopclntab" {
						areas = append(areas, a, a, a, a, a, a, a, a)
					}
				}
			}
			path := write(t, data)
			random := rand.New(rand.NewPCG(3, 4))
			opened, damaged := 0, make([]byte, len(data))
			for round := range c.rounds {
				copy(damaged, data)
				for range 3 {
					a := areas[random.IntN(len(areas))]
					for range 1 + a.size/2000 {
						at := damaged[a.start+random.IntN(a.size):]
						value := []byte{0, 0x7f, 0x80, 0xff, byte(random.Uint32())}[random.IntN(5)]
						for i := range min(len(at), 1<<random.IntN(4)) {
							at[i] = value
						}
					}
				}
				overwrite(t, path, damaged)
				used := allocated(func() {
					if exercise(t, path, 300) {
						opened++
					}
				})
				if used > allocationLimit {
					t.Fatalf("round %d allocated %d bytes", round, used)
				}
			}
			if opened < c.rounds/4 || opened == c.rounds {
				t.Errorf("%d of %d files opened, so either refusing or reading is hardly tested", opened, c.rounds)
			}
		})
	}
}

// overwrite does not truncate first, which makes some file systems flush.
func overwrite(t *testing.T, path string, data []byte) {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if _, err := f.Write(data); err != nil {
		t.Fatal(err)
	}
	if err := f.Truncate(int64(len(data))); err != nil {
		t.Fatal(err)
	}
}

func FuzzOpen(f *testing.F) {
	f.Add([]byte("#!/bin/sh\n"))
	f.Add([]byte("\x7fELF\x02\x01\x01"))
	for _, flag := range []string{"-gdwarf-4", "-gdwarf-5", "-gz"} {
		f.Add(read(f, compileC(f, "gcc", "-g", flag)))
	}
	f.Add(read(f, fixture.Build(f, "symbols", fixture.Stripped)))
	path := write(f, nil)
	f.Fuzz(func(t *testing.T, data []byte) {
		overwrite(t, path, data)
		exercise(t, path, 100)
	})
}
