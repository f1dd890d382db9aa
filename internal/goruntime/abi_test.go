package goruntime

import (
	"testing"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/fixture"
)

// The compiler records for the runtime how large each function's arguments are and
// where each lies, which depends on which of them are in registers.
func TestArm64ArgumentsArePlacedAsTheCompilerRecords(t *testing.T) {
	t.Parallel()
	bin := open(t, built(t, "values", forArm64(fixture.PIE)))
	signatures := NewSignatures(bin)
	total, confirmed, differing := 0, 0, 0
	for i := range bin.Funcs() {
		f := &bin.Funcs()[i]
		if signatures.checkConvention(f) != nil || dwarf.ParseName(f.Name).Generic {
			continue
		}
		sig, err := signatures.reader.Read(f)
		if err != nil {
			continue
		}
		fits := func(arch string) bool {
			params, _, size := abiOf(arch).assignFrame(sig)
			return signatures.confirms(f, params, size)
		}
		total++
		switch own, other := fits("arm64"), fits("amd64"); {
		case own && !other:
			differing++
			fallthrough
		case own:
			confirmed++
		case other:
			t.Errorf("%s fits only the registers of amd64", f.Name)
		}
	}
	// DWARF omits some blank parameters.
	if total < 1000 || confirmed < total*9/10 || differing == 0 {
		t.Errorf("%d of %d signatures fit, and %d of them not on amd64", confirmed, total, differing)
	}
	// Nine words of results fill the registers of amd64, and leave room on arm64.
	if slot, ok := signatures.ErrorResult(bin.Lookup("main.crowded")[0]); !ok || slot != (ErrorSlot{Register: 9}) {
		t.Errorf("the error of main.crowded is at %+v, %t", slot, ok)
	}
}
