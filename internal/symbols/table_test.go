package symbols

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/process"
)

// loader is a running symbolsdl, whose dlsym is the truth about addresses.
type loader struct {
	*fixture.Program
	*Table
	t *testing.T
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func output(t *testing.T, tool string, args ...string) string {
	t.Helper()
	out, err := exec.Command(fixture.Tool(t, tool), args...).Output()
	must(t, err)
	return string(out)
}

func start(t *testing.T, attributes *syscall.SysProcAttr) *loader {
	cmd := exec.Command(fixture.BuildNative(t, "symbolsdl"))
	cmd.SysProcAttr = attributes
	l := &loader{Program: fixture.StartCommand(t, cmd), t: t}
	l.attach()
	return l
}

func (l *loader) attach() {
	p, err := process.Open(l.PID)
	must(l.t, err)
	l.t.Cleanup(p.Close)
	image, err := p.Image()
	must(l.t, err)
	l.t.Cleanup(func() { must(l.t, image.Close()) })
	l.Table = New(image)
}

func (l *loader) ask(line string) (answer process.Addr) {
	l.t.Helper()
	l.Ask(l.t, line, &answer)
	return answer
}

// await waits until the outermost frame at pc is a function of a module.
func (l *loader) await(pc process.Addr, function, module string) {
	l.t.Helper()
	fixture.Eventually(l.t, fmt.Sprintf("%#x is in %s of %q", pc, function, module), func() bool {
		f := l.Frames(pc)[0]
		return f.Function == function && f.Module == module
	})
}

func (l *loader) end() {
	l.Kill()
	fixture.Eventually(l.t, "the target has ended", func() bool { return !l.image.Process.Alive() })
}

// library builds symbolsc, with another name for its function inner.
func library(t *testing.T, inner string, flags ...string) string {
	return fixture.BuildNative(t, "symbolsc", append(flags, "-shared", "-fPIC", "-Dinner="+inner)...)
}

// innermost returns the functions that are innermost somewhere in the one at entry.
func (l *loader) innermost(entry process.Addr) (names []string) {
	for pc := entry; l.Frames(pc)[0].Function == "work"; pc++ {
		frames := l.Frames(pc)
		names = append(names, frames[len(frames)-1].Function)
	}
	return names
}

func TestLibrariesComeAndGo(t *testing.T) {
	t.Parallel()
	l, first, second := start(t, nil), library(t, "first"), library(t, "other")
	l.ask("open " + first)
	work := l.ask("find work")
	var wg sync.WaitGroup
	for range 4 { // for the race detector
		wg.Go(func() { l.Frames(work); l.image.Modules() })
	}
	wg.Wait()
	l.await(work, "work", first)
	m := l.image.ModuleAt(work)
	if m.Loaded(m.Lookup("work")[0].Entry) != work || !slices.Contains(l.innermost(work), "first") || !slices.Contains(l.image.Modules(), m) {
		t.Errorf("work at %#x is in %+v, with %q", work, m.Mapping, l.innermost(work))
	}

	l.ask("close")
	fixture.Eventually(t, "the library is gone", func() bool { return l.image.ModuleAt(work) == nil })
	if f := l.Frames(work)[0]; f.Function != "work" {
		t.Errorf("after dlclose, an earlier sample is %+v", f)
	}
	for _, path := range []string{second, first} { // the second time, with no look in between
		l.ask("open " + path)
		l.await(l.ask("find work"), "work", path)
		l.ask("close")
	}
}

func TestNamesOutliveTheProcess(t *testing.T) {
	t.Parallel()
	l := start(t, nil)
	clock := map[string]string{"amd64": "__vdso_clock_gettime", "arm64": "__kernel_clock_gettime"}[runtime.GOARCH]
	read, vdso := l.ask("find read"), l.ask("vdso "+clock)
	main := l.image.Loaded(l.image.Lookup("main")[0].Entry)
	l.end()
	if f := l.Frames(read)[0]; f.Function != "read" || filepath.Base(f.Module) != "libc.so.6" {
		t.Errorf("read is %+v", f)
	}
	if f := l.Frames(vdso)[0]; !strings.HasSuffix(f.Function, "clock_gettime") || f.Module != callgraph.VDSOModule || l.image.ModuleAt(vdso).FrameTables().EHFrame == nil {
		t.Errorf("%s is %+v", clock, f)
	}
	if f := l.Frames(main)[0]; f.Function != "main" || f.Module != "" || filepath.Base(f.File) != "main.c" {
		t.Errorf("main is %+v", f)
	}
	if f := l.Frames(1)[0]; f != (callgraph.Frame{Function: "[unknown]"}) || l.image.ModuleAt(1) != nil {
		t.Errorf("an unmapped address is %+v", f)
	}
	for _, im := range l.image.Imports() {
		if im.Name == "dlopen" && l.Frames(l.image.Loaded(im.Stub.Start))[0].Function == "dlopen@plt" {
			return
		}
	}
	t.Error("the stub of dlopen has no name")
}

func TestReplacedLibraryIsReadAsMapped(t *testing.T) {
	fixture.NeedRoot(t)
	t.Parallel()
	l, path := start(t, nil), library(t, "mapped")
	l.ask("open " + path)
	work := l.ask("find work")
	must(t, os.Rename(library(t, "newer"), path))
	l.await(work, "work", path)
	if names := l.innermost(work); !slices.Contains(names, "mapped") {
		t.Errorf("got %q", names)
	}

	// Once the process has ended only the path is left, which is another file's.
	l.attach()
	l.end()
	if f := l.Frames(work)[0]; f.Function != "[symbolsc]" || !strings.Contains(strings.Join(l.image.LibraryWarnings(), ""), "another file") {
		t.Errorf("got %+v, with the warnings %q", f, l.image.LibraryWarnings())
	}
}

func TestLibraryThatShrinksIsSurvived(t *testing.T) {
	t.Parallel()
	l, path := start(t, nil), library(t, "inner")
	l.ask("open " + path)
	work := l.ask("find work")
	l.image.Modules()
	must(t, os.Truncate(path, 0))
	if f := l.Frames(work)[0]; f.Function != "[symbolsc]" {
		t.Errorf("got %+v", f)
	}
}

func TestLibraryOnOverlayIsRecognised(t *testing.T) {
	fixture.NeedRoot(t)
	t.Parallel()
	program, path, upper, merged := fixture.BuildNative(t, "symbolsdl"), library(t, "inner"), t.TempDir(), t.TempDir()
	// With layers on two file systems, stat and the list of mappings give different devices.
	cmd := exec.Command("sh", "-ec", `mount -t tmpfs none "$1"; mount -t overlay none -o "lowerdir=$1:$2,xino=off" "$3"; exec "$4"`,
		"sh", upper, filepath.Dir(path), merged, program)
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS}
	l := &loader{Program: fixture.StartCommand(t, cmd), t: t}
	l.attach()
	l.ask("open " + merged + "/symbolsc")
	l.await(l.ask("find work"), "work", merged+"/symbolsc")
}

