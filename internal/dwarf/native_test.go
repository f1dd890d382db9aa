package dwarf

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/probe/probe/internal/fixture"
)

// systemLibrary returns a library that comes with the compiler.
func systemLibrary(t testing.TB, name string) string {
	return strings.TrimSpace(string(run(t, fixture.Tool(t, "g++"), "-print-file-name="+name)))
}

// filter gives a tool one line for each input.
func filter(t testing.TB, input []string, tool string, args ...string) string {
	t.Helper()
	cmd := exec.Command(fixture.Tool(t, tool), args...)
	cmd.Stdin = strings.NewReader(strings.Join(input, "\n") + "\n")
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v", tool, err)
	}
	return string(out)
}

var knownPlace = regexp.MustCompile(`[^/\n]+:[1-9]\d*`)

// checkPlaces compares the file and line of every frame with those of an
// addr2line, which reads the reference. It returns how many frames were inlined.
func checkPlaces(t *testing.T, b *Binary, addr2line, reference string, funcs []*Func, step Addr) (inlined int) {
	t.Helper()
	var pcs, got []string
	for _, f := range funcs {
		for pc := f.Entry; pc < f.End; pc += step {
			text := ""
			for _, frame := range b.Frames(pc) {
				if frame.Line != 0 {
					text += fmt.Sprintf(" %s:%d", filepath.Base(frame.File), frame.Line)
				}
				if frame.Inlined {
					inlined++
				}
			}
			pcs, got = append(pcs, fmt.Sprintf("%#x", pc)), append(got, text)
		}
	}
	answers := strings.Split("\n"+filter(t, pcs, addr2line, "-a", "-i", "-e", reference), "\n0x")[1:]
	if len(answers) != len(pcs) {
		t.Fatalf("%d answers for %d addresses", len(answers), len(pcs))
	}
	for i, answer := range answers {
		want := ""
		for _, place := range knownPlace.FindAllString(answer, -1) {
			want += " " + place
		}
		if got[i] != want {
			t.Fatalf("at %s got%s, want%s", pcs[i], got[i], want)
		}
	}
	return inlined
}

func inlinedInto(b *Binary, funcs []*Func) map[string]InlinedCall {
	calls := map[string]InlinedCall{}
	for _, f := range funcs {
		for _, call := range b.InlinedCalls(f) {
			calls[call.Function] = call
		}
	}
	return calls
}

// checkShop checks a build of symbolscxx against its source, and the lines
// against addr2line.
func checkShop(t *testing.T, b *Binary, addr2line, reference string, isGCC bool) {
	t.Helper()
	checkout, pay := b.Lookup("shop::checkout"), b.Lookup("shop::pay")
	if checkPlaces(t, b, addr2line, reference, slices.Concat(checkout, pay), 1) < 20 {
		t.Error("hardly anything is inlined")
	}
	lambda := "shop::checkout::{lambda#1}::operator()"
	if !isGCC {
		lambda = "shop::checkout::$_0::operator()"
	}
	calls := inlinedInto(b, checkout)
	for name, want := range map[string]string{
		"shop::Cart::total":                       "shop.h:13 from 26",
		"shop::(anonymous namespace)::Till::ring": "main.cc:11 from 26",
		"shop::(anonymous namespace)::audit":      "main.cc:14 from 25",
		"plain":                                   "main.cc:17 from 26",
		lambda:                                    "main.cc:22 from 26",
	} {
		if c := calls[name]; fmt.Sprintf("%s:%d from %d", filepath.Base(c.File), c.StartLine, c.CallLine) != want {
			t.Errorf("%s is %+v, want %s among %v", name, c, want, calls)
		}
	}
	for _, name := range []string{"shop::(anonymous namespace)::Till::ring", lambda, "shop::receipt"} {
		if b.Lookup(name) == nil {
			t.Errorf("no code of its own is called %s", name)
		}
	}
	if _, unnamed := inlinedInto(b, pay)[unknownFunction]; unnamed || len(b.Warnings()) > 0 {
		t.Errorf("a call has no name: %v; warnings: %q", unnamed, b.Warnings())
	}
}

