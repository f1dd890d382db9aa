package dwarf

import (
	"debug/buildinfo"
	"debug/elf"
	"debug/gosym"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/probe/probe/internal/fixture"
)

// truth is the output of testdata/symbols.
type truth struct {
	Version string
	Stacks  [][]struct {
		Offset         Offset
		Function, File string
		Line           int
		Inlined        bool
	}
	Types []struct {
		Offset     Offset
		Name, Elem string
		Kind       reflect.Kind
		Size       uint64
		Fields     []struct {
			Name   string
			Offset uint64
			Type   Offset
		}
	}
	FrameSize int
}

func runForTruth(t *testing.T, path string) *truth {
	t.Helper()
	var want truth
	if err := json.Unmarshal(run(t, path), &want); err != nil || len(want.Stacks) == 0 || len(want.Types) == 0 {
		t.Fatalf("the fixture printed %+v: %v", want, err)
	}
	return &want
}

func addr(t *testing.T, b *Binary, o Offset) Addr {
	t.Helper()
	a, ok := b.Addr(o)
	if back, _ := b.Offset(a); !ok || back != o {
		t.Fatalf("offset %#x is address %#x, which is offset %#x", o, a, back)
	}
	return a
}

func checkStacks(t *testing.T, b *Binary, want *truth) {
	t.Helper()
	inlined := 0
	for _, stack := range want.Stacks {
		for len(stack) > 0 {
			frames := slices.DeleteFunc(b.Frames(addr(t, b, stack[0].Offset)), func(f Frame) bool { return f.Wrapper })
			if len(frames) == 0 || len(frames) > len(stack) {
				t.Fatalf("got %+v, want the start of %+v", frames, stack)
			}
			for i, got := range frames {
				// The runtime prints type arguments as "[...]".
				if w := stack[i]; WithoutBrackets(got.Function) != WithoutBrackets(w.Function) || got.File != w.File || got.Line != w.Line || got.Inlined != w.Inlined {
					t.Fatalf("got %+v, want %+v", got, w)
				}
				if got.Inlined {
					inlined++
				}
			}
			stack = stack[len(frames):]
		}
	}
	if inlined < 8 {
		t.Errorf("only %d frames were inlined", inlined)
	}
}

func checkTypes(t *testing.T, b *Binary, want *truth) {
	t.Helper()
	for _, w := range want.Types {
		got, err := b.Type(addr(t, b, w.Offset))
		if err != nil || got.Name != w.Name || got.Kind != w.Kind || got.Size != w.Size {
			t.Fatalf("got %+v, %v, want %+v", got, err, w)
		}
		if elem, err := got.Elem(); (err != nil) != (w.Elem == "") || err == nil && elem.Name != w.Elem {
			t.Errorf("element of %s: got %+v, %v, want %q", w.Name, elem, err, w.Elem)
		}
		var wantFields []Field
		for _, f := range w.Fields {
			wantFields = append(wantFields, Field{f.Name, f.Offset, addr(t, b, f.Type)})
		}
		if fields, err := got.Fields(); (err == nil) != (w.Kind == reflect.Struct) || !slices.Equal(fields, wantFields) {
			t.Errorf("fields of %s: got %+v, %v, want %+v", w.Name, fields, err, wantFields)
		}
	}
	if got, err := b.Type(b.Layout().Text.Start); err == nil {
		t.Errorf("code reads as type %+v", got)
	}
}

func checkFrameSize(t *testing.T, b *Binary, want *truth) {
	t.Helper()
	descend := only(t, b, "main.descend")
	got, ok := b.SPDelta(descend, addr(t, b, want.Stacks[len(want.Stacks)-1][2].Offset))
	if b.Arch == "amd64" {
		got += 8 // the return address
	}
	if !ok || got != want.FrameSize {
		t.Errorf("the frame has %d bytes, want %d", got, want.FrameSize)
	}
	if got, ok := b.SPDelta(descend, descend.Entry); !ok || got != 0 {
		t.Errorf("at the entry: %d, %v", got, ok)
	}
	if got, ok := b.SPDelta(descend, descend.End); ok {
		t.Errorf("past the end: %d", got)
	}
}

