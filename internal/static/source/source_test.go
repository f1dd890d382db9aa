package source

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/static"
)

// checkout copies testdata/calls to where any user can read it and the test can
// change it, and returns the top of the module.
func checkout(t *testing.T) string {
	t.Helper()
	root := fixture.PublicDir(t)
	if err := os.CopyFS(filepath.Join(root, "calls"), os.DirFS(fixture.Dir("calls"))); err != nil {
		t.Fatal(err)
	}
	write(t, filepath.Join(root, "go.mod"), "module example.com/fixtures\n\ngo 1.18\n")
	return root
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

func edit(t *testing.T, path, from, to string) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil || !strings.Contains(string(text), from) {
		t.Fatalf("no %q in %s: %v", from, path, err)
	}
	write(t, path, strings.Replace(string(text), from, to, 1))
}

// wantWarning checks that there is one warning, which holds text, or none for "".
func wantWarning(t *testing.T, x *static.Index, text string) {
	t.Helper()
	if len(x.Warnings) != min(len(text), 1) || !strings.Contains(strings.Join(x.Warnings, ""), text) {
		t.Errorf("got warnings %q, want %q", x.Warnings, text)
	}
}

const both = static.FromBinary | static.FromSource

func TestSourceAddsToTheBinarysEdges(t *testing.T) {
	t.Parallel()
	tagged := fixture.Mode{Name: "tagged", Flags: []string{"-tags=extra"}}
	for _, mode := range []fixture.Mode{fixture.Default, fixture.Default.On("1.19"), tagged} {
		t.Run(mode.Name, func(t *testing.T) {
			t.Parallel()
			built := fixture.Build(t, "calls", mode)
			x := analyze(t, built, Options{})
			if dir, ok := Find(open(t, built), Options{}); !ok || dir != x.Build.SourceDir || filepath.Base(dir) != "testdata" {
				t.Errorf("found %q and analysed %q, want testdata", dir, x.Build.SourceDir)
			}
			wantWarning(t, x, "")
			wantAnnotatedEdges(t, x, true)
			wantLabels(t, x, "measure ", "measure interface (*circle).area", "measure interface square.area")
			wantLabels(t, x, "main direct outerInlined")
			// Each caller reaches one instantiation, not all.
			wantLabels(t, x, "useStrings ", "useStrings direct largest")
			if mode.Name == tagged.Name {
				wantEdge(t, x, "tagged direct leaf", both)
			} else {
				wantEdge(t, x, "tagged direct idle", both)
			}
			// The names of nested and package-level closures differ between releases.
			closures := 0
			for _, e := range x.Edges {
				if f := x.Functions[e.Caller]; f.Package == "main" && isClosure(f.Name) && x.Functions[e.Callee].Package == "main" {
					closures++
					wantEdge(t, x, labelOf(x, e), both)
				}
			}
			if closures != 5 {
				t.Errorf("%d calls from closures, want 5", closures)
			}
		})
	}
}

func TestTrimmedPathsNeedTheSourceToBeGiven(t *testing.T) {
	t.Parallel()
	built := fixture.Build(t, "calls", fixture.Trimpath)
	x := analyze(t, built, Options{})
	wantWarning(t, x, "")
	wantAnnotatedEdges(t, x, false)
	root := checkout(t)
	wantAnnotatedEdges(t, analyze(t, built, Options{SourceDir: root, NoSource: true}), false)
	x = analyze(t, built, Options{SourceDir: filepath.Join(root, "calls")})
	wantWarning(t, x, "")
	wantAnnotatedEdges(t, x, true)
}

func TestRangeOverFuncAndCgoInAProgramBuiltFromAFile(t *testing.T) {
	t.Parallel()
	root := fixture.PublicDir(t)
	write(t, filepath.Join(root, "go.mod"), "module example.com/modern\n\ngo 1.23\n")
	write(t, filepath.Join(root, "cmd", "main.go"), `package main

// static int one(void) { return 1; }
import "C"

//go:noinline
func count(yield func(int) bool) { yield(int(C.one())) }

//go:noinline
func show(n int) { println(n) }

func main() {
	for n := range count {
		show(n)
	}
}
`)
	built := filepath.Join(root, "modern")
	build := exec.Command(fixture.GoCommand(t, ""), "build", "-o", built, "main.go")
	build.Dir, build.Env = filepath.Join(root, "cmd"), append(os.Environ(), "CGO_ENABLED=1")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	x := analyze(t, built, Options{})
	wantWarning(t, x, "")
	wantEdge(t, x, "main-range1 direct show", both)
}

func TestChangedSourceGetsOneWarningAndTheBinaryWins(t *testing.T) {
	t.Parallel()
	built := fixture.Build(t, "calls", fixture.Default)
	for name, c := range map[string]struct {
		from, to, caller string
		want             []string
	}{
		"another callee": {"leaf(n) // calls innerInlined", "recurse(n) //", "innerInlined ", []string{"innerInlined direct leaf"}},
		"moved":          {"//go:noinline\nfunc measure", "\n\nfunc measure", "measure ", []string{"measure interface (*circle).area", "measure interface square.area"}},
		"removed":        {"func init() {", "func other() {", "init.0 ", []string{"init.0 direct leaf"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			root := checkout(t)
			edit(t, filepath.Join(root, "calls", "main.go"), c.from, c.to)
			x := analyze(t, built, Options{SourceDir: root})
			wantWarning(t, x, "does not match the binary")
			wantLabels(t, x, c.caller, c.want...)
			for _, label := range c.want {
				wantEdge(t, x, label, static.FromBinary)
			}
			wantEdge(t, x, "spawn go idle", both)
		})
	}
}

