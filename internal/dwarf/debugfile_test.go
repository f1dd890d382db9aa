package dwarf

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/internal/fixture"
)

// split returns a stripped copy of a program, with a link to the name
// program.debug, and the content of that file.
func split(t testing.TB, path string) (stripped string, debug []byte) {
	debugPath := filepath.Join(t.TempDir(), "program.debug")
	run(t, fixture.Tool(t, "objcopy"), "--only-keep-debug", "--compress-debug-sections", path, debugPath)
	return rewritten(t, path, "objcopy", "--strip-all", "--remove-section=.gnu_debugaltlink", "--add-gnu-debuglink="+debugPath), read(t, debugPath)
}

func pathByBuildID(t testing.TB, path string) string {
	m := regexp.MustCompile(`Build ID: (..)(\w+)`).FindSubmatch(run(t, fixture.Tool(t, "readelf"), "-n", path))
	return fmt.Sprintf("/usr/lib/debug/.build-id/%s/%s.debug", m[1], m[2])
}

// tree returns a root that has the given files.
func tree(t testing.TB, files map[string][]byte) Root {
	paths := map[string]string{}
	for name, data := range files {
		paths[name] = write(t, data)
	}
	return func(name string) (*os.File, error) { return OpenRegular(paths[name]) }
}

// openIn opens a file as if it were /opt/program.
func openIn(t testing.TB, path string, roots ...Root) *Binary {
	t.Helper()
	f, err := OpenRegular(path)
	if err != nil {
		t.Fatal(err)
	}
	b, err := New(f, "/opt/program", Options{Roots: roots})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = b.Close() })
	return b
}

// debugPath returns the path of the separate debug file that is in use, or "".
func (b *Binary) debugPath() string {
	if b.debug.separate == nil {
		return ""
	}
	return b.debug.separate.path
}

func TestDebugFilesAreUsedOnlyIfTheyMatch(t *testing.T) {
	t.Parallel()
	path := compileC(t, "gcc", "-g")
	stripped, debug := split(t, path)
	_, other := split(t, compileC(t, "gcc", "-g", "-fno-plt"))
	bare := openIn(t, stripped)
	for _, place := range []string{pathByBuildID(t, path), "/opt/program.debug", "/opt/.debug/program.debug", "/usr/lib/debug/opt/program.debug"} {
		right, wrong := tree(t, map[string][]byte{place: debug}), tree(t, map[string][]byte{place: other})
		b := openIn(t, stripped, wrong, right)
		checkAddr2line(t, b, path, 3, "work")
		if b.debugPath() != place || !b.HasDWARF || b.BuildID == bare.BuildID || b.ContentID() == bare.ContentID() || len(b.Warnings()) > 0 {
			t.Errorf("%s: read %q, with the IDs %s and %s, and warnings %q", place, b.debugPath(), b.BuildID, bare.BuildID, b.Warnings())
		}
		if b = openIn(t, stripped, wrong); b.HasDWARF || b.Lookup("work") != nil || b.BuildID != bare.BuildID {
			t.Errorf("%s of another build was used", place)
		}
		wantWarning(t, b, "of another build")
	}

	t.Run("beside the file that a link leads to", func(t *testing.T) {
		link := filepath.Join(t.TempDir(), "link")
		if err := errors.Join(unix.Mkfifo(stripped+".debug", 0o600), os.Symlink(stripped, link)); err != nil {
			t.Fatal(err)
		}
		if open(t, link).HasDWARF {
			t.Error("a FIFO has DWARF")
		}
		if err := os.Rename(write(t, debug), stripped+".debug"); err != nil {
			t.Fatal(err)
		}
		checkAddr2line(t, open(t, link), path, 3, "work")
	})
}

const sharedPath = "/usr/lib/debug/.dwz/shop.debug"

// dwz returns a copy of a program that has most of its DWARF in a shared file,
// and that file.
func dwz(t testing.TB, path string) (program string, shared []byte) {
	program, out := write(t, read(t, path)), filepath.Join(t.TempDir(), "shared")
	run(t, fixture.Tool(t, "dwz"), "-m", out, "-M", sharedPath, program, write(t, read(t, path)))
	return program, read(t, out)
}