// checkSymbols compares b with the symbol table of a twin that has one.
func checkSymbols(t *testing.T, b *Binary, twin string) {
	t.Helper()
	f := openELF(t, twin)
	symbols, err := f.Symbols()
	if err != nil {
		t.Fatal(err)
	}
	at := map[string]Addr{}
	for _, s := range symbols {
		at[s.Name] = Addr(s.Value)
	}
	span := func(name string) Range { return Range{at["runtime."+name], at["runtime.e"+name]} }
	want := Layout{span("text"), span("types"), span("noptrdata"), span("data"), span("bss"), span("noptrbss")}
	if got := b.Layout(); got != want {
		t.Errorf("layout is %x, want %x", got, want)
	}
	checked := 0
	for _, s := range symbols {
		if elf.ST_TYPE(s.Info) != elf.STT_FUNC || s.Size == 0 || !want.Text.Contains(Addr(s.Value)) || strings.HasPrefix(s.Name, "go:text") {
			continue
		}
		got := b.FuncAt(Addr(s.Value))
		name := strings.ReplaceAll(WithoutBrackets(strings.TrimSuffix(s.Name, ".abi0")), "·", ".")
		if got == nil || got.Entry != Addr(s.Value) || !isSynthetic(name) && strings.ReplaceAll(WithoutBrackets(got.Name), "·", ".") != name {
			t.Fatalf("at %s (%#x) is %+v", s.Name, s.Value, got)
		}
		if got.Flags&FuncNative == 0 && got.End != Addr(s.Value+s.Size) {
			t.Fatalf("%s ends at %#x, want %#x", s.Name, got.End, s.Value+s.Size)
		}
		section := f.Sections[s.Section]
		if offset, _ := b.Offset(got.Entry); uint64(offset) != s.Value-section.Addr+section.Offset {
			t.Fatalf("%s is at offset %#x, want %#x", s.Name, offset, s.Value-section.Addr+section.Offset)
		}
		checked++
	}
	if checked < 1000 {
		t.Errorf("only %d functions were compared", checked)
	}
}

func checkWrappers(t *testing.T, b *Binary) {
	t.Helper()
	const shim = FuncWrapper | FuncABIWrapper
	for name, want := range map[string][]FuncFlags{
		"main.outer":          {0},
		"main.(*square).Draw": {FuncWrapper},
		"main.shape.Draw-fm":  {FuncWrapper},
		"runtime.schedinit":   {0, shim},
		"runtime.asmcgocall":  {shim, FuncAssembly | FuncSPWrite},
		"runtime.goexit":      {FuncAssembly | FuncTopFrame},
	} {
		var got []FuncFlags
		for _, f := range b.Funcs() {
			if f.Name == name {
				got = append(got, f.Flags)
			}
		}
		if slices.Sort(got); !slices.Equal(got, want) || only(t, b, name).Flags == shim {
			t.Errorf("%s has flags %b, want %b", name, got, want)
		}
	}
	// This many lookups also go through the index.
	for i, f := range b.Funcs() {
		found := b.Lookup(f.Name)
		if isShim := f.Flags&FuncABIWrapper != 0; len(found) == 0 || slices.Contains(found, &b.Funcs()[i]) == isShim {
			t.Fatalf("looking up %+v gives %v", f, found)
		}
		if len(found) > 1 && f.Flags&FuncNative == 0 && !strings.Contains(f.Name, "[...]") {
			t.Errorf("%s has %d bodies", f.Name, len(found))
		}
	}
	instances := 0
	for _, f := range b.Funcs() {
		if WithoutBrackets(f.Name) == "main.generic" && f.Flags&FuncWrapper == 0 {
			instances++
		}
	}
	if instances != 2 {
		t.Errorf("main.generic has %d instances, want 2", instances)
	}
}

// sourceLine returns the number of the line of testdata/symbols that starts so.
func sourceLine(t *testing.T, start string) int {
	t.Helper()
	before, _, ok := strings.Cut(string(read(t, filepath.Join(fixture.Dir("symbols"), "main.go"))), "\n"+start)
	if !ok {
		t.Fatalf("no line starts with %q", start)
	}
	return strings.Count(before, "\n") + 2
}

