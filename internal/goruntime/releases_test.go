package goruntime

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/fixture"
)

func wantRefusal(t *testing.T, bin *dwarf.Binary, words ...string) {
	t.Helper()
	l, err := ReadLayout(bin)
	if l != nil || !errors.Is(err, ErrUnknownLayout) {
		t.Fatalf("got %+v, %v", l, err)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q does not say %q", err, word)
		}
	}
}

func TestUnknownReleaseIsUsedOnlyAsFarAsItIsConfirmed(t *testing.T) {
	t.Parallel()
	path := built(t, "reexec", fixture.Default)
	known := open(t, path)
	future := bytes.ReplaceAll(must(os.ReadFile(path)), []byte(known.Go.Version), []byte("go1.99"+known.Go.Version[len("go1.99"):]))
	reopen := func(t *testing.T, data []byte) *dwarf.Binary {
		path := filepath.Join(t.TempDir(), "future")
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		return open(t, path)
	}
	bin := reopen(t, future)
	if l, err := ReadLayout(bin); !reflect.DeepEqual(l, must(ReadLayout(known))) {
		t.Errorf("with only another version, the layout is %+v, %v", l, err)
	}
	if warnings := strings.Join(bin.Warnings(), "\n"); !strings.Contains(warnings, "built with Go 1.99") || len(known.Warnings()) > 0 {
		t.Errorf("the warnings are %q, and were %q", warnings, known.Warnings())
	}

	at := func(data []byte, symbol string) []byte {
		addr, _ := known.Symbol(symbol)
		offset, ok := known.Offset(addr)
		if !ok {
			t.Fatalf("%s is not in the file", symbol)
		}
		return data[offset:]
	}
	rename := func(old, new string) func([]byte) {
		return func(data []byte) { copy(data, bytes.ReplaceAll(data, []byte(old), []byte(new))) }
	}
	for cause, edit := range map[string]func([]byte){
		"function table cannot be read": func(data []byte) { at(data, "runtime.pclntab")[0] = 0xf2 },
		"descriptors cannot be found": func(data []byte) {
			tail := at(data, "runtime.firstmoduledata")[8*35:][:8*24]
			copy(tail[8*10:], tail)
			clear(tail[:8*10])
		},
		"no field atomicstatus":       rename("\x0catomicstatus", "\x0cpackedstatus"),
		"no field lr":                 rename("\x02lr", "\x02ra"),
		"does not start with g0":      rename("\x02g0", "\x02g1"),
		"no function runtime.allgadd": rename("runtime.allgadd\x00", "runtime.allgput\x00"),
		"numbers the states": func(data []byte) {
			names := at(data, "runtime.gStatusStrings")
			copy(names[16*gRunning:], names[16*gRunnable:][:16*5])
		},
	} {
		t.Run(cause, func(t *testing.T) {
			data := bytes.Clone(future)
			edit(data)
			bin := reopen(t, data)
			wantRefusal(t, bin, cause, "Go 1.99", "a newer probe")
			if len(bin.Lookup("main.main")) != 1 {
				t.Error("its functions have no names")
			}
		})
	}
}

func TestProgramsWithoutTheRegisterABIHaveNoLayout(t *testing.T) {
	switch mode := forArm64(fixture.Stripped); {
	case mode.Before("1.18"):
		for _, mode := range []fixture.Mode{fixture.Default, fixture.Stripped, mode} {
			wantRefusal(t, open(t, built(t, "reexec", mode)), "built with Go "+fixture.Release, "rebuild it with Go 1.18")
		}
	case mode.Before("1.19"):
		mode.Env = append(mode.Env, "GOEXPERIMENT=noregabi")
		wantRefusal(t, open(t, built(t, "reexec", mode)), "does not pass arguments in registers")
	default:
		t.Skip("only Go 1.18 and older can build one; make test-matrix has those")
	}
}
