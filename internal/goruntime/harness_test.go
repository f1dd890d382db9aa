package goruntime

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/fixture"
)

// builds has a directory of the programs that tests have built, and a lock for each.
var builds struct {
	dir   string
	locks sync.Map
}

func TestMain(m *testing.M) {
	builds.dir = must(os.MkdirTemp("", "probe-test-"))
	defer os.RemoveAll(builds.dir)
	m.Run()
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// built is fixture.Build, once for all tests. They must not change the file.
func built(t testing.TB, program string, mode fixture.Mode) string {
	t.Helper()
	path := filepath.Join(builds.dir, strings.Join(slices.Concat([]string{program, mode.Go}, mode.Flags, mode.Env), " "))
	lock, _ := builds.locks.LoadOrStore(path, new(sync.Mutex))
	lock.(*sync.Mutex).Lock()
	defer lock.(*sync.Mutex).Unlock()
	if _, err := os.Stat(path); err != nil {
		if err := os.Rename(fixture.Build(t, program, mode), path); err != nil {
			t.Fatal(err)
		}
	}
	return path
}

func open(t testing.TB, path string) *dwarf.Binary {
	bin := must(dwarf.Open(path))
	t.Cleanup(func() { _ = bin.Close() })
	return bin
}

// openLarge opens testdata/values with net/http and all below it.
func openLarge(t testing.TB, mode fixture.Mode) *dwarf.Binary {
	t.Helper()
	mode.Flags = append(slices.Clone(mode.Flags), "-tags=large")
	return open(t, built(t, "values", mode))
}

// forArm64 returns the same mode for arm64, on any machine.
func forArm64(mode fixture.Mode) fixture.Mode {
	mode.Name, mode.Env = mode.Name+"-arm64", append(slices.Clone(mode.Env), "GOARCH=arm64", "CC="+arm64Compiler)
	return mode
}

const arm64Compiler = "aarch64-linux-gnu-gcc"