func checkDeclarations(t *testing.T, b *Binary, version string) {
	t.Helper()
	outer := only(t, b, "main.outer")
	file, line := b.Position(outer)
	if !strings.HasSuffix(file, "symbols/main.go") || line != sourceLine(t, "func outer") {
		t.Errorf("outer is declared at %s:%d", file, line)
	}
	late := 0
	if strings.HasPrefix(version, "go1.19") || strings.HasPrefix(version, "go1.18") {
		late = 1 // the first statement is the best that is known
	}
	middle, inner := sourceLine(t, "func middle"), sourceLine(t, "func inner")
	want := []InlinedCall{
		{Function: "main.middle", File: file, StartLine: middle + late, Parent: -1, CallLine: line + 1},
		{Function: "main.inner", File: file, StartLine: inner + late, Parent: 0, CallLine: middle + 1},
		{Function: "example.com/fixtures/symbols/lib%2ev2.Apply", File: filepath.Dir(file) + "/lib.v2/lib.go", StartLine: 5 + late, Parent: -1, CallLine: line + 2},
	}
	if diff := cmp.Diff(want, b.InlinedCalls(outer)); diff != "" {
		t.Errorf("inlined calls (-want +got):\n%s", diff)
	}
}

// checkLocator compares the tree and the cursor with Frames, going forwards and back.
func checkLocator(t *testing.T, b *Binary, step int) {
	t.Helper()
	random := rand.New(rand.NewPCG(1, 2))
	for i := 0; i < len(b.Funcs()); i += step {
		f := &b.Funcs()[i]
		calls, locator := b.InlinedCalls(f), b.Locator(f)
		for range 8 {
			pc := f.Entry + Addr(random.IntN(int(f.End-f.Entry)))
			call, line := locator.At(pc)
			for _, frame := range b.Frames(pc) {
				if frame.Line != line || frame.Inlined != (call >= 0) || call >= 0 && (frame.Function != calls[call].Function || frame.StartLine != calls[call].StartLine) {
					t.Fatalf("%s at %#x: call %d, line %d of %+v, but the frame is %+v", f.Name, pc, call, line, calls, frame)
				}
				if call >= 0 {
					call, line = calls[call].Parent, calls[call].CallLine
				}
			}
		}
	}
}

// withSymbols returns a mode that links the same way and strips nothing.
func withSymbols(mode fixture.Mode) fixture.Mode {
	mode.Flags = slices.Clone(mode.Flags)
	for i, flag := range mode.Flags {
		// The flags are recorded in the program, so their length moves its data.
		mode.Flags[i] = strings.Replace(flag, "-s -w", "     ", 1)
	}
	return mode
}

func externalMode(name, linkerFlags string) fixture.Mode {
	return fixture.Mode{Name: name, Env: fixture.External.Env, Flags: []string{
		"-buildmode=pie", "-ldflags=-linkmode=external -extldflags=" + linkerFlags + " -s -w",
	}}
}

func TestEveryBuildMode(t *testing.T) {
	t.Parallel()
	modes := append(slices.Clone(fixture.Modes), externalMode("relr", "-Wl,-z,pack-relative-relocs"))
	if !fixture.Default.Before("1.21") { // until then, one without cgo crashes as it starts
		modes = append(modes, externalMode("static-pie", "-static-pie"))
	}
	for _, mode := range modes {
		t.Run(mode.Name, func(t *testing.T) {
			t.Parallel()
			path := fixture.Build(t, "symbols", mode)
			twin := path
			if unstripped := withSymbols(mode); !slices.Equal(unstripped.Flags, mode.Flags) {
				twin = fixture.Build(t, "symbols", unstripped)
			}
			b, want := open(t, path), runForTruth(t, path)
			if b.Go == nil || !b.Go.HasPclntab || b.HasDWARF != (twin == path) || len(b.Warnings()) > 0 {
				t.Fatalf("Go: %+v, DWARF: %v, warnings: %q", b.Go, b.HasDWARF, b.Warnings())
			}
			t.Run("stacks match the runtime's", func(t *testing.T) { checkStacks(t, b, want) })
			t.Run("types match reflect's", func(t *testing.T) { checkTypes(t, b, want) })
			t.Run("frame size matches the stack", func(t *testing.T) { checkFrameSize(t, b, want) })
			t.Run("offsets match the unstripped twin's", func(t *testing.T) { checkSymbols(t, b, twin) })
			t.Run("a name finds the body, not its wrapper", func(t *testing.T) { checkWrappers(t, b) })
			t.Run("declarations match the source", func(t *testing.T) { checkDeclarations(t, b, want.Version) })
			t.Run("locator matches frames", func(t *testing.T) { checkLocator(t, b, 3) })
			t.Run("build information matches the standard library's", func(t *testing.T) {
				info, err := buildinfo.ReadFile(path)
				if err != nil {
					t.Fatal(err)
				}
				settings := map[string]string{}
				for _, s := range info.Settings {
					settings[s.Key] = s.Value
				}
				if diff := cmp.Diff(&GoInfo{want.Version, info.Main.Path, info.Path, settings, info.Deps, true}, b.Go); diff != "" {
					t.Error(diff)
				}
			})
			t.Run("section headers are not needed", func(t *testing.T) {
				bare := open(t, edited(t, path, dropSections))
				checkSymbols(t, bare, twin)
				checkStacks(t, bare, want)
				if !cmp.Equal(bare.Go, b.Go) {
					t.Errorf("got %+v, want %+v", bare.Go, b.Go)
				}
			})
		})
	}
}

