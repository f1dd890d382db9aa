package static

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/fixture"
)

// toolPrefixes begin the names of the GNU tools for each architecture.
var toolPrefixes = map[string]string{"amd64": "x86_64-linux-gnu-", "arm64": "aarch64-linux-gnu-"}

func runTool(t testing.TB, name string, args ...string) string {
	t.Helper()
	out, err := exec.Command(fixture.Tool(t, name), args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", name, err, out)
	}
	return string(out)
}

// buildC compiles testdata/callsc for either architecture.
func buildC(t testing.TB, arch string, flags ...string) string {
	t.Helper()
	out := filepath.Join(t.TempDir(), "callsc")
	runTool(t, toolPrefixes[arch]+"gcc", append([]string{"-O2", "-g", "-pthread", "-o", out, filepath.Join(fixture.Dir("callsc"), "main.c")}, flags...)...)
	return out
}

func (x *Index) literalsOf(name string) []string {
	id, ok := x.Find(name)
	if i := slices.IndexFunc(x.Texts, func(t Text) bool { return t.Function == id }); ok && i >= 0 {
		return slices.Sorted(slices.Values(x.Texts[i].Literals))
	}
	return nil
}

func wantLiterals(t *testing.T, x *Index, name string, want ...string) {
	t.Helper()
	if got := x.literalsOf(name); !slices.Equal(got, want) {
		t.Errorf("%s has literals %q, want %q", name, got, want)
	}
}

// listedJump takes apart a line of objdump's, if it is a direct call or jump such as
// "  1040:\tcall   1030 <puts@plt>". A regular expression would take most of the tests' time.
func listedJump(line string) (from, to dwarf.Addr, mnemonic, name string, ok bool) {
	line, name, hasName := strings.Cut(line, " <")
	address, text, isCode := strings.Cut(line, ":\t")
	if !hasName || !isCode || strings.Contains(text, "#") && strings.Contains(text, "%") {
		return 0, 0, "", "", false
	}
	words := strings.Fields(strings.TrimPrefix(strings.TrimPrefix(text, "bnd "), "addr32 "))
	mnemonic = words[0]
	isJump := mnemonic[0] == 'j' || strings.HasPrefix(mnemonic, "b.") || slices.Contains([]string{"call", "bl", "b", "cbz", "cbnz", "tbz", "tbnz"}, mnemonic)
	source, _ := strconv.ParseUint(strings.TrimSpace(address), 16, 64)
	target, err := strconv.ParseUint(words[len(words)-1], 16, 64)
	name, _, _ = strings.Cut(name, ">")
	return dwarf.Addr(source), dwarf.Addr(target), mnemonic, name, isJump && err == nil
}

// startUpCall matches the calls that the C library's start-up code makes through the GOT.
var startUpCall = regexp.MustCompile(` (__libc_start_main|__gmon_start__|_ITM_\w+)$`)

// wantEdgesOfObjdump compares the direct edges of a file that has no DWARF with the
// calls and jumps that objdump lists. If exact is false, the file also calls through
// the GOT or has mangled imports, and may have more.
func wantEdgesOfObjdump(t *testing.T, x *Index, path string, exact bool) {
	t.Helper()
	bin := open(t, path)
	want, got := map[string]bool{}, map[string]bool{}
	for line := range strings.Lines(runTool(t, toolPrefixes[bin.Arch]+"objdump", "-d", "--no-show-raw-insn", "-j", ".text", path)) {
		from, to, mnemonic, symbol, ok := listedJump(line)
		if !ok {
			continue
		}
		caller, callee := bin.FuncAt(from), bin.FuncAt(to)
		switch name, isImport := strings.CutSuffix(symbol, "@plt"); {
		case caller == nil, Bookkeeping(name):
		case isImport:
			if !strings.HasPrefix(name, "_Z") {
				want[caller.Name+" "+name] = true
			}
		case callee == nil, callee.Entry != to:
		case caller.Name != callee.Name, caller == callee && (mnemonic == "call" || mnemonic == "bl"):
			want[caller.Name+" "+callee.Name] = true
		}
	}
	for _, e := range x.Edges {
		if e.Kind == Direct {
			got[x.Functions[e.Caller].Name+" "+x.Functions[e.Callee].Name] = true
		}
	}
	if missing := lacking(got, want); len(missing) > 0 || len(want) < 15 {
		t.Errorf("of objdump's %d edges, the index lacks %q", len(want), missing)
	}
	if exact {
		if extra := slices.DeleteFunc(lacking(want, got), startUpCall.MatchString); len(extra) > 0 {
			t.Errorf("objdump does not show %q", extra)
		}
	}
}

