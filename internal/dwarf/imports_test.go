package dwarf

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/probe/probe/internal/fixture"
)

var (
	stubLabel      = regexp.MustCompile(`(?m)^([0-9a-f]+) <(\w+)@plt>:`)
	slotRelocation = regexp.MustCompile(`(?m)^([0-9a-f]+) R_\w+_(?:JUMP_SLOT|GLOB_DAT) +(\w+)`)
)

func checkImports(t *testing.T, path, objdump string, wantStubs bool) {
	imports, stubs := map[string]Import{}, 0
	for _, im := range open(t, path).Imports() {
		if imports[fmt.Sprint(im.Name, im.Slot)] = im; im.Stub != (Range{}) {
			stubs++
		}
	}
	slots := map[string]uint64{}
	for _, m := range slotRelocation.FindAllStringSubmatch(string(run(t, fixture.Tool(t, objdump), "-R", path)), -1) {
		if slot, _ := strconv.ParseUint(m[1], 16, 64); slot > slots[m[2]] || strings.Contains(m[0], "JUMP_SLOT") {
			slots[m[2]] = slot
		}
	}
	labels := stubLabel.FindAllStringSubmatch(string(run(t, objdump, "-d", "-j", ".plt", "-j", ".plt.sec", "-j", ".plt.got", path)), -1)
	for _, m := range labels {
		start, _ := strconv.ParseUint(m[1], 16, 64)
		if got := imports[fmt.Sprint(m[2], slots[m[2]])].Stub; got.Start != Addr(start) || got.End-got.Start < 8 || got.End-got.Start > 24 {
			t.Errorf("the stub of %s is %x, want it at %x", m[2], got, start)
		}
	}
	abort, ok := imports[fmt.Sprint("abort", slots["abort"])]
	if !ok || (abort.Stub != Range{}) != wantStubs || stubs != len(labels) {
		t.Errorf("abort is %+v; there are %d stubs, want %d", abort, stubs, len(labels))
	}
}

func TestImportsMatchObjdump(t *testing.T) {
	t.Parallel()
	for _, c := range [][]string{
		{""}, {"", "-no-pie"}, {"", "-fno-plt"}, {"", "-fcf-protection", "-Wl,-z,ibtplt,-z,now"}, {"", "-shared", "-fPIC"}, {"", "-fuse-ld=gold"},
		{"aarch64-linux-gnu-"}, {"aarch64-linux-gnu-", "-no-pie", "-mbranch-protection=standard", "-Wl,-z,force-bti,-z,pac-plt"},
	} {
		t.Run(strings.Join(c, " "), func(t *testing.T) {
			checkImports(t, compileC(t, c[0]+"gcc", c[1:]...), c[0]+"objdump", len(c) == 1 || c[1] != "-fno-plt")
		})
	}
	t.Run("redis", func(t *testing.T) { checkImports(t, fixture.Packaged(t, "redis-server"), "objdump", true) })
}

func TestRedisHasTheFunctionsThatNmLists(t *testing.T) {
	t.Parallel()
	path := fixture.Packaged(t, "redis-server")
	b, functions := open(t, path), listed(t, "-D", path)
	for name, code := range functions {
		if f := b.FuncAt(code.Start); f == nil || (Range{f.Entry, f.End}) != code || !slices.Contains(b.Lookup(name), f) {
			t.Fatalf("%s at %x is %+v", name, code, f)
		}
	}
	if len(functions) < 1000 || len(b.Funcs()) <= len(functions) {
		t.Errorf("%d functions, of which nm lists %d", len(b.Funcs()), len(functions))
	}
}

func TestStaticProgramImportsWhatItChoosesAtStartup(t *testing.T) {
	t.Parallel()
	for _, im := range open(t, compileC(t, "gcc", "-static")).Imports() {
		if im.Name == "strlen" && im.Stub.End > im.Stub.Start {
			return
		}
	}
	t.Error("strlen has no stub")
}

func TestARM64FramesMatchAddr2line(t *testing.T) {
	t.Parallel()
	path := compileC(t, "aarch64-linux-gnu-gcc", "-g")
	b := open(t, path)
	if checkPlaces(t, b, "aarch64-linux-gnu-addr2line", path, b.Lookup("work"), 4) == 0 || b.FrameTables().Arch != "arm64" {
		t.Error("nothing is inlined, or the tables are not of arm64")
	}
}
