package static

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/static/routing"
)

// servedRoutes runs testdata/routes, and returns the routes on which it answered.
// Its argument becomes a prefix, which the binary cannot tell.
func servedRoutes(t *testing.T, built string) []string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), built, "secret").Output()
	if err != nil {
		t.Fatal(err)
	}
	return slices.Sorted(slices.Values(strings.Fields(strings.ReplaceAll(string(out), "/secret", routing.Unknown))))
}

func wantRoutes(t *testing.T, x *Index, want []string) {
	t.Helper()
	var got []string
	for i, r := range x.Routes {
		if i > 0 && x.Routes[i-1].Pattern > r.Pattern {
			t.Errorf("%s is out of order", r.Pattern)
		}
		// gRPC brings in x/net/trace, which registers pages of its own.
		if f := x.Functions[r.Handler]; f.Package != "golang.org/x/net/trace" {
			got = append(got, strings.Join([]string{r.Framework, r.Method, r.Pattern, f.Name}, "|"))
		}
	}
	slices.Sort(got)
	if diff := cmp.Diff(want, got); diff != "" || len(want) == 0 || len(x.Warnings) > 0 {
		t.Errorf("warnings %q, routes (-served +found):\n%s", x.Warnings, diff)
	}
}

func TestRoutesAreThoseThatTheFrameworksServe(t *testing.T) {
	t.Parallel()
	download := exec.CommandContext(t.Context(), fixture.GoCommand(t, ""), "list", "-deps", ".")
	download.Dir = fixture.Dir("routes")
	if out, err := download.CombinedOutput(); err != nil {
		fixture.Unavailable(t, "cannot fetch the modules of testdata/routes: "+string(out[max(len(out)-500, 0):]))
	}
	// Each build takes seconds to link and to index, so one stands for two modes.
	strippedPIE := fixture.Mode{Name: "stripped-pie", Flags: slices.Concat(fixture.Stripped.Flags, fixture.PIE.Flags)}
	for _, mode := range []fixture.Mode{fixture.Default, strippedPIE} {
		t.Run(mode.Name, func(t *testing.T) {
			t.Parallel()
			// The tag leaves out a large codec of gin's.
			mode.Flags = append(slices.Clip(mode.Flags), "-tags=nomsgpack")
			built := fixture.Build(t, "routes", mode)
			x := analyze(t, built)
			wantRoutes(t, x, servedRoutes(t, built))

			const stubs = "google.golang.org/grpc/health/grpc_health_v1._Health_"
			wantOnlyTarget(t, x, stubs+"Check_Handler", "main.(*checker).Check")
			wantOnlyTarget(t, x, stubs+"Check_Handler.func1", "main.(*checker).Check")
			wantOnlyTarget(t, x, stubs+"Watch_Handler", "main.(*checker).Watch")
		})
	}
}

// wantOnlyTarget checks that a stub calls one method of that name.
func wantOnlyTarget(t *testing.T, x *Index, stub, method string) {
	t.Helper()
	caller, _ := x.Find(stub)
	var got []Edge
	for _, e := range x.EdgesFrom(caller) {
		if e.Kind == Interface && filepath.Ext(x.Functions[e.Callee].Name) == filepath.Ext(method) {
			got = append(got, e)
		}
	}
	if len(got) != 1 || x.Functions[got[0].Callee].Name != method || got[0].Targets != 1 || got[0].Origin != FromBinary {
		t.Errorf("%s has the edges %+v, want one to %s", stub, got, method)
	}
}

func TestStandardRoutesAreFoundOnAnOldGoAndWithoutOptimisation(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	files := map[string][]byte{"go.mod": []byte("module example.com/routes\ngo 1.19\n")}
	for _, name := range []string{"main.go", "standard.go"} {
		var err error
		if files[name], err = os.ReadFile(filepath.Join(fixture.Dir("routes"), name)); err != nil {
			t.Fatal(err)
		}
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	debug := fixture.Mode{Name: "debug", Flags: []string{"-gcflags=-N -l"}}
	for _, mode := range []fixture.Mode{fixture.Default.On("1.19"), fixture.Distro.On("1.19"), debug} {
		t.Run(mode.Name, func(t *testing.T) {
			t.Parallel()
			built := fixture.BuildDir(t, dir, mode)
			served := servedRoutes(t, built)
			wantRoutes(t, analyze(t, built), served)
			if mode.Env == nil { // without cgo, it can be cross-compiled
				wantRoutes(t, analyze(t, fixture.BuildDir(t, dir, forArch("arm64", mode))), served)
			}
		})
	}
}

func TestShopHasItsRoutes(t *testing.T) {
	t.Parallel()
	wantRoutes(t, indexOf(t, "shop", fixture.Stripped), []string{
		"net/http|GET|/api/cart|main.handleCart",
		"net/http|GET|/api/products|main.handleProducts",
		"net/http|GET|/healthz|main.handleHealth",
		"net/http|POST|/api/checkout|main.handleCheckout",
		"net/http|POST|/v1/charges|main.(*bank).authorize",
	})
}

func TestDamagedRoutingCodeIsSurvived(t *testing.T) {
	t.Parallel()
	for _, mode := range []fixture.Mode{fixture.Stripped, forArch("arm64", withTrampolines)} {
		damageRoutingCode(t, *indexOf(t, "shop", mode))
	}
}

func damageRoutingCode(t *testing.T, x Index) {
	intact := read(t, x.Build.Path)
	built := writeTemp(t, intact)
	bin := open(t, built)
	var bodies []*dwarf.Func
	for _, f := range x.routingCandidates(bin) {
		if strings.HasPrefix(f.Name, "main.") {
			bodies = append(bodies, f)
		}
	}
	file, err := os.OpenFile(built, os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	random, whole, changed := rand.New(rand.NewPCG(1, 2)), len(x.Routes), 0
	for range 50 {
		// The mapping shows what is written to the file.
		f := bodies[random.IntN(len(bodies))]
		start, _ := bin.Offset(f.Entry)
		at := int64(start) + random.Int64N(int64(f.End-f.Entry))
		if _, err := file.WriteAt([]byte{byte(random.Uint32())}, at); err != nil {
			t.Fatal(err)
		}
		x.Routes = nil
		if x.addRoutes(bin); len(x.Routes) != whole {
			changed++
		}
		if _, err := file.WriteAt(intact[at:at+1], at); err != nil {
			t.Fatal(err)
		}
	}
	if changed == 0 {
		t.Error("the damage never reached the interpreter")
	}
}
