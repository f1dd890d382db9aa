package source

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/probe/probe/internal/fixture"
	"golang.org/x/tools/txtar"
)

// unpack writes the files of a txtar archive to a new directory.
func unpack(t *testing.T, archive string) string {
	t.Helper()
	root := t.TempDir()
	for _, file := range txtar.Parse([]byte(archive)).Files {
		write(t, filepath.Join(root, file.Name), string(file.Data))
	}
	return root
}

// runGo runs the go command, offline.
func runGo(t *testing.T, dir string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), fixture.GoCommand(t, ""), args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOFLAGS=-buildvcs=false", "GOPROXY=off", "GOWORK=")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("go %s: %v\n%s", args[0], err, out)
	}
}

// In these two modules, a tag decides which implementation reaches the library.
const twoModules = `
-- app/go.mod --
module example.com/app

go 1.22
-- app/main.go --
package main

import "example.org/lib"

type disk struct{ n int }
type memory struct{ n int }

func (d *disk) Put()   { d.n++ }
func (m *memory) Put() { m.n++ }

//go:noinline
func check(stores ...lib.Store) { stores[0].Put() }

func main() {
	check(&disk{}, &memory{})
	lib.Save(chosen())
}
-- app/disk.go --
//go:build !volatile

package main

func chosen() *disk { return &disk{} }
-- app/memory.go --
//go:build volatile

package main

func chosen() *memory { return &memory{} }
-- lib/go.mod --
module example.org/lib

go 1.22
-- lib/lib.go --
package lib

type Store interface{ Put() }

// Save writes to a store.
//
//go:noinline
func Save(s Store) { s.Put() }
-- lib/lib_test.go --
package lib

func ExampleSave() { Save(nil) }
`

const replacement = "module example.com/app\n\ngo 1.22\n\nrequire example.org/lib v0.0.0\n\nreplace example.org/lib => ../lib\n"

func TestValuesAreFollowedAcrossAWorkspaceUnderTheBinarysTags(t *testing.T) {
	t.Parallel()
	root := unpack(t, twoModules+"-- go.work --\ngo 1.22\n\nuse ./app\nuse ./lib\n")
	runGo(t, filepath.Join(root, "app"), "build", "-tags=volatile", "-o", "../built")
	x := analyze(t, filepath.Join(root, "built"), Options{})
	wantWarning(t, x, "")
	wantLabels(t, x, "example.org/lib.Save ", "example.org/lib.Save interface (*memory).Put")
	if len(x.Tests) != 1 || x.Tests[0].Package != "example.org/lib" {
		t.Errorf("got tests %+v, want the other member's", x.Tests)
	}
	if stamp := Stamp(x.Build.SourceDir); stamp == "" || stamp != x.Build.SourceStamp {
		t.Errorf("the index has stamp %q, and its source %q", x.Build.SourceStamp, stamp)
	}
}

func TestValuesAreFollowedThroughVendoredCode(t *testing.T) {
	t.Parallel()
	root := unpack(t, twoModules)
	app := filepath.Join(root, "app")
	write(t, filepath.Join(app, "go.mod"), replacement)
	runGo(t, app, "mod", "vendor")
	if err := os.RemoveAll(filepath.Join(root, "lib")); err != nil {
		t.Fatal(err)
	}
	runGo(t, app, "build", "-o", "../built")
	x := analyze(t, filepath.Join(root, "built"), Options{})
	wantWarning(t, x, "")
	wantLabels(t, x, "example.org/lib.Save ", "example.org/lib.Save interface (*disk).Put")
	if doc := textOf(t, x, "example.org/lib.Save").Doc; doc != "Save writes to a store." {
		t.Errorf("got doc %q", doc)
	}
}

func TestStampChangesWithWhatABuildReads(t *testing.T) {
	for layout, extra := range map[string]string{
		"workspace":   "-- go.work --\ngo 1.22\n\nuse ./app\nuse ./lib\n",
		"replacement": "-- app/go.mod --\n" + replacement,
	} {
		root := unpack(t, twoModules+extra)
		app := filepath.Join(root, "app")
		for _, name := range []string{
			"app/main.go", "app/new/file.go", "app/new/file_test.go", "app/vendor/modules.txt", "lib/lib.go", "lib/go.mod",
			"app/notes.txt", "app/.git/x.go", "app/testdata/x.go", "app/.#main.go", "elsewhere/x.go",
		} {
			before := Stamp(app)
			write(t, filepath.Join(root, name), "\n")
			want := !slices.ContainsFunc([]string{"notes", "/.", "testdata", "elsewhere"}, func(part string) bool { return strings.Contains(name, part) })
			if changed := Stamp(app) != before; changed != want {
				t.Errorf("%s: writing %s changed the stamp: %v, want %v", layout, name, changed, want)
			}
		}
		before := Stamp(app)
		if err := os.Chtimes(filepath.Join(app, "main.go"), time.Time{}, time.Unix(1, 0)); err != nil {
			t.Fatal(err)
		}
		if Stamp(app) == before {
			t.Errorf("%s: an edit that keeps the size is not noticed", layout)
		}
	}
	if stamp := Stamp(t.TempDir()); stamp != "" {
		t.Errorf("got %q outside any module", stamp)
	}
}
