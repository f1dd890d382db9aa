package cfi

import (
	"testing"

	"github.com/probe/probe/internal/fixture"
)

// exercise applies whatever rules the sections yield, to a stack of their bytes.
func exercise(t *testing.T, s Sections, pc uint64) {
	table := New(s)
	ranges := table.Ranges()
	if len(ranges) > len(s.EHFrame)+len(s.DebugFrame) {
		t.Fatalf("%d ranges", len(ranges))
	}
	pcs := []uint64{pc}
	for i, r := range ranges {
		if r.Start >= r.End || i > 0 && ranges[i-1].End > r.Start {
			t.Fatalf("ranges are out of order: %x", ranges)
		}
		pcs = append(pcs, r.Start, r.End-1)
	}
	for _, pc := range pcs[:min(len(pcs), 100)] {
		r, ok := table.At(pc)
		if !ok {
			continue
		}
		if d, _ := table.find(pc); !d.Contains(pc) {
			t.Fatalf("the rule at %#x is from %x", pc, d.Range)
		}
		f := Frame{PC: pc, Known: 1<<NumRegisters - 1}
		if r.Step(&f, Memory{Bytes: s.EHFrame}) != nil && f.PC != pc {
			t.Fatal("a step that failed moved the frame")
		}
	}
}

func FuzzSections(f *testing.F) {
	for _, flags := range [][]string{nil, {"-fno-asynchronous-unwind-tables"}} {
		s := sectionsOf(f, fixture.BuildNative(f, "frames", flags...))
		pc := New(s).Ranges()[2].Start
		f.Add(s.EHFrame, s.EHFrameHdr, s.DebugFrame, s.EHFrameAddr, s.EHFrameHdrAddr, pc)
		for cut := 1; cut < 64; cut++ {
			part := func(b []byte) []byte { return b[:len(b)*cut/64] }
			f.Add(part(s.EHFrame), part(s.EHFrameHdr), part(s.DebugFrame), s.EHFrameAddr, s.EHFrameHdrAddr, pc)
		}
	}
	f.Fuzz(func(t *testing.T, eh, hdr, debug []byte, ehAddr, hdrAddr, pc uint64) {
		exercise(t, Sections{[]string{"amd64", "arm64"}[pc%2], eh, hdr, debug, ehAddr, hdrAddr}, pc)
	})
}

func FuzzProgram(f *testing.F) {
	for _, program := range badPrograms {
		f.Add(program[:min(len(program), 64)])
	}
	for _, c := range expressions {
		f.Add(returning(c.code))
	}
	f.Fuzz(func(t *testing.T, program string) { exercise(t, withProgram(program), codeStart+1) })
}
