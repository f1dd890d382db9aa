package goruntime

import (
	"flag"
	"strings"
	"testing"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/fixture"
)

var everyNth = flag.Int("nth", 5, "compare the proofs for every nth function with DWARF")

func TestErrorResultsProvedWhenStrippedAgreeWithDWARF(t *testing.T) {
	t.Parallel()
	for _, mode := range []fixture.Mode{fixture.Default, fixture.Default.On("1.19"), forArm64(fixture.PIE)} {
		t.Run(mode.Name, func(t *testing.T) {
			t.Parallel()
			openValues, step, sample, tenths := openLarge, *everyNth, 100, 6
			if strings.HasSuffix(mode.Name, "arm64") && step > 1 {
				// Compiling net/http once more would take longer than all the rest. Without
				// it, most errors come from interfaces and system calls, and have no proof.
				openValues = func(t testing.TB, mode fixture.Mode) *dwarf.Binary { return open(t, built(t, "values", mode)) }
				step, sample, tenths = 1, 50, 3
			}
			fullMode, strippedMode := twins(mode)
			full, stripped := openValues(t, fullMode), openValues(t, strippedMode)
			declared, proved := NewSignatures(full), NewSignatures(stripped)
			withError, found := 0, 0
			for i := 0; i < len(stripped.Funcs()); i += step {
				f := &stripped.Funcs()[i]
				twins := full.Lookup(f.Name)
				if len(twins) != 1 || f.Flags&dwarf.FuncABIWrapper != 0 {
					continue
				}
				call, err := declared.convention(twins[0])
				if err != nil || call.resultMissing {
					continue // the answer would not come from DWARF
				}
				want, has := declared.ErrorResult(twins[0])
				got, ok := proved.ErrorResult(f)
				if ok && (!has || got != want) {
					t.Errorf("%s: proved an error at %+v, and DWARF says %+v, %t", f.Name, got, want, has)
				}
				if has {
					withError++
				}
				if ok {
					found++
				}
			}
			t.Logf("proved %d of %d", found, withError)
			if withError < sample || found < withError*tenths/10 {
				t.Errorf("proved only %d of %d", found, withError)
			}
		})
	}
}

func TestCapturesOfAStrippedProgramSayHowToRebuild(t *testing.T) {
	bin := open(t, built(t, "values", fixture.Stripped))
	_, _, err := NewSignatures(bin).Captures(bin.Lookup("main.numbers")[0])
	if err == nil || !strings.Contains(err.Error(), "rebuild it without -w") {
		t.Errorf("the error is %v", err)
	}
}

func BenchmarkErrorResultWithoutDWARF(b *testing.B) {
	bin := openLarge(b, fixture.Stripped)
	f := bin.Lookup("net/http.readRequest")[0]
	for b.Loop() {
		NewSignatures(bin).ErrorResultWithoutDWARF(f)
	}
}
