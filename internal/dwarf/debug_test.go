package dwarf

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/probe/probe/internal/fixture"
)

// compile builds a program under testdata, with DWARF only if the flags ask for it.
// Builds by the machine's own GCC come from the cache of fixtures.
func compile(t testing.TB, compiler, program string, flags ...string) string {
	t.Helper()
	if compiler == "gcc" || compiler == "g++" {
		return fixture.BuildNative(t, program, append([]string{"-g0", "-w"}, flags...)...)
	}
	out := filepath.Join(t.TempDir(), program)
	sources, _ := filepath.Glob(filepath.Join(fixture.Dir(program), "*.c*"))
	run(t, fixture.Tool(t, compiler), slices.Concat(flags, []string{"-O2", "-w", "-o", out}, sources)...)
	return out
}

func compileC(t testing.TB, compiler string, flags ...string) string {
	t.Helper()
	return compile(t, compiler, "symbolsc", flags...)
}

func compileCxx(t testing.TB, compiler string, flags ...string) string {
	t.Helper()
	return compile(t, compiler, "symbolscxx", flags...)
}

// checkAddr2line compares every byte of some functions with GNU addr2line.
func checkAddr2line(t *testing.T, b *Binary, reference string, wantDepth int, names ...string) {
	t.Helper()
	args := []string{"-a", "-f", "-i", "-e", reference}
	var got []string
	depth := 0
	for _, name := range names {
		f := only(t, b, name)
		if f.Flags != FuncNative {
			t.Errorf("%s has flags %b", name, f.Flags)
		}
		for pc := f.Entry; pc < f.End; pc++ {
			args = append(args, fmt.Sprintf("%#x", pc))
			got = append(got, fmt.Sprintf("0x%016x", pc))
			frames := b.Frames(pc)
			for _, frame := range frames {
				got = append(got, frame.Function, fmt.Sprintf("%s:%d", filepath.Base(frame.File), frame.Line))
			}
			depth = max(depth, len(frames))
		}
	}
	want := strings.Split(strings.TrimSpace(string(run(t, fixture.Tool(t, "addr2line"), args...))), "\n")
	for i := range min(len(want), len(got)) {
		line, _, _ := strings.Cut(want[i], " (discriminator")
		if strings.Replace(filepath.Base(line), ":?", ":0", 1) != got[i] {
			t.Fatalf("got %q, want %q", got[max(0, i-4):i+1], want[max(0, i-4):i+1])
		}
	}
	if len(got) != len(want) || depth != wantDepth {
		t.Errorf("%d lines and %d frames deep, want %d and %d", len(got), depth, len(want), wantDepth)
	}
}

func TestCFramesMatchAddr2line(t *testing.T) {
	t.Parallel()
	for _, flags := range [][]string{
		{"-gdwarf-4"}, {"-gdwarf-5"}, {"-g", "-shared", "-fPIC"}, {"-g", "-no-pie"}, {"-g", "-static"},
		{"-g", "-ffunction-sections", "-Wl,--gc-sections"},
	} {
		t.Run(strings.Join(flags, " "), func(t *testing.T) {
			path := compileC(t, "gcc", flags...)
			b := open(t, path)
			checkAddr2line(t, b, path, 3, "work", "main")
			checkLocator(t, b, 1)
			if file, line := b.Position(only(t, b, "work")); b.Go != nil || filepath.Base(file) != "main.c" || line != 19 || len(b.Warnings()) > 0 {
				t.Errorf("work is at %s:%d; Go: %v; warnings: %q", file, line, b.Go, b.Warnings())
			}
		})
	}
	path := compileC(t, "gcc", "-g")
	for _, flag := range []string{"--compress-debug-sections=zlib", "--compress-debug-sections=zlib-gnu", "--compress-debug-sections=zstd"} {
		t.Run(flag, func(t *testing.T) {
			checkAddr2line(t, open(t, rewritten(t, path, "objcopy", flag)), path, 3, "work")
		})
	}
	t.Run("no symbol table", func(t *testing.T) {
		b := open(t, rewritten(t, path, "strip", "--keep-section=.debug_*"))
		if _, ok := b.Symbol("work"); ok {
			t.Fatal("strip kept the symbols")
		}
		checkAddr2line(t, b, path, 3, "work", "main")
	})
}

func TestStrippedLibraryHasItsExports(t *testing.T) {
	t.Parallel()
	b := open(t, compileC(t, "gcc", "-shared", "-fPIC", "-s"))
	work := only(t, b, "__work")
	if want := []Frame{{Function: "work"}}; !slices.Equal(b.Frames(work.End-1), want) || work != only(t, b, "work") {
		t.Errorf("got %+v, want %+v", b.Frames(work.End-1), want)
	}
	counter, found := b.Symbol("counter")
	if _, inFile := b.Offset(counter); !found || inFile || b.Bytes(counter, 4) != nil {
		t.Errorf("a zero-filled variable: found %v, in the file %v", found, inFile)
	}
	if _, found := b.Symbol("abort"); found {
		t.Error("an import has an address")
	}
	if _, err := b.dwarf(); !errors.Is(err, ErrNoDWARF) {
		t.Errorf("DWARF: %v", err)
	}
}