func TestBrokenSourceGivesWhatItCanWithoutFetchingOrWriting(t *testing.T) {
	root, home := checkout(t), fixture.PublicDir(t)
	write(t, filepath.Join(root, "calls", "wip.go"), "package main\n\nimport _ \"absent.invalid/lib\"\n\nfunc wip() { undefined(; }\n")
	// Under -mod=mod the go command would add a go line to this.
	const module = "module example.com/fixtures\n"
	write(t, filepath.Join(root, "go.mod"), module)
	write(t, filepath.Join(home, "env"), "GOFLAGS=-mod=mod\n")
	built := fixture.Build(t, "calls", fixture.Default)
	t.Setenv("GOENV", filepath.Join(home, "env"))
	x := analyze(t, built, Options{SourceDir: root, Home: home})
	wantWarning(t, x, "does not compile")
	wantAnnotatedEdges(t, x, true)
	if after, err := os.ReadFile(filepath.Join(root, "go.mod")); err != nil || string(after) != module {
		t.Errorf("go.mod is now %q, %v", after, err)
	}
}

func TestOnlyUnusableGivenSourceIsAnError(t *testing.T) {
	t.Parallel()
	built := fixture.Build(t, "calls", fixture.Default)
	empty := t.TempDir()
	for dir, cause := range map[string]string{filepath.Join(empty, "absent"): "no such file", empty: "no go.mod", built: "not a directory"} {
		_, err := Analyze(t.Context(), open(t, built), Options{SourceDir: dir})
		if err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), "--source") {
			t.Errorf("%s: got %v, want %q and the next step", dir, err, cause)
		}
	}
	write(t, filepath.Join(empty, "go.mod"), "module example.com/another\n")
	x := analyze(t, built, Options{SourceDir: empty})
	wantWarning(t, x, "was not analysed")
	wantAnnotatedEdges(t, x, false)
}

func TestSourceIsReadWithTheUsersRights(t *testing.T) {
	t.Parallel()
	fixture.NeedRoot(t)
	root := checkout(t)
	built := fixture.BuildDir(t, filepath.Join(root, "calls"), fixture.Default)
	// The directory of a test's executable is closed to other users.
	opts := Options{User: &syscall.Credential{Uid: 54321, Gid: 54321}}
	x := analyze(t, built, opts)
	wantWarning(t, x, "")
	wantAnnotatedEdges(t, x, true)

	if err := os.Chown(filepath.Join(root, "calls"), 54322, 54322); err != nil {
		t.Fatal(err)
	}
	x = analyze(t, built, opts)
	wantWarning(t, x, "belongs to another user")
	wantAnnotatedEdges(t, x, false)
	if dir, ok := Find(open(t, built), opts); ok {
		t.Errorf("found another user's source in %s", dir)
	}

	opts.SourceDir = root
	wantAnnotatedEdges(t, analyze(t, built, opts), true)
	if err := os.Chmod(root, 0o700); err != nil {
		t.Fatal(err)
	}
	if _, err := Analyze(t.Context(), open(t, built), opts); err == nil || !strings.Contains(err.Error(), "permission denied") {
		t.Errorf("got %v for a directory that only root can read", err)
	}
}

func TestOnlyPlainSettingsOfTheTargetArePassedOn(t *testing.T) {
	settings := map[string]string{
		"-tags": "netgo,-toolexec=marker,a marker", "-race": "true", "-ldflags": "marker", "CGO_CFLAGS": "marker",
		"GOFLAGS": "marker", "GOOS": "../marker", "GOARCH": "arm64",
	}
	if got := buildTags(settings); got != "netgo,race" {
		t.Errorf("got tags %q", got)
	}
	if env := strings.Join(childEnv(settings, location{}, Options{}), " "); strings.Contains(env, "marker") || !strings.Contains(env, "GOARCH=arm64") {
		t.Errorf("got environment %s", env)
	}
	for _, path := range []string{"", "-n", "all", "a/...", "file=/x", "../x", "/x", "x.go", "a b", "a@v1", static.NamedFiles} {
		if namesOnePackage(path) {
			t.Errorf("%q would be passed to the go command", path)
		}
	}
	if got := printable("a\x1b[2J\nb"); got != "a?[2J b" {
		t.Errorf("got %q", got)
	}
}

func TestSourceGivenForANativeProgramIsIgnored(t *testing.T) {
	t.Parallel()
	x := analyze(t, fixture.BuildNative(t, "callsc"), Options{SourceDir: fixture.Dir("callsc")})
	if x.Build.SourceDir != "" {
		t.Errorf("analysed %s", x.Build.SourceDir)
	}
	wantEdge(t, x, "recurse direct leaf", static.FromBinary)
}
