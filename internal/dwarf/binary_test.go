package dwarf

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/internal/fixture"
)

// Byte positions in the ELF header.
const (
	atType         = 16
	atMachine      = 18
	atSectionTable = 40
	atSegmentCount = 56
	atSectionCount = 60
)

func open(t testing.TB, path string) *Binary {
	t.Helper()
	b, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = b.Close() })
	return b
}

func openELF(t testing.TB, path string) *elf.File {
	t.Helper()
	f, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func read(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func write(t testing.TB, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "program")
	if err := os.WriteFile(path, data, 0o755); err != nil {
		t.Fatal(err)
	}
	return path
}

// edited returns the path of a changed copy of a file.
func edited(t testing.TB, path string, edit func(data []byte)) string {
	t.Helper()
	data := read(t, path)
	edit(data)
	return write(t, data)
}

// rewritten returns the path of a copy of a file that a tool has changed.
func rewritten(t testing.TB, path, tool string, args ...string) string {
	t.Helper()
	path = write(t, read(t, path))
	run(t, fixture.Tool(t, tool), append(args, path)...)
	return path
}

func run(t testing.TB, program string, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, &stderr)
	}
	return out
}

func dropSections(data []byte) {
	clear(data[atSectionTable:][:8])
	clear(data[atSectionCount:][:4])
}

func only(t testing.TB, b *Binary, name string) *Func {
	t.Helper()
	found := b.Lookup(name)
	if len(found) > 1 {
		found = slices.DeleteFunc(found, func(f *Func) bool { return f.Flags&FuncFragment != 0 })
	}
	if len(found) != 1 {
		t.Fatalf("%d functions are called %s, want 1", len(found), name)
	}
	return found[0]
}

func wantWarning(t testing.TB, b *Binary, text string) {
	t.Helper()
	if !slices.ContainsFunc(b.Warnings(), func(w string) bool { return strings.Contains(w, text) }) {
		t.Errorf("warnings are %q, want one with %q", b.Warnings(), text)
	}
}

// allocated returns how many bytes fn allocates, which bounds its peak.
func allocated(fn func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	fn()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// retained returns by how many bytes fn grows the live heap.
func retained(fn func()) int64 {
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	fn()
	runtime.GC()
	runtime.ReadMemStats(&after)
	return int64(after.HeapAlloc) - int64(before.HeapAlloc)
}

func TestRefusalsNameTheCause(t *testing.T) {
	t.Parallel()
	program := compileC(t, "gcc")
	data := read(t, program)
	fifo := filepath.Join(t.TempDir(), "fifo")
	if err := unix.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	sparse := write(t, data)
	if err := os.Truncate(sparse, maxFileSize+1); err != nil {
		t.Fatal(err)
	}
	change := func(edit func([]byte)) string { return edited(t, program, edit) }
	for name, c := range map[string]struct {
		path string
		want error
		text string
	}{
		"missing":      {filepath.Join(t.TempDir(), "none"), os.ErrNotExist, "no such file"},
		"directory":    {t.TempDir(), ErrNotRegular, "path of an executable"},
		"fifo":         {fifo, ErrNotRegular, "path of an executable"},
		"empty":        {write(t, nil), ErrNotELF, "empty"},
		"text":         {write(t, []byte("hello\n")), ErrNotELF, "Linux"},
		"script":       {write(t, []byte("#!/usr/bin/env python3\nprint()\n")), ErrScript, "/usr/bin/env python3"},
		"escapes":      {write(t, []byte("#!\x1b[2J\n")), ErrScript, `\x1b[2J`},
		"half header":  {write(t, data[:30]), ErrTruncated, "30 bytes"},
		"header alone": {write(t, data[:64]), ErrTruncated, "program headers"},
		"cut segment":  {write(t, data[:2000]), ErrTruncated, "segment"},
		"object file":  {compileC(t, "gcc", "-c"), ErrNotELF, "ET_REL"},
		"core":         {change(func(d []byte) { d[atType] = byte(elf.ET_CORE) }), ErrNotELF, "ET_CORE"},
		"32-bit":       {change(func(d []byte) { d[elf.EI_CLASS] = byte(elf.ELFCLASS32) }), Err32Bit, "64-bit"},
		"big-endian":   {change(func(d []byte) { d[elf.EI_DATA] = byte(elf.ELFDATA2MSB) }), ErrForeignArch, "big-endian"},
		"riscv":        {change(func(d []byte) { d[atMachine] = byte(elf.EM_RISCV) }), ErrForeignArch, "RISCV"},
		"huge":         {sparse, ErrTooLarge, "8 GiB"},
		// UPX writes no sections, and its mark just after the program headers.
		"packed": {change(func(d []byte) {
			dropSections(d)
			d[atSegmentCount] = 3
			copy(d[64+3*programHeaderSize+4:], "UPX!")
		}), ErrPacked, "upx -d"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Open(c.path)
			if !errors.Is(err, c.want) || !strings.Contains(err.Error(), c.text) || !strings.Contains(err.Error(), c.path) {
				t.Errorf("got %v, want %v with %q and the path", err, c.want, c.text)
			}
		})
	}
}

