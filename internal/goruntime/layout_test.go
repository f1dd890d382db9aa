package goruntime

import (
	godwarf "debug/dwarf"
	"debug/elf"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/process"
)

func layoutOf(path string) (*Layout, error) {
	bin := must(dwarf.Open(path))
	defer bin.Close()
	return ReadLayout(bin)
}

// twins returns a build mode with and without its symbols.
func twins(mode fixture.Mode) (full, stripped fixture.Mode) {
	full, stripped = mode, mode
	full.Flags, stripped.Flags = nil, nil
	link := "-ldflags="
	for _, flag := range mode.Flags {
		if strings.HasPrefix(flag, link) {
			link = strings.TrimSuffix(strings.TrimSuffix(flag, "-s -w"), " ")
		} else {
			full.Flags = append(full.Flags, flag)
		}
	}
	if link == "-ldflags=" {
		stripped.Flags = slices.Concat(full.Flags, fixture.Stripped.Flags)
		return full, stripped
	}
	stripped.Flags = append(slices.Clone(full.Flags), link+" -s -w")
	full.Flags = append(full.Flags, link)
	return full, stripped
}

// debugOffsets returns the offsets of the fields of g, m, stack and gobuf.
func debugOffsets(f *elf.File) map[string]uint32 {
	data, offsets := must(f.DWARF()), map[string]uint32{}
	for r, wanted := data.Reader(), []string{"g", "m", "stack", "gobuf"}; len(wanted) > 0; {
		entry := must(r.Next())
		name, _ := entry.Val(godwarf.AttrName).(string)
		if name, ok := strings.CutPrefix(name, "runtime."); ok && entry.Tag == godwarf.TagStructType && slices.Contains(wanted, name) {
			wanted = slices.DeleteFunc(wanted, func(w string) bool { return w == name })
			for member := must(r.Next()); member.Tag != 0; member = must(r.Next()) {
				offsets[name+"."+strings.ToLower(member.Val(godwarf.AttrName).(string))] = uint32(member.Val(godwarf.AttrDataMemberLoc).(int64))
			}
		}
	}
	for field, parts := range map[string][2]string{
		"g.stacklo": {"g.stack", "stack.lo"}, "g.stackhi": {"g.stack", "stack.hi"},
		"g.schedsp": {"g.sched", "gobuf.sp"}, "g.schedpc": {"g.sched", "gobuf.pc"}, "g.schedlr": {"g.sched", "gobuf.lr"},
		"g.status": {"g.atomicstatus"}, "g.id": {"g.goid"}, "g.parentid": {"g.parentgoid"},
	} {
		offsets[field] = offsets[parts[0]] + offsets[parts[1]]
	}
	return offsets
}

// declaredTLS follows the ELF TLS ABI. On amd64 the storage ends at the thread
// pointer, and without C, g is all of it. On arm64 it starts after two words.
func declaredTLS(f *elf.File, symbols map[string]elf.Symbol) int32 {
	i := slices.IndexFunc(f.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_TLS })
	if f.Machine == elf.EM_AARCH64 {
		if _, cgo := symbols["x_cgo_init"]; !cgo {
			return 0
		}
		return int32(roundUp(16, f.Progs[i].Align) + symbols["runtime.tls_g"].Value)
	}
	if i < 0 {
		return -8
	}
	return int32(symbols["runtime.tlsg"].Value) - int32(roundUp(f.Progs[i].Memsz, f.Progs[i].Align))
}