func TestCxxFramesMatchSourceAndAddr2line(t *testing.T) {
	t.Parallel()
	for _, c := range [][]string{
		{"g++", "-gdwarf-4"}, {"g++", "-gdwarf-5", "-gz"}, {"g++", "-g", "-flto", "-rdynamic"},
		{"clang++-14", "-gdwarf-4"}, {"clang++-14", "-gdwarf-5"},
	} {
		t.Run(strings.Join(c, " "), func(t *testing.T) {
			t.Parallel()
			path := compileCxx(t, c[0], c[1:]...)
			// GNU addr2line 2.40 misnumbers the files of DWARF 5, and misses clang's ranges.
			addr2line := "llvm-addr2line-14"
			if c[0] == "g++" && c[1] == "-gdwarf-4" {
				addr2line = "addr2line"
			}
			checkShop(t, open(t, path), addr2line, path, c[0] == "g++")
		})
	}
}

func TestOverloadsAndFragmentsShareAName(t *testing.T) {
	t.Parallel()
	path := compileCxx(t, "g++")
	b := open(t, path)
	var wg sync.WaitGroup
	for range 4 { // for the race detector: names are made on first use
		wg.Go(func() { b.Lookup(b.FuncAt(b.Lookup("_ZN4shop3payEd")[0].Entry).Name) })
		wg.Go(func() { b.Funcs() })
	}
	wg.Wait()
	var got []string
	for _, f := range b.Lookup("shop::pay") {
		got = append(got, fmt.Sprint(b.SymbolName(f), " ", f.Flags&FuncFragment != 0))
		if only(t, open(t, path), b.SymbolName(f)).Entry != f.Entry {
			t.Errorf("%s finds another function", b.SymbolName(f))
		}
	}
	for _, want := range []string{"_ZN4shop3payEi false", "_ZN4shop3payEd false", "_ZN4shop3payEi.cold true"} {
		if !slices.Contains(got, want) {
			t.Errorf("got %q, want %q among them", got, want)
		}
	}
}

func TestRustFramesMatchSourceAndAddr2line(t *testing.T) {
	t.Parallel()
	for _, flags := range [][]string{nil, {"-Csymbol-mangling-version=v0"}} {
		t.Run(strings.Join(flags, ""), func(t *testing.T) {
			t.Parallel()
			path := fixture.BuildNative(t, "symbolsrust", flags...)
			b := open(t, path)
			const total = "symbolsrust::shop::Cart::total"
			pay := b.Lookup("<symbolsrust::shop::Cart as symbolsrust::shop::Pay>::pay")
			if call := inlinedInto(b, pay)[total]; len(pay) != 2 || call.StartLine != 15 || call.CallLine != 23 || b.Lookup(total) == nil {
				t.Errorf("%d instances of pay have %v; total is %v", len(pay), inlinedInto(b, pay), b.Lookup(total))
			}
			if checkPlaces(t, b, "llvm-addr2line-14", path, append(pay, only(t, b, "symbolsrust::main")), 1) < 100 {
				t.Error("hardly anything is inlined")
			}
		})
	}
}

// listed returns the ranges of the functions that nm lists.
func listed(t *testing.T, args ...string) map[string]Range {
	functions := map[string]Range{}
	for line := range strings.Lines(string(run(t, fixture.Tool(t, "nm"), append(args, "-S", "--defined-only")...))) {
		if f := strings.Fields(line); len(f) == 4 && strings.Contains("TtW", f[2]) {
			start, _ := strconv.ParseUint(f[0], 16, 64)
			size, _ := strconv.ParseUint(f[1], 16, 64)
			name, _, _ := strings.Cut(f[3], "@")
			functions[name] = Range{Addr(start), Addr(start + size)}
		}
	}
	return functions
}

