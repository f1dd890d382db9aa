package endpoint

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/pprof/profile"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/fixture"
)

// optimised builds a program with a profile in which every call of some functions is
// hot, and checks that the compiler inlined them. Only their packages are given the
// profile, since go build -pgo would compile the whole standard library again.
func optimised(t *testing.T, program string, mode fixture.Mode, hot ...string) string {
	if mode.Before("1.21") {
		t.Skip("profile-guided optimisation needs Go 1.21")
	}
	plain := must(dwarf.Open(fixture.Build(t, program, mode)))
	defer plain.Close()
	hot = slices.DeleteFunc(hot, func(name string) bool { return len(plain.Lookup(name)) == 0 })

	p := &profile.Profile{SampleType: []*profile.ValueType{{Type: "samples", Unit: "count"}}}
	location := func(f dwarf.Frame) *profile.Location {
		fn := &profile.Function{ID: uint64(len(p.Function) + 1), Name: f.Function, StartLine: int64(f.StartLine)}
		l := &profile.Location{ID: fn.ID, Line: []profile.Line{{Function: fn, Line: int64(f.Line)}}}
		p.Function, p.Location = append(p.Function, fn), append(p.Location, l)
		return l
	}
	addCall := func(caller dwarf.Frame, callee string) {
		stack := []*profile.Location{location(dwarf.Frame{Function: callee, StartLine: 1, Line: 1}), location(caller)}
		p.Sample = append(p.Sample, &profile.Sample{Location: stack, Value: []int64{1}})
	}
	for _, fn := range plain.Funcs() {
		insts, _ := disasm.DecodeFor(plain.Arch, nil, plain.Code(&fn), fn.Entry)
		for _, in := range insts {
			if in.Op != disasm.Call {
				continue
			}
			if callee := plain.FuncAt(in.Target); callee != nil && slices.Contains(hot, callee.Name) {
				addCall(plain.Frames(in.Addr)[0], callee.Name)
			}
		}
	}
	path := saveProfile(t, p)

	mode.Flags = slices.Clone(mode.Flags)
	for _, name := range hot {
		mode.Flags = append(mode.Flags, "-gcflags="+dwarf.ParseName(name).Package+"=-pgoprofile="+path)
	}
	exe := fixture.Build(t, program, mode)
	built := must(dwarf.Open(exe))
	defer built.Close()
	inlined := findInlined(built)
	for _, name := range hot {
		if len(inlined[name]) == 0 {
			t.Fatalf("%s was not inlined", name)
		}
	}
	return exe
}

// saveProfile names a file by its content. The path is among the compiler's flags, so with a new
// one in each run, Go's build cache could not keep net/http or anything that imports it.
func saveProfile(t *testing.T, p *profile.Profile) string {
	var content bytes.Buffer
	if err := p.Write(&content); err != nil {
		t.Fatal(err)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = t.TempDir()
	}
	path := filepath.Join(cache, fmt.Sprintf("probe-test-%x.pprof", sha256.Sum256(content.Bytes())))
	partial := fmt.Sprint(path, os.Getpid()) // another run may be reading the file
	if err := errors.Join(os.MkdirAll(cache, 0o755), os.WriteFile(partial, content.Bytes(), 0o644), os.Rename(partial, path)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestInlinedHTTP(t *testing.T) {
	fixture.NeedKernel(t)
	fixture.Slow(t)
	t.Parallel()
	testHTTP(t, optimised(t, "served", fixture.Stripped, serveHTTP, http1Writer.end, bundledWriter.end, internalWriter.end))
}

// The newest grpc-go has a handleStream that is too large to inline.
func TestInlinedGRPCAndExternalHTTP2(t *testing.T) {
	fixture.NeedKernel(t)
	fixture.Slow(t)
	t.Parallel()
	testGRPCAndExternalHTTP2(t, optimised(t, "servedrpc", oldGRPC, handleStream, externalWriter.end))
}
