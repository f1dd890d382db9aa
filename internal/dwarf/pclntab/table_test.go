package pclntab

import (
	"debug/elf"
	"io"
	"os"
	"reflect"
	"runtime"
	"strings"
	"testing"
)

// Package dwarf tests this one on other releases and build modes, and on damage.

// segments is an Image without relocations.
type segments []Segment

func (all segments) SegmentAt(addr uint64) Segment {
	for _, s := range all {
		if addr-s.Start < uint64(len(s.Data)) {
			return s
		}
	}
	return Segment{}
}

func (all segments) Pointer(addr uint64) (uint64, bool) {
	if data := bytesFrom(all, addr); len(data) >= 8 {
		return le.Uint64(data), true
	}
	return 0, false
}

// ownTable reads the table of the test's own executable.
func ownTable(t *testing.T) *Table {
	f, err := elf.Open(os.Args[0])
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	var image segments
	for _, p := range f.Progs {
		data, err := io.ReadAll(p.Open())
		if err != nil {
			t.Fatal(err)
		}
		if p.Type == elf.PT_LOAD {
			image = append(image, Segment{p.Vaddr, data, p.Flags&elf.PF_X != 0})
		}
	}
	for _, s := range image {
		if i := FindModule(image, s.Data); i >= 0 {
			table, _, err := Read(image, s.Start+uint64(i))
			if err != nil {
				t.Fatal(err)
			}
			return table
		}
	}
	t.Fatal("there is no module data")
	return nil
}

func TestOwnTableReadsAsTheRuntimeReadsIt(t *testing.T) {
	table := ownTable(t)
	var funcs []Func
	var bias uint64
	err := table.EachFunc(func(f Func) {
		if strings.HasSuffix(f.Name, "/pclntab.ownTable") {
			bias = uint64(reflect.ValueOf(ownTable).Pointer()) - f.Entry
		}
		// The runtime prints type arguments as "[...]".
		if f.Record != 0 && !strings.Contains(f.Name, "[") {
			funcs = append(funcs, f)
		}
	})
	if err != nil || len(funcs) < 1000 {
		t.Fatalf("%d functions: %v", len(funcs), err)
	}
	inlined := 0
	for _, f := range funcs {
		pc := (f.Entry + f.End) / 2
		got, want := table.Frames(&f, pc)[0], runtime.FuncForPC(uintptr(pc+bias))
		file, line := want.FileLine(uintptr(pc + bias))
		// The runtime takes the first name, at offset 0, for none.
		sameName := got.Function == want.Name() || got.Function == table.name(0) || strings.Contains(got.Function, "[")
		if got.File != file || got.Line != line || !sameName {
			t.Fatalf("at %#x got %+v, want %s at %s:%d", pc, got, want.Name(), file, line)
		}
		if got.Inlined {
			inlined++
		}
	}
	if inlined < 100 {
		t.Errorf("only %d of %d frames were inlined", inlined, len(funcs))
	}
}