func TestGuardSurvivesAFileThatShrinks(t *testing.T) {
	path := compileC(t, "gcc", "-g")
	b := open(t, path)
	work := only(t, b, "work")
	if err := os.Truncate(path, 0); err != nil {
		t.Fatal(err)
	}
	// The second round finds DWARF's lazy loading already interrupted.
	for range 2 {
		for _, use := range []func(){func() { _ = bytes.Clone(b.Code(work)) }, func() { b.Frames(work.Entry) }} {
			if err := b.Guard(func() error { use(); return nil }); !errors.Is(err, ErrTruncated) {
				t.Errorf("got %v, want ErrTruncated", err)
			}
		}
	}
}

func TestGuardDoesNotHideBugs(t *testing.T) {
	b := open(t, compileC(t, "gcc"))
	defer func() {
		if recover() == nil {
			t.Error("a nil dereference did not panic")
		}
	}()
	_ = b.Guard(func() error { return errors.New(b.FuncAt(0).Name) })
}

func TestStringsOutliveClose(t *testing.T) {
	t.Parallel()
	b := open(t, fixture.Build(t, "symbols", fixture.Default))
	outer := only(t, b, "main.outer")
	b.Release()
	kept := []any{b.Funcs(), b.Frames(outer.Entry), b.InlinedCalls(outer), *b.Go}
	before := fmt.Sprint(kept...)
	if err := errors.Join(b.Close(), b.Close()); err != nil {
		t.Fatal(err)
	}
	if fmt.Sprint(kept...) != before {
		t.Error("results changed on Close")
	}
	if err := b.Guard(func() error { return nil }); !errors.Is(err, os.ErrClosed) {
		t.Errorf("Guard after Close: %v", err)
	}
}

func TestBuildIDFollowsContent(t *testing.T) {
	t.Parallel()
	// Each edit keeps the file's size and headers, as a one-word change of source can.
	flip := func(t *testing.T, path, function string) string {
		b := open(t, path)
		offset, _ := b.Offset(only(t, b, function).Entry)
		return edited(t, path, func(d []byte) { d[offset] ^= 1 })
	}
	goWith := func(id string) string {
		return fixture.Build(t, "symbols", fixture.Mode{Flags: []string{"-ldflags=-w -buildid=" + id}})
	}
	for name, c := range map[string]struct {
		path, function string
		hashed         bool
	}{
		"go":          {fixture.Build(t, "symbols", fixture.Default), "main.main", false},
		"go redacted": {goWith("redacted"), "main.main", true},
		"go none":     {goWith(""), "main.main", true},
		"c":           {compileC(t, "gcc", "-Wl,--build-id=sha1"), "main", false},
		"c none":      {compileC(t, "gcc", "-Wl,--build-id=none"), "main", true},
		"c constant":  {compileC(t, "gcc", "-Wl,--build-id=0x1234"), "main", true},
	} {
		t.Run(name, func(t *testing.T) {
			id := open(t, c.path).BuildID
			if len(id) != 32 || open(t, write(t, read(t, c.path))).BuildID != id {
				t.Errorf("ID %q is not 32 digits that a copy shares", id)
			}
			if hashed := open(t, flip(t, c.path, c.function)).BuildID != id; hashed != c.hashed {
				t.Errorf("the ID is a hash of the content: %v, want %v", hashed, c.hashed)
			}
		})
	}
}

func TestHugeBinaryIsReadInBoundedMemory(t *testing.T) {
	const count = 100_000
	const limit = 16 << 20
	var source bytes.Buffer
	for i := range count {
		fmt.Fprintf(&source, "TEXT ·generatedFunction%d(SB),0,$16-0\n\tCALL ·generatedFunction%d(SB)\n\tRET\n", i, (i+1)%count)
	}
	dir := t.TempDir()
	for name, content := range map[string]string{
		"go.mod":  "module huge\n",
		"main.go": "package main\nfunc generatedFunction0()\nfunc main() { generatedFunction0() }\n",
		"many.s":  source.String(),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	path := fixture.BuildDir(t, dir, fixture.Trimpath)
	var b *Binary
	used := allocated(func() {
		b = open(t, path)
		b.Frames(only(t, b, "main.generatedFunction99999").Entry)
	})
	t.Logf("%d functions took %d KiB", len(b.Funcs()), used>>10)
	if !b.HasDWARF || len(b.Funcs()) < count || used > limit {
		t.Errorf("%d functions took %d bytes, want at least %d within %d", len(b.Funcs()), used, count, limit)
	}
}

func BenchmarkOpenPrometheus(b *testing.B) {
	path := fixture.Packaged(b, "prometheus")
	b.ReportAllocs()
	for b.Loop() {
		binary, err := Open(path)
		if err != nil {
			b.Fatal(err)
		}
		_ = binary.Close()
	}
}

func BenchmarkFramesPrometheus(b *testing.B) {
	binary := open(b, fixture.Packaged(b, "prometheus"))
	funcs := binary.Funcs()
	for i := 0; b.Loop(); i += 7919 {
		f := &funcs[i%len(funcs)]
		binary.Frames(f.Entry + (f.End-f.Entry)/2)
	}
}