func TestFunctionsWithoutSymbolsComeFromEHFrame(t *testing.T) {
	t.Parallel()
	path := compileC(t, "gcc", "-no-pie")
	stripped := rewritten(t, path, "strip")
	symbols := listed(t, path)
	for _, b := range []*Binary{open(t, stripped), open(t, edited(t, stripped, dropSections))} {
		for _, name := range []string{"work", "main", "work.cold"} {
			want := symbols[name]
			const base = 0x400000
			wantName := fmt.Sprintf("program+%#x", want.Start-base)
			if f := only(t, b, wantName); (Range{f.Entry, f.End}) != want || b.SymbolName(f) != "" {
				t.Errorf("%s is %+v, want %x", name, f, want)
			}
		}
	}
}

func TestLibcHasItsPublicNamesAndDebugFile(t *testing.T) {
	t.Parallel()
	path := systemLibrary(t, "libc.so.6")
	b := open(t, path)
	exported := listed(t, "-D", path)
	var funcs []*Func
	for _, name := range []string{"read", "write", "malloc", "free", "fopen", "nanosleep", "qsort_r"} {
		f := b.FuncAt(exported[name].Start)
		if funcs = append(funcs, f); f == nil || f.Name != name || f.End != exported[name].End {
			t.Fatalf("%s at %x is %+v", name, exported[name], f)
		}
	}
	if b.debugPath() == "" {
		fixture.Unavailable(t, "libc6-dbg is not installed")
	}
	if checkPlaces(t, b, "llvm-addr2line-14", b.debugPath(), append(funcs, only(t, b, "_int_malloc")), 3) < 100 {
		t.Error("hardly anything is inlined")
	}
	if only(t, b, "__libc_read") != funcs[0] || len(b.Warnings()) > 0 {
		t.Errorf("__libc_read is not read, or warnings: %q", b.Warnings())
	}
}

func TestDWARFStaysWithinItsBudget(t *testing.T) {
	fixture.Slow(t)
	// Every function is inlined into the next, which makes much DWARF of little source.
	var source strings.Builder
	source.WriteString("volatile int n; static inline void f0(void) { n++; }\n")
	for i := 1; i <= 13; i++ {
		fmt.Fprintf(&source, "static inline __attribute__((always_inline)) void f%d(void) { f%d(); f%[2]d(); }\n", i, i-1)
	}
	source.WriteString("int main(void) { f13(); }\n")
	path := filepath.Join(t.TempDir(), "program")
	filter(t, []string{source.String()}, "clang-14", "-xc", "-g", "-gz", "-O1", "-o", path, "-")
	for _, limit := range []int64{1 << 20, 16 << 20} {
		budget, withLines := NewBudget(limit), 0
		var last *Binary
		held := retained(func() {
			for range 8 {
				f, err := OpenRegular(path)
				if err == nil {
					last, err = New(f, path, Options{Budget: budget})
				}
				if err != nil {
					t.Fatal(err)
				}
				b := last
				t.Cleanup(func() { _ = b.Close() })
				if len(b.InlinedCalls(only(t, b, "main"))) > 8000 {
					withLines++
				}
			}
		})
		t.Logf("%d of 8 copies have inlined calls, in %d KiB of %d", withLines, held>>10, limit>>10)
		if held > limit || (withLines > 0) != (limit > 1<<20) {
			t.Errorf("%d bytes are held for %d copies, with a budget of %d", held, withLines, limit)
		}
		wantWarning(t, last, fmt.Sprintf("limited to %d MiB", limit>>20))
	}
}

func BenchmarkOpenLibrary(b *testing.B) {
	for _, name := range []string{"libc.so.6", "libstdc++.so.6", "libLLVM-14.so.1"} {
		b.Run(name, func(b *testing.B) {
			path := systemLibrary(b, name)
			b.ReportAllocs()
			for b.Loop() {
				binary, err := Open(path)
				if err != nil {
					b.Skip(err)
				}
				_ = binary.Close()
			}
		})
	}
}
