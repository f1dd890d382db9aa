package dwarf

import (
	"os"
	"reflect"
	"runtime"
	"strings"
	"testing"
)

func TestOwnTableReadsAsTheRuntimeReadsIt(t *testing.T) {
	b := open(t, os.Args[0])
	var funcs []Func
	var bias Addr
	for _, f := range b.Funcs() {
		if strings.HasSuffix(f.Name, "/dwarf.ParseName") {
			bias = Addr(reflect.ValueOf(ParseName).Pointer()) - f.Entry
		}
		// The runtime prints type arguments as "[...]".
		if f.record != 0 && !strings.Contains(f.Name, "[") {
			funcs = append(funcs, f)
		}
	}
	if len(funcs) < 1000 {
		t.Fatalf("%d functions: %v", len(funcs), b.Warnings())
	}
	inlined := 0
	for _, f := range funcs {
		pc := (f.Entry + f.End) / 2
		got, want := b.Frames(pc)[0], runtime.FuncForPC(uintptr(pc+bias))
		file, line := want.FileLine(uintptr(pc + bias))
		// The runtime takes the first name, at offset 0, for none.
		sameName := got.Function == want.Name() || got.Function == b.pclntab.name(0) || strings.Contains(got.Function, "[")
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