func TestDebugFileSharedByDwz(t *testing.T) {
	t.Parallel()
	path := compileCxx(t, "g++", "-g")
	program, shared := dwz(t, path)
	stripped, debug := split(t, program)
	files := map[string][]byte{pathByBuildID(t, path): debug}
	b := openIn(t, stripped, tree(t, files))
	wantWarning(t, b, sharedPath)
	if _, unnamed := inlinedInto(b, b.Lookup("shop::pay"))[unknownFunction]; !unnamed {
		t.Error("the shared file is not needed, so nothing is tested")
	}
	files[sharedPath] = shared
	checkShop(t, openIn(t, stripped, tree(t, files)), "llvm-addr2line-14", path, true)
}

func xz(t testing.TB, data []byte, flags ...string) []byte {
	return run(t, fixture.Tool(t, "xz"), append(flags, "-c", write(t, data))...)
}

func TestMiniDebugInfo(t *testing.T) {
	t.Parallel()
	path := compileC(t, "gcc")
	symbols := read(t, rewritten(t, path, "objcopy", "--only-keep-debug"))
	with := func(section []byte) *Binary {
		return open(t, rewritten(t, path, "objcopy", "--strip-all", "--add-section=.gnu_debugdata="+write(t, section)))
	}
	if f, want := only(t, with(xz(t, symbols)), "main"), listed(t, path)["main"]; (Range{f.Entry, f.End}) != want {
		t.Errorf("main is %+v, want %x", f, want)
	}
	wantWarning(t, with(xz(t, make([]byte, 4<<20), "-0")), "claim to expand")
	wantWarning(t, with(xz(t, symbols)[:100]), "damaged")
}

func TestUnpackXZUndoesXZ(t *testing.T) {
	t.Parallel()
	data := make([]byte, 70_000) // what does not compress is stored in another kind of chunk
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	data = append(data, read(t, compileC(t, "gcc", "-g"))...)
	for _, flags := range [][]string{{"-0"}, {"--check=none"}, {"--check=sha256", "--block-size=9001"}, {"-T2", "--check=crc32", "--block-size=20000"}} {
		if got, err := unpackXZ(xz(t, data, flags...), NewBudget(DefaultBudget)); !bytes.Equal(got, data) {
			t.Errorf("%v: got %d bytes of %d: %v", flags, len(got), len(data), err)
		}
	}
}

func FuzzUnpackXZ(f *testing.F) {
	packed := xz(f, []byte("symbols, symbols, symbols, symbols and more symbols"), "--block-size=40")
	f.Add(packed)
	f.Add(bytes.Replace(packed, []byte("\x21\x01\x16"), []byte("\x21\x01\x28"), 1)) // a dictionary of 4 GiB
	f.Fuzz(func(t *testing.T, file []byte) {
		if used := allocated(func() { _, _ = unpackXZ(file, NewBudget(DefaultBudget)) }); used > 16<<20+1000*uint64(len(file)) {
			t.Errorf("%d bytes allocated %d", len(file), used)
		}
	})
}

// FuzzDebugFiles damages a debug file and its shared file under a sound program.
func FuzzDebugFiles(f *testing.F) {
	program, shared := dwz(f, compileCxx(f, "g++", "-g1"))
	stripped, _ := split(f, program)
	f.Add(read(f, rewritten(f, program, "objcopy", "--only-keep-debug")), shared)
	data, debugPath := read(f, stripped), pathByBuildID(f, program)
	paths := map[string]string{debugPath: write(f, nil), sharedPath: write(f, nil)}
	root := func(name string) (*os.File, error) { return OpenRegular(paths[name]) }
	f.Fuzz(func(t *testing.T, debug, shared []byte) {
		overwrite(t, paths[debugPath], debug)
		overwrite(t, paths[sharedPath], shared)
		b, err := FromMemory(data, "program", Options{Roots: []Root{root}})
		if err != nil {
			t.Fatal(err)
		}
		exerciseBinary(t, b, 100)
	})
}