func TestCgoOffsetsMatchTheUnstrippedTwin(t *testing.T) {
	t.Parallel()
	for _, mode := range []fixture.Mode{fixture.Distro, fixture.Distro.On("1.19")} {
		t.Run(mode.Name, func(t *testing.T) {
			t.Parallel()
			checkSymbols(t, open(t, fixture.Build(t, "symbolscgo", mode)), fixture.Build(t, "symbolscgo", withSymbols(mode)))
		})
	}
}

func TestArm64IsReadOnAnyMachine(t *testing.T) {
	t.Parallel()
	path := fixture.Build(t, "symbols", fixture.Mode{Flags: fixture.PIE.Flags, Env: []string{"GOARCH=arm64"}})
	b := open(t, path)
	if b.Arch != "arm64" {
		t.Errorf("the architecture is %s", b.Arch)
	}
	checkSymbols(t, b, path)
	checkDeclarations(t, b, b.Go.Version)
}

func TestPackagingToolsChangeOnlyTheID(t *testing.T) {
	t.Parallel()
	path := fixture.Build(t, "symbols", withSymbols(fixture.Distro))
	original := open(t, path)
	for name, command := range map[string][]string{
		"strip":       {"strip"},
		"strip debug": {"objcopy", "--strip-debug"},
		"rename":      {"objcopy", "--strip-all", "--rename-section=.gopclntab=.a", "--rename-section=.go.buildinfo=.b"},
		"patchelf":    {"patchelf", "--set-rpath", strings.Repeat("/nowhere", 1000)},
	} {
		t.Run(name, func(t *testing.T) {
			changed := rewritten(t, path, command[0], command[1:]...)
			b, want := open(t, changed), runForTruth(t, changed)
			checkStacks(t, b, want)
			checkTypes(t, b, want)
			if b.BuildID == original.BuildID || b.Go.Module != "example.com/fixtures" {
				t.Errorf("ID %s, was %s; module %q", b.BuildID, original.BuildID, b.Go.Module)
			}
		})
	}
	want := runForTruth(t, path)
	t.Run("no build information", func(t *testing.T) {
		section := openELF(t, path).Section(".go.buildinfo")
		b := open(t, edited(t, path, func(d []byte) { clear(d[section.Offset:][:section.Size]) }))
		if b.Go.Version != "" {
			t.Errorf("version %q came from nowhere", b.Go.Version)
		}
		checkStacks(t, b, want)
		checkTypes(t, b, want)
	})
	t.Run("pointers only in relocations, as lld links", func(t *testing.T) {
		table, err := openELF(t, path).Section(".rela.dyn").Data()
		if err != nil {
			t.Fatal(err)
		}
		b := open(t, edited(t, path, func(d []byte) {
			for entry := range slices.Chunk(table, relaSize) {
				if offset, ok := original.Offset(Addr(le.Uint64(entry))); ok {
					clear(d[offset:][:8])
				}
			}
		}))
		checkStacks(t, b, want)
		checkTypes(t, b, want)
	})
}