func TestDebugFilesAreFoundInsideTheTargetsRoot(t *testing.T) {
	fixture.NeedRoot(t)
	t.Parallel()
	l, built, root := start(t, nil), library(t, "inner"), t.TempDir()
	outside := filepath.Join(t.TempDir(), "debug")
	output(t, "objcopy", "--only-keep-debug", built, outside)
	output(t, "objcopy", "--strip-all", built, root+"/lib.so")
	id := regexp.MustCompile(`Build ID: (..)(\w+)`).FindStringSubmatch(output(t, "readelf", "-n", built))
	link := fmt.Sprintf("%s/usr/lib/debug/.build-id/%s/%s.debug", root, id[1], id[2])
	l.ask("open " + root + "/lib.so")
	l.ask("chroot " + root)
	work := l.ask("find work")
	hasDWARF := func(target string) bool {
		_ = os.Remove(link)
		must(t, os.MkdirAll(filepath.Dir(link), 0o755), os.Symlink(target, link))
		l.attach()
		l.await(work, "work", "/lib.so")
		return slices.Contains(l.innermost(work), "inner")
	}
	must(t, unix.Mkfifo(root+"/fifo", 0o600))
	for _, target := range []string{outside, strings.Repeat("../", 20) + outside, "/fifo"} {
		if hasDWARF(target) {
			t.Errorf("%s was read", target)
		}
	}
	must(t, os.Rename(outside, root+"/inside"))
	if !hasDWARF("/inside") {
		t.Error("an absolute link does not start at the target's root")
	}
}