func TestCShowsItsCallsAndLiteralsHoweverItIsLinked(t *testing.T) {
	t.Parallel()
	source := strings.Split(string(read(t, filepath.Join(fixture.Dir("callsc"), "main.c"))), "\n")
	line := 1 + slices.IndexFunc(source, func(s string) bool { return strings.Contains(s, "the line of this call") })
	for arch, hardened := range map[string]string{"amd64": "-fcf-protection -Wl,-z,ibtplt", "arm64": "-mbranch-protection=standard"} {
		for _, flags := range []string{"-pie", "-fno-plt -fPIC", "-fno-pie -no-pie", "-shared -fPIC", hardened} {
			t.Run(arch+" "+flags, func(t *testing.T) {
				t.Parallel()
				x := analyze(t, buildC(t, arch, strings.Fields(flags)...))
				wantLabels(t, x, "tail ", "tail direct leaf")
				wantLabels(t, x, "tail_import ", "tail_import direct unlink")
				wantLabels(t, x, "recurse ", "recurse direct leaf", "recurse direct recurse")
				wantLabels(t, x, "outer ", "outer inline inlined")
				wantLabels(t, x, "inlined ", "inlined direct leaf", "inlined direct puts")
				wantLabels(t, x, "split ", "split direct abort", "split direct complain", "split direct leaf")
				wantLabels(t, x, "hand_over ", "hand_over value by_value", "hand_over direct pthread_create",
					"hand_over direct pthread_join", "hand_over direct qsort", "hand_over go worker")
				wantLabels(t, x, "via_variable ")
				for _, e := range wantEdge(t, x, "inlined direct leaf", FromBinary) {
					if int(e.Line) != line {
						t.Errorf("the inlined call is at line %d, want %d", e.Line, line)
					}
				}
				wantLiterals(t, x, "inlined", "reserving stock")
				wantLiterals(t, x, "split", "the ledger is unbalanced")
				wantLiterals(t, x, "loop", "even item %d\n", "odd item %d\n")
				wantLiterals(t, x, "hand_over")
				if got := function(t, x, "unlink"); got != (Function{Name: "unlink", Flags: Native | Imported}) {
					t.Errorf("got %+v, want an import", got)
				}
				bin := open(t, x.Build.Path)
				entry, _ := bin.Symbol("split")
				offset, _ := bin.Offset(entry)
				if got := function(t, x, "split"); got.Offset != offset || got.Flags != Native|HasDWARF || got.Package != "" || len(x.Warnings) > 0 {
					t.Errorf("got %+v and warnings %q, want offset %#x", got, x.Warnings, offset)
				}
			})
		}
	}
}

func TestStrippedCHasTheEdgesThatObjdumpShows(t *testing.T) {
	t.Parallel()
	for arch, prefix := range toolPrefixes {
		built := buildC(t, arch, "-g0")
		x := analyze(t, built)
		wantEdgesOfObjdump(t, x, built, true)
		stripped := filepath.Join(t.TempDir(), "callsc")
		runTool(t, prefix+"strip", "-o", stripped, built)
		name := "callsc+0x" + strconv.FormatUint(uint64(function(t, x, "loop").Offset), 16)
		x = analyze(t, stripped)
		wantEdgesOfObjdump(t, x, stripped, true)
		wantLiterals(t, x, name, "even item %d\n", "odd item %d\n")
	}
}

func TestOverloadsAreOneFunction(t *testing.T) {
	t.Parallel()
	built := fixture.BuildNative(t, "callscc", "-g0")
	x := analyze(t, built)
	wantEdgesOfObjdump(t, x, built, false)
	wantEdge(t, x, "shop::Till::pay direct shop::audit", FromBinary)
	wantEdge(t, x, "shop::Till::pay direct shop::reject", FromBinary)
	wantEdge(t, x, "shop::reject direct std::runtime_error::runtime_error", FromBinary)
	wantLiterals(t, x, "shop::audit", "charged cents: ")
	wantLiterals(t, x, "shop::reject", "the card was declined")
}

func TestRustShowsItsCallsAndLiterals(t *testing.T) {
	t.Parallel()
	built := fixture.BuildNative(t, "callsrust", "-Cstrip=debuginfo")
	x := analyze(t, built)
	wantEdgesOfObjdump(t, x, built, false)
	wantEdge(t, x, "callsrust::formatted direct std::io::stdio::_print", FromBinary) // through the GOT
	wantEdge(t, x, "callsrust::repeated direct std::process::id", FromBinary)        // and through a register
	wantEdge(t, x, "std::process::id direct getpid", FromBinary)
	stripped := filepath.Join(t.TempDir(), "callsrust")
	runTool(t, "strip", "-o", stripped, built)
	nameless := analyze(t, stripped)
	for name, want := range map[string][]string{
		"plain":       {"counting the float", "opening the till"},
		"formatted":   {" cents\n", " was charged ", "order number "},
		"unformatted": {"the gateway timed out\n"},
		"chosen":      {"card declined", "insufficient funds"},
		"owned":       {"the warehouse has no such item in stock"},
	} {
		wantLiterals(t, x, "callsrust::"+name, want...)
		wantLiterals(t, nameless, "callsrust+0x"+strconv.FormatUint(uint64(function(t, x, "callsrust::"+name).Offset), 16), want...)
	}
}

func TestCSideOfCgoHasEdges(t *testing.T) {
	t.Parallel()
	x := indexOf(t, "calls", fixture.External)
	wantEdge(t, x, "_cgo_try_pthread_create direct pthread_create", FromBinary)
}

func TestRedisHasTheEdgesThatObjdumpShows(t *testing.T) {
	t.Parallel()
	path := fixture.Packaged(t, "redis-server")
	x := analyze(t, path)
	wantEdgesOfObjdump(t, x, path, false)
	if got := x.literalsOf("rdbSaveBackground"); !slices.Contains(got, "Can't save in background: fork: %s") {
		t.Errorf("rdbSaveBackground has literals %q", got)
	}
}