// symbolOffset returns where a symbol's bytes are in a file.
func symbolOffset(t testing.TB, path, name string) Offset {
	t.Helper()
	b := open(t, path)
	a, found := b.Symbol(name)
	offset, ok := b.Offset(a)
	if !found || !ok {
		t.Fatalf("%s is not in %s", name, path)
	}
	return offset
}

// withUnknownPclntab returns a copy of a Go program, as a future release might write it.
func withUnknownPclntab(t *testing.T, path string) string {
	t.Helper()
	header := symbolOffset(t, path, "runtime.pclntab")
	return edited(t, path, func(d []byte) { d[header] = 0xf7 })
}

func TestUnknownPclntabIsNotGuessedAt(t *testing.T) {
	t.Parallel()
	path := fixture.Build(t, "symbols", fixture.Default)
	want := only(t, open(t, path), "main.outer")
	future := withUnknownPclntab(t, path)
	for name, path := range map[string]string{"dwarf": future, "symtab": rewritten(t, future, "strip", "--strip-debug")} {
		b := open(t, path)
		wantWarning(t, b, "0xfffffff7")
		got := only(t, b, "main.outer")
		if _, ok := b.SPDelta(got, got.Entry); ok || b.Go.HasPclntab || got.Entry != want.Entry || got.End != want.End || got.Flags != 0 {
			t.Errorf("from %s: got %+v, want %+v", name, got, want)
		}
	}
	if _, err := Open(rewritten(t, future, "strip")); !errors.Is(err, ErrUnknownGo) || !strings.Contains(err.Error(), "0xfffffff7") {
		t.Errorf("stripped: %v", err)
	}
}

func TestUnknownModuleDataIsNotGuessedAt(t *testing.T) {
	t.Parallel()
	path := fixture.Build(t, "symbols", fixture.Default)
	module := symbolOffset(t, path, "runtime.firstmoduledata")
	b := open(t, edited(t, path, func(d []byte) {
		tail := d[module+8*35:][:8*24]
		copy(tail[8*10:], tail) // ten new fields
		clear(tail[:8*10])
	}))
	wantWarning(t, b, "unknown layout")
	if calls := b.InlinedCalls(only(t, b, "main.outer")); calls != nil || b.Layout().Types != (Range{}) {
		t.Errorf("got calls %+v and types at %x", calls, b.Layout().Types)
	}
}

func pclntabSection(t testing.TB, path string) []byte {
	f := openELF(t, path)
	i := slices.IndexFunc(f.Sections, func(s *elf.Section) bool { return strings.HasSuffix(s.Name, ".gopclntab") })
	data, err := f.Sections[i].Data()
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestPrometheusMatchesGosym(t *testing.T) {
	t.Parallel()
	path := fixture.Packaged(t, "prometheus")
	b := open(t, path)
	table, err := gosym.NewTable(nil, gosym.NewLineTable(pclntabSection(t, path), uint64(b.Layout().Text.Start)))
	if err != nil || len(table.Funcs) < 10_000 {
		t.Fatalf("gosym: %v", err)
	}
	for _, want := range table.Funcs {
		got := b.FuncAt(Addr(want.Entry))
		if got == nil || got.Name != want.Name {
			t.Fatalf("at %s is %+v", want.Name, got)
		}
		pc := (got.Entry + got.End) / 2
		file, line, _ := table.PCToLine(uint64(pc))
		if frame := b.Frames(pc)[0]; frame.File != file || frame.Line != line {
			t.Fatalf("got %+v, want %s:%d", frame, file, line)
		}
	}
	checkLocator(t, b, 50)
}

func TestRelocationsCannotLeadTheModuleDataOutOfTheFile(t *testing.T) {
	const header, nowhere = smallData + 8*modWords, 0x9000
	for name, relocations := range map[string][]relocation{
		"its first word": {{smallData, nowhere}},
		"all of it":      {{nowhere, header}, {nowhere + 8*modFuncNames, header + headerSize}},
	} {
		b, _ := readSmall(smallProgram(magicGo120))
		b.relocations = relocations
		if funcs, err := b.readGo(); !errors.Is(err, errNoTable) {
			t.Errorf("%s: got %+v, %v", name, funcs, err)
		}
	}
}
