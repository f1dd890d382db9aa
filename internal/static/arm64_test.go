package static

import (
	"fmt"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/probe/probe/internal/fixture"
)

func forArch(arch string, mode fixture.Mode) fixture.Mode {
	mode.Name, mode.Env = mode.Name+"-"+arch, append(slices.Clip(mode.Env), "GOARCH="+arch)
	return mode
}

// withTrampolines makes the linker put one before every call that it can.
var withTrampolines = fixture.Mode{Name: "trampolines", Flags: []string{"-ldflags=-s -w -debugtramp=2"}}

// facts lists what an index says, by kind, of the functions that another has too.
// The two architectures have different assembly and intrinsics.
func (x *Index) facts(other *Index) map[string]map[string]bool {
	shared := make([]bool, len(x.Functions))
	for i, f := range x.Functions {
		_, shared[i] = other.Find(f.Name)
	}
	kinds := [...]string{Direct: "fixed", Inline: "fixed", Interface: "interface", FuncValue: "value", Go: "go", Defer: "defer"}
	facts := map[string]map[string]bool{}
	add := func(kind string, words ...string) {
		if facts[kind] == nil {
			facts[kind] = map[string]bool{}
		}
		facts[kind][strings.Join(words, " ")] = true
	}
	for _, e := range x.Edges {
		if shared[e.Caller] && shared[e.Callee] {
			add(kinds[e.Kind], x.Functions[e.Caller].Name, x.Functions[e.Callee].Name)
		}
	}
	for _, text := range x.Texts {
		for _, literal := range text.Literals {
			if shared[text.Function] {
				add("literals", x.Functions[text.Function].Name, fmt.Sprintf("%q", literal))
			}
		}
	}
	for _, r := range x.Routes {
		add("routes", r.Method, r.Pattern, x.Functions[r.Handler].Name)
	}
	return facts
}

// lacking returns the facts of want that got does not have.
func lacking(got, want map[string]bool) []string {
	missing := slices.DeleteFunc(slices.Collect(maps.Keys(want)), func(fact string) bool { return got[fact] })
	slices.Sort(missing)
	return missing
}

func percentFound(got, want map[string]bool) float64 {
	return 100 - 100*float64(len(lacking(got, want)))/float64(len(want))
}

func TestARM64IndexHasWhatTheAMD64IndexHas(t *testing.T) {
	t.Parallel()
	amd64, arm64 := indexOf(t, "shop", fixture.Stripped), indexOf(t, "shop", forArch("arm64", withTrampolines))
	if !slices.ContainsFunc(arm64.Functions, func(f Function) bool { return strings.Contains(f.Name, "-tramp") }) {
		t.Error("the linker made no trampoline")
	}
	want, got := amd64.facts(arm64), arm64.facts(amd64)
	for kind, least := range map[string]float64{"fixed": 95, "go": 95, "defer": 95, "interface": 90, "value": 90, "literals": 90, "routes": 100} {
		if found, confirmed := percentFound(got[kind], want[kind]), percentFound(want[kind], got[kind]); !(found >= least && confirmed >= least) {
			t.Errorf("%s: arm64 has %.1f%% of amd64's, and amd64 %.1f%% of arm64's; want %.0f%%", kind, found, confirmed, least)
		}
	}
}

// BenchmarkARM64Parity reports the percentage of the amd64 index that the arm64
// index has, and the reverse. With -v it lists the differences.
func BenchmarkARM64Parity(b *testing.B) {
	goroot := runtime.GOROOT() //nolint:staticcheck // tests run where they were built
	for _, dir := range []string{fixture.Dir("shop"), fixture.Dir("routes"), filepath.Join(goroot, "src/cmd/go")} {
		b.Run(filepath.Base(dir), func(b *testing.B) {
			mode := fixture.Mode{Name: "stripped", Flags: append([]string{"-tags=nomsgpack"}, fixture.Stripped.Flags...)}
			amd64 := analyze(b, fixture.BuildDir(b, dir, forArch("amd64", mode)))
			built := fixture.BuildDir(b, dir, forArch("arm64", mode))
			var arm64 *Index
			for b.Loop() {
				arm64 = analyze(b, built)
			}
			b.ReportMetric(float64(len(arm64.Functions)), "functions")
			want, got := amd64.facts(arm64), arm64.facts(amd64)
			for kind := range want {
				b.ReportMetric(percentFound(got[kind], want[kind]), "%"+kind)
				b.ReportMetric(percentFound(want[kind], got[kind]), "%"+kind+"-confirmed")
				if testing.Verbose() {
					b.Logf("%s, of %d:\n- %s\n+ %s", kind, len(want[kind]),
						strings.Join(lacking(got[kind], want[kind]), "\n- "), strings.Join(lacking(want[kind], got[kind]), "\n+ "))
				}
			}
		})
	}
}
