package goruntime

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/fixture"
)

// readByLayout returns the code that ReadLayout decodes, and the data that it
// refers to.
func readByLayout(bin *dwarf.Binary) (areas []dwarf.Range) {
	for _, name := range []string{"malg", "allgadd", "morestack", "load_g", "goroutineheader"} {
		code, err := decode(bin, "runtime."+name)
		if err != nil {
			continue
		}
		areas = append(areas, dwarf.Range{Start: code.Entry, End: code.Entry + dwarf.Addr(len(code.Code))})
		for _, in := range code.Insts {
			if t, err := bin.Type(in.Ref); err == nil && t.Name == "runtime.g" {
				areas = append(areas, dwarf.Range{Start: t.Addr, End: t.Addr + 2048}) // its fields follow
				for _, field := range must(t.Fields())[:8] {
					areas = append(areas, dwarf.Range{Start: field.Type, End: field.Type + 256})
				}
			} else if len(shortStrings(bin, in.Ref)) > gPreempted {
				areas = append(areas, dwarf.Range{Start: in.Ref, End: in.Ref + 256})
			}
		}
	}
	return areas
}

// FuzzReadLayout changes the file under an open binary, which sees that at once.
func FuzzReadLayout(f *testing.F) {
	type place struct {
		bin  *dwarf.Binary
		file *os.File
		dwarf.Range
	}
	var places []place
	for _, mode := range []fixture.Mode{fixture.Default, forArm64(fixture.PIE)} {
		file := must(os.Create(filepath.Join(f.TempDir(), "copy")))
		defer file.Close()
		must(file.Write(must(os.ReadFile(built(f, "reexec", mode)))))
		bin := open(f, file.Name())
		for _, area := range readByLayout(bin) {
			places = append(places, place{bin, file, area})
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 4 * len(places) {
		f.Add(uint8(i%len(places)), uint16(random.Uint32()), binary.LittleEndian.AppendUint64(nil, random.Uint64()>>random.IntN(64)))
	}
	f.Fuzz(func(t *testing.T, which uint8, skip uint16, patch []byte) {
		p := places[int(which)%len(places)]
		at := p.Start + dwarf.Addr(skip)%(p.End-p.Start)
		offset, _ := p.bin.Offset(at)
		original := slices.Clone(p.bin.Bytes(at, min(len(patch), int(p.End-at))))
		must(p.file.WriteAt(patch[:len(original)], int64(offset)))
		defer func() { must(p.file.WriteAt(original, int64(offset))) }()

		if fn := p.bin.FuncAt(at); fn != nil && skip%8 == 0 {
			signatures := NewSignatures(p.bin)
			if slot, ok := signatures.ErrorResultWithoutDWARF(fn); ok && (slot.Register < 0 || slot.Register+2 > len(signatures.Integers)) {
				t.Errorf("%s has an error at %+v", fn.Name, slot)
			}
		}
		l, err := ReadLayout(p.bin)
		if err != nil {
			if !errors.Is(err, ErrUnknownLayout) {
				t.Error(err)
			}
			return
		}
		if l.GBytes() > maxStruct+8 {
			t.Fatalf("a g has %d bytes", l.GBytes())
		}
		g := make([]byte, l.GBytes())
		binary.LittleEndian.PutUint32(g[l.G.Status:], gWaiting)
		l.WaitReason(l.DecodeG(g).WaitReason)
	})
}