func checkLayout(t *testing.T, fullPath, strippedPath string) {
	f := must(elf.Open(fullPath))
	defer f.Close()
	symbols := map[string]elf.Symbol{}
	for _, s := range must(f.Symbols()) {
		symbols[s.Name] = s
	}
	full, err := layoutOf(fullPath)
	stripped, strippedErr := layoutOf(strippedPath)
	if err != nil || strippedErr != nil {
		t.Fatal(err, strippedErr)
	}
	want := debugOffsets(f)
	for prefix, fields := range map[string]reflect.Value{"g.": reflect.ValueOf(stripped.G), "m.": reflect.ValueOf(stripped.M)} {
		for field, value := range fields.Fields() {
			if offset, ok := want[prefix+strings.ToLower(field.Name)]; !ok || uint64(offset) != value.Uint() {
				t.Errorf("%s%s is at %d, want %d", prefix, field.Name, value.Uint(), offset)
			}
		}
	}
	if allgs := dwarf.Addr(symbols["runtime.allgs"].Value); full.AllGs != allgs {
		t.Errorf("allgs is at %#x, want %#x", full.AllGs, allgs)
	}
	// Linking without symbols can move variables, so the stripped program is asked:
	// its first goroutine is the main one.
	if open(t, strippedPath).Arch == runtime.GOARCH {
		p := must(process.Open(fixture.Start(t, strippedPath).PID))
		defer p.Close()
		image := must(p.Image())
		defer image.Close()
		if gs := must(stripped.NewGs(image, 0)); len(gs) < 2 || must(p.ReadWord(gs[0]+process.Addr(want["g.id"]))) != 1 {
			t.Errorf("the stripped program's allgs at %#x holds %x", stripped.AllGs, gs)
		}
	} else if a, b := open(t, fullPath).Layout().BSS, open(t, strippedPath).Layout().BSS; stripped.AllGs-b.Start != full.AllGs-a.Start {
		t.Errorf("allgs is at %#x in %x, and at %#x in %x when stripped", full.AllGs, a, stripped.AllGs, b)
	}
	if tls := declaredTLS(f, symbols); stripped.TLS != tls {
		t.Errorf("g is at %d from the thread pointer, want %d", stripped.TLS, tls)
	}
	reasons := int(symbols["runtime.waitReasonStrings"].Size / 16)
	if len(stripped.waitReasons) < reasons || !slices.Contains(stripped.waitReasons[:reasons], "chan receive") || stripped.WaitReason(0) != "waiting" {
		t.Errorf("wait reasons are %q, want %d", stripped.waitReasons, reasons)
	}
}

func TestStrippedLayoutEqualsWhatItsTwinDeclares(t *testing.T) {
	t.Parallel()
	unoptimised := fixture.Mode{Name: "unoptimised", Flags: []string{"-gcflags=runtime=-N -l"}}
	withC := fixture.External
	withC.Flags = slices.Concat(fixture.PIE.Flags, withC.Flags)
	modes := append(slices.Clone(fixture.Modes), forArm64(fixture.PIE), forArm64(withC))
	if fixture.Release == "" {
		modes = append(modes, unoptimised)
	}
	for _, mode := range modes {
		if mode.Name == fixture.Stripped.Name {
			continue // the default mode's twin
		}
		t.Run(mode.Name, func(t *testing.T) {
			t.Parallel()
			if mode.Name == forArm64(withC).Name {
				fixture.Tool(t, arm64Compiler)
			}
			full, stripped := twins(mode)
			checkLayout(t, built(t, "reexec", full), built(t, "reexec", stripped))
		})
	}
}

func TestForeignOrDamagedRuntimeHasNoLayout(t *testing.T) {
	t.Parallel()
	if _, err := layoutOf(fixture.Tool(t, "sh")); !errors.Is(err, ErrUnknownLayout) {
		t.Errorf("a shell: %v", err)
	}
	path := built(t, "reexec", fixture.Stripped)
	bin, original := must(dwarf.Open(path)), must(os.ReadFile(path))
	defer bin.Close()
	check := func(what string, damaged []byte) {
		copyPath := filepath.Join(t.TempDir(), "damaged")
		if err := os.WriteFile(copyPath, damaged, 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := layoutOf(copyPath); !errors.Is(err, ErrUnknownLayout) {
			t.Errorf("with %s damaged: %v", what, err)
		}
	}
	random := rand.NewChaCha8([32]byte{})
	for _, name := range []string{"runtime.malg", "runtime.allgadd", "runtime.morestack"} {
		f, damaged := bin.Lookup(name)[0], slices.Clone(original)
		offset, _ := bin.Offset(f.Entry)
		code := damaged[offset:][:f.End-f.Entry]
		const nop = 0x90
		copy(code, slices.Repeat([]byte{nop}, len(code)))
		check(name, damaged)
		_, _ = random.Read(code)
		check(name, damaged)
	}
	for _, text := range []string{"trackingSeq", "vdsoSP", "IO wait"} {
		check(text, []byte(strings.ReplaceAll(string(original), text, strings.ToUpper(text))))
	}
}
