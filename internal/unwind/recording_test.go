package unwind

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/process"
)

// Debian's cross compiler for arm64, and where it keeps that C library.
const crossCC, crossRoot = "aarch64-linux-gnu-gcc", "/usr/aarch64-linux-gnu"

// sample is a stack that a fixture printed with testdata/frames/record.h.
type sample struct {
	scene string
	regs  Registers
	stack Stack
	// truth is the program's own account, in return addresses. Where that stops
	// short, callers is what it said further out, beforehand.
	truth, callers []process.Addr
}

// recording is a run of a fixture, which can be unwound on any host.
type recording struct {
	*Unwinder
	modules []module
	samples []sample
}

// record runs a program, under qemu if it is for another architecture.
func record(t testing.TB, path, arch string, qemuFlags ...string) *recording {
	cmd := exec.Command(path)
	if arch != runtime.GOARCH {
		cmd = exec.Command(fixture.Tool(t, "qemu-aarch64-static"), append(qemuFlags, "-L", crossRoot, path)...)
	}
	cmd.Dir = t.TempDir()
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v", cmd, err)
	}
	r := new(recording)
	var s *sample
	var callers []process.Addr
	var executable module
	for line := range strings.Lines(string(out)) {
		label, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch label {
		case "sample":
			r.samples = append(r.samples, sample{scene: rest, callers: callers})
			s = &r.samples[len(r.samples)-1]
		case "registers":
			values := addresses(t, rest)
			s.regs = Registers{PC: values[0], Known: 1<<32 - 1}
			for i, v := range values[1:] {
				s.regs.Values[i] = uint64(v)
			}
			s.stack.Base = values[1+map[string]int{"amd64": 7, "arm64": 31}[arch]]
		case "stack":
			s.stack.Bytes, _ = hex.DecodeString(rest)
		case "truth":
			s.truth = addresses(t, rest)
		case "callers":
			callers = addresses(t, rest)
		case "map":
			if m, ok := mapped(t, rest); ok {
				if r.modules = append(r.modules, m); m.Binary != nil && m.Path == path {
					executable = m
				}
			}
		}
	}
	r.Unwinder = newUnwinder(executable, r.find)
	return r
}

func addresses(t testing.TB, text string) (all []process.Addr) {
	for field := range strings.FieldsSeq(text) {
		n, err := strconv.ParseUint(field, 16, 64)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, process.Addr(n))
	}
	return all
}

// mapped opens the code that a line of /proc/PID/maps names.
func mapped(t testing.TB, line string) (m module, ok bool) {
	fields := append(strings.Fields(line), "")
	numbers := addresses(t, strings.Replace(fields[0], "-", " ", 1)+" "+fields[2])
	m.start, m.end = numbers[0], numbers[1]
	if !strings.Contains(fields[1], "x") || !filepath.IsAbs(fields[5]) {
		return m, strings.Contains(fields[1], "x")
	}
	b, err := dwarf.Open(fields[5])
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { b.Close() })
	linked, _ := b.Addr(dwarf.Offset(numbers[2]))
	m.Binary, m.bias = b, m.start-process.Addr(linked)
	return m, true
}

func (r *recording) find(pc process.Addr) (module, bool) {
	for _, m := range r.modules {
		if m.start <= pc && pc < m.end {
			return m, true
		}
	}
	return module{}, false
}

func (r *recording) name(pc process.Addr) string {
	if m, _ := r.find(pc); m.Binary != nil {
		if f := m.FuncAt(m.linked(pc)); f != nil {
			return f.Name
		}
	}
	return ""
}

func (r *recording) describe(pcs []process.Addr) (text string) {
	for _, pc := range pcs {
		text += fmt.Sprintf("\n\t%x %s", pc, cmp.Or(r.name(pc), "?"))
	}
	return text
}

func (r *recording) scene(t testing.TB, name string) (samples []sample) {
	for _, s := range r.samples {
		if s.scene == name {
			samples = append(samples, s)
		}
	}
	if samples == nil {
		t.Fatalf("no sample of %s", name)
	}
	return samples
}

// recordC builds testdata/frames and runs it.
func recordC(t testing.TB, arch string, flags ...string) *recording {
	if arch == runtime.GOARCH {
		return record(t, fixture.BuildNative(t, "frames", flags...), arch)
	}
	path := filepath.Join(t.TempDir(), "frames")
	flags = append([]string{"-O2", "-fomit-frame-pointer", "-o", path, filepath.Join(fixture.Dir("frames"), "main.c")}, flags...)
	if out, err := exec.Command(fixture.Tool(t, crossCC), flags...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return record(t, path, arch)
}

// eachArch runs a test for the host's architecture and for arm64.
func eachArch(t *testing.T, test func(t *testing.T, arch string)) {
	t.Parallel()
	for _, arch := range slices.Compact([]string{runtime.GOARCH, "arm64"}) {
		t.Run(arch, func(t *testing.T) {
			t.Parallel()
			test(t, arch)
		})
	}
}
