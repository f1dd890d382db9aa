package dwarf

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/probe/probe/internal/fixture"
)

// The matrix runs this on releases before Go 1.18.
func TestOldReleasesHaveFunctionsLinesAndFrameSizes(t *testing.T) {
	t.Parallel()
	modes := []fixture.Mode{fixture.Default, fixture.Stripped, fixture.Distro}
	if !fixture.Default.Before("1.18") {
		modes = modes[1:2] // enough to keep the fixture right
	}
	for _, mode := range modes {
		t.Run(mode.Name, func(t *testing.T) {
			path := fixture.Build(t, "aged", mode)
			var want truth
			if err := json.Unmarshal(run(t, path), &want); err != nil {
				t.Fatal(err)
			}
			for _, b := range []*Binary{open(t, path), open(t, edited(t, path, dropSections))} {
				if b.HasOldPclntab() != mode.Before("1.18") || b.Go.Version != want.Version || b.Go.Module != "example.com/fixtures" || len(b.Warnings()) > 0 {
					t.Fatalf("Go: %+v, old: %t, warnings: %q", b.Go, b.HasOldPclntab(), b.Warnings())
				}
				checkStacks(t, b, &want)
				checkFrameSize(t, b, &want)
				checkLocator(t, b, 7)
				for name, flags := range map[string]FuncFlags{
					"main.grind": 0, "main.(*square).Draw": FuncWrapper, "runtime.memmove": FuncAssembly,
					"runtime.systemstack": FuncAssembly | FuncSPWrite, "runtime.goexit": FuncAssembly | FuncTopFrame,
				} {
					if got := only(t, b, name).Flags; got != flags {
						t.Errorf("%s has flags %b, want %b", name, got, flags)
					}
				}
			}
		})
	}
}

// smallText is the code of the programs that smallProgram describes.
var smallText = Range{0x1000, 0x1040}

const smallData = 0x2000

// smallProgram returns the data segment of a program of two functions, "main.f"
// with a frame of 24 bytes on line 7 of "f.go", and "main.g". It has the module
// data and then the table, as the release with that magic number wrote them.
func smallProgram(magic uint32) []byte {
	const header = smallData + 8*modWords
	words := func(values ...Addr) (b []byte) {
		for _, v := range values {
			b = le.AppendUint64(b, uint64(v))
		}
		return b
	}
	halves := func(values ...int) (b []byte) {
		for _, v := range values {
			b = le.AppendUint32(b, uint32(v))
		}
		return b
	}
	names, files := []byte("main.f\x00main.g\x00\x00\x00"), []byte("f.go\x00\x00\x00\x00")
	values := []byte{0, 50, 32, 0, 2, 32, 0, 16, 32, 0, 0, 0, 0, 0, 0, 0} // 24, 0 and 7, over 32 bytes
	table := append(halves(int(magic)), 0, 0, 1, 8)
	module := make([]Addr, modWords)
	module[modMinPC], module[modText], module[modText+1] = smallText.Start, smallText.Start, smallText.End

	if magic == magicGo12 {
		const records, namesAt, filesAt, valuesAt, fileListAt = 64, 144, 160, 168, 184
		record := func(entry Addr, name int) []byte {
			return append(words(entry), halves(namesAt+name, 0, 0, valuesAt+1, valuesAt+4, valuesAt+7, 0, 0)...)
		}
		table = slices.Concat(table, words(2, 0x1000, records, 0x1020, records+40, 0x1040, fileListAt),
			record(0x1000, 0), record(0x1020, 7), names, files, values, halves(filesAt))
		module = append(module[oldModShift:], make([]Addr, oldModShift)...)
		module[0], module[1], module[oldModIndex] = header, Addr(len(table)), header+oldHeaderSize
		return append(words(module...), table...)
	}
	fields := func(name int) []byte { return halves(name, 0, 0, 1, 4, 7, 0, 0, 0, 0) }
	records := slices.Concat(halves(0, 24, 0x20, 68, 0x40, 0), halves(0), fields(0), halves(0x20), fields(7))
	if table = append(table, words(2, 1)...); magic == magicGo116 {
		records = slices.Concat(words(0x1000, 40, 0x1020, 88, 0x1040), words(0x1000), fields(0), words(0x1020), fields(7))
	} else {
		table = append(table, words(smallText.Start)...)
	}
	at := Addr(len(table) + 40)
	module[0], module[modFuncNames] = header, header+at
	return slices.Concat(words(module...), table, words(at, at+16, at+24, at+32, at+48), names, words(0), files, values, records)
}

var tableMagics = []uint32{magicGo12, magicGo116, magicGo118, magicGo120}

func TestEveryTableFormatIsRead(t *testing.T) {
	for _, magic := range tableMagics {
		b, err := readSmall(smallProgram(magic))
		if err != nil || len(b.funcs) != 2 || b.funcs[1].Name != "main.g" || b.HasOldPclntab() != (magic >= magicGo116) {
			t.Fatalf("%#x: %+v, %v", magic, b.funcs, err)
		}
		size, _ := b.SPDelta(&b.funcs[0], smallText.Start+9)
		if frame := b.Frames(smallText.Start + 9)[0]; size != 24 || frame.Function != "main.f" || frame.File != "f.go" || frame.Line != 7 {
			t.Errorf("%#x: %+v, with a frame of %d bytes", magic, frame, size)
		}
	}
}
