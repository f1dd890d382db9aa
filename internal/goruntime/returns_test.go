package goruntime

import (
	"flag"
	"strings"
	"testing"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/fixture"
)

var everyNth = flag.Int("nth", 5, "compare the proofs for every nth function with DWARF")

func openValues(t testing.TB, mode fixture.Mode) *dwarf.Binary {
	t.Helper()
	bin, err := dwarf.Open(fixture.Build(t, "values", mode))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = bin.Close() })
	return bin
}

func TestErrorResultsProvedWhenStrippedAgreeWithDWARF(t *testing.T) {
	for _, release := range []string{"", "1.19"} {
		t.Run("go"+release, func(t *testing.T) {
			full, stripped := openValues(t, fixture.Default.On(release)), openValues(t, fixture.Stripped.On(release))
			declared, proved := NewSignatures(full), NewSignatures(stripped)
			withError, found := 0, 0
			for i := 0; i < len(stripped.Funcs()); i += *everyNth {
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
			if withError < 100 || found < withError*6/10 {
				t.Errorf("proved only %d of %d", found, withError)
			}
		})
	}
}

func TestCapturesOfAStrippedProgramSayHowToRebuild(t *testing.T) {
	bin := openValues(t, fixture.Stripped)
	_, _, err := NewSignatures(bin).Captures(bin.Lookup("main.numbers")[0])
	if err == nil || !strings.Contains(err.Error(), "rebuild it without -w") {
		t.Errorf("the error is %v", err)
	}
}

func BenchmarkErrorResultWithoutDWARF(b *testing.B) {
	bin := openValues(b, fixture.Stripped)
	f := bin.Lookup("net/http.readRequest")[0]
	for b.Loop() {
		NewSignatures(bin).ErrorResultWithoutDWARF(f)
	}
}
