package goruntime

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/fixture"
)

var everyNth = flag.Int("nth", 5, "compare the proofs for every nth function with DWARF")

// proveErrors checks the proofs for a sample of a stripped program's functions. It
// returns how many have an error result by the twin's DWARF, and how many by proof.
func proveErrors(t *testing.T, full, stripped *dwarf.Binary, step int) (withError, found int) {
	declared, proved := NewSignatures(full), NewSignatures(stripped)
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
	t.Logf("proved %d of %d on %s", found, withError, full.Arch)
	return withError, found
}

func TestErrorResultsProvedWhenStrippedAgreeWithDWARF(t *testing.T) {
	fixture.Slow(t)
	t.Parallel()
	for _, mode := range []fixture.Mode{fixture.Default, fixture.Default.On("1.19")} {
		t.Run(mode.Name, func(t *testing.T) {
			t.Parallel()
			full, stripped := twins(mode)
			if withError, found := proveErrors(t, openLarge(t, full), openLarge(t, stripped), *everyNth); withError < 100 || found < withError*6/10 {
				t.Errorf("proved only %d of %d", found, withError)
			}
		})
	}
	// Compiling net/http for it would take longer than all the rest, so it gets the
	// small program. It proves less of that than amd64 does, because the compiler's
	// scratch register there is the one after the results.
	t.Run("arm64", func(t *testing.T) {
		t.Parallel()
		prove := func(mode fixture.Mode) int {
			if *everyNth == 1 {
				mode.Flags = append(slices.Clone(mode.Flags), "-tags=large")
			}
			full, stripped := twins(mode)
			_, found := proveErrors(t, open(t, built(t, "values", full)), open(t, built(t, "values", stripped)), 1)
			return found
		}
		if found, native := prove(forArm64(fixture.PIE)), prove(fixture.Default); native < 10 || found < native/2 {
			t.Errorf("proved %d, and %d on %s", found, native, runtime.GOARCH)
		}
	})
}

func TestProofsDoNotTakeOtherPackagesForTheRuntime(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for name, text := range map[string]string{
		"go.mod": "module panics\ngo 1.18\n",
		"check/check.go": `package check
//go:noinline
func Bad(n int) bool { return n < 0 }`,
		"main.go": `package main
import "panics/check"
type bad struct{}
func (bad) Error() string { return "bad" }
//go:noinline
func validate(n int) error {
	if check.Bad(n) {
		return bad{}
	}
	return nil
}
func main() { println(validate(1)) }`,
	} {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	bin := open(t, fixture.BuildDir(t, dir, fixture.Stripped))
	if slot, ok := NewSignatures(bin).ErrorResult(bin.Lookup("main.validate")[0]); !ok || slot != (ErrorSlot{}) {
		t.Errorf("the error is at %+v, %t; want the first register", slot, ok)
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