func TestMixedGoAndCxxUnits(t *testing.T) {
	t.Parallel()
	fixture.Tool(t, "g++")
	for _, mode := range []fixture.Mode{fixture.External, fixture.External.On("1.19")} {
		t.Run(mode.Name, func(t *testing.T) {
			t.Parallel()
			path := fixture.Build(t, "symbolscgo", mode)
			b := open(t, path)
			var wg sync.WaitGroup
			for range 4 { // for the race detector: all of this is loaded on first use
				wg.Go(func() {
					for range scansBeforeIndex {
						b.Frames(b.Lookup("c_sum")[0].Entry)
					}
				})
			}
			wg.Wait()
			// GNU addr2line finds no lines in a file with Go's DWARF 5.
			const area, doubled = "shapes::Square::area", "shapes::Square::doubled"
			for name, want := range map[string]string{
				"c_sum":    "c_add sum.c:4, c_sum sum.c:9, ",
				"cxx_area": area + " area.cc:8, cxx_area area.cc:22, ",
				doubled:    area + " area.cc:8, " + doubled + " area.cc:15, ",
			} {
				f, seen := only(t, b, name), map[string]bool{}
				for pc := f.Entry; pc < f.End; pc++ {
					text := ""
					for _, frame := range b.Frames(pc) {
						text += fmt.Sprintf("%s %s:%d, ", frame.Function, filepath.Base(frame.File), frame.Line)
					}
					seen[text] = true
				}
				if !seen[want] || f.Flags != FuncNative {
					t.Errorf("%+v has %v, want %s", f, seen, want)
				}
			}
			checkSymbols(t, b, path)
			if len(b.Warnings()) > 0 {
				t.Error(b.Warnings())
			}
		})
	}
}

func TestDWARFAgreesWithPclntab(t *testing.T) {
	t.Parallel()
	dwarf4 := fixture.Mode{Name: "dwarf4", Env: []string{"GOEXPERIMENT=nodwarf5"}}
	for _, c := range []struct {
		mode    fixture.Mode
		version uint16
	}{{fixture.Default, 5}, {dwarf4, 4}, {fixture.External, 5}, {fixture.Default.On("1.19"), 4}} {
		t.Run(c.mode.Name, func(t *testing.T) {
			t.Parallel()
			path := fixture.Build(t, "symbols", c.mode)
			want, b := open(t, path), open(t, withUnknownPclntab(t, path))
			if info, err := b.dwarf(); err != nil || le.Uint16(info.line[4:]) == 5 != (c.version == 5) || b.Go.HasPclntab {
				t.Fatalf("not reading DWARF %d: %v", c.version, err)
			}
			checkStacks(t, b, runForTruth(t, path))
			checkLocator(t, b, 10)
			samePlace := func(x, y Frame) bool {
				return x.Line == y.Line && x.File == y.File && (x.Function == y.Function || WithoutBrackets(x.Function) == WithoutBrackets(y.Function))
			}
			compared, differing := 0, 0
			for _, w := range want.Funcs() {
				if w.Flags&FuncNative != 0 || isSynthetic(w.Name) {
					continue
				}
				got := b.FuncAt(w.Entry)
				if got == nil || got.Entry != w.Entry || got.End != w.End || (got.Flags^w.Flags)&(FuncAssembly|FuncABIWrapper|FuncNative) != 0 {
					t.Fatalf("got %+v, want %+v", got, w)
				}
				if c.mode.Go == "1.19" && w.Flags&FuncWrapper != 0 {
					continue // its DWARF leaves out what is inlined into wrappers
				}
				if strings.HasSuffix(w.Name, ".init") {
					continue // the compiler gives a call here a line in DWARF, and none in the pclntab
				}
				for pc := w.Entry; pc < w.End; pc += 37 {
					compared++
					if got, want := b.Frames(pc), want.Frames(pc); !slices.EqualFunc(got, want, samePlace) {
						differing++
						if differing < 4 {
							t.Errorf("at %#x got\n%+v\nwant\n%+v", pc, got, want)
						}
					}
				}
			}
			if differing > 0 || compared < 10_000 {
				t.Errorf("%d of %d addresses differ", differing, compared)
			}
		})
	}
}

func TestBadDWARFFallsBack(t *testing.T) {
	path := fixture.Build(t, "symbolscgo", fixture.External)
	info := openELF(t, path).Section(".debug_info")
	for name, damage := range map[string]func(section []byte){
		"zeros":       func(s []byte) { clear(s[100:]) },
		"over limit":  func(s []byte) { le.PutUint64(s[8:], 1<<40) },
		"implausible": func(s []byte) { le.PutUint64(s[8:], maxDWARFSize-1) },
	} {
		t.Run(name, func(t *testing.T) {
			b := open(t, edited(t, path, func(d []byte) { damage(d[info.Offset:][:info.FileSize]) }))
			if frame := b.Frames(only(t, b, "main.main").Entry)[0]; frame.Line != 10 || len(b.Warnings()) > 0 {
				t.Errorf("Go code needed DWARF: %+v, %q", frame, b.Warnings())
			}
			var frames []Frame
			if used := allocated(func() { frames = b.Frames(only(t, b, "c_sum").Entry) }); used > 8<<20 {
				t.Errorf("allocated %d bytes", used)
			}
			if want := []Frame{{Function: "c_sum"}}; !slices.Equal(frames, want) {
				t.Errorf("got %+v, want %+v", frames, want)
			}
			wantWarning(t, b, "cannot read DWARF")
		})
	}
}

// directoryCountAt is the place of that count in GCC's DWARF 5 line table, after 12
// opcode lengths and one format.
const directoryCountAt = 33

func TestLineTableCannotClaimBillionsOfDirectories(t *testing.T) {
	t.Parallel()
	path := compileC(t, "gcc", "-gdwarf-5")
	line := openELF(t, path).Section(".debug_line")
	b := open(t, edited(t, path, func(d []byte) {
		copy(d[line.Offset+directoryCountAt:], "\xff\xff\xff\xff\x7f")
	}))
	b.Frames(only(t, b, "work").Entry)
	wantWarning(t, b, "34359738367 paths")
}
