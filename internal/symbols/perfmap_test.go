package symbols

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/process"
)

// startJIT returns a process that is pid 1 to itself, a page of its anonymous
// code, and where its perf map is for us.
func startJIT(t *testing.T) (l *loader, page process.Addr, path string) {
	fixture.NeedRoot(t)
	t.Parallel()
	l, root := start(t, &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID}), t.TempDir()
	l.ask("chroot " + root)
	must(t, os.Mkdir(root+"/tmp", 0o755))
	l.attach()
	return l, l.ask("jit"), root + "/tmp/perf-1.map"
}

func TestPerfMapIsFollowed(t *testing.T) {
	l, page, path := startJIT(t)
	l.await(page, "[unknown]", callgraph.JITModule)
	if name, found, _ := l.PerfMap(); found || name != "/tmp/perf-1.map" {
		t.Errorf("%s is found: %v", name, found)
	}
	f, err := os.Create(path)
	must(t, err)
	defer f.Close()
	fmt.Fprintf(f, "%x 100 JS:*pay shop.js:3\nnonsense\n0x%x 0x10 JS:*ref", page, page+0x20)
	l.await(page+0x20, "JS:*pay shop.js:3", callgraph.JITModule)
	fmt.Fprintf(f, "und\n")
	l.await(page+0x20, "JS:*refund", callgraph.JITModule)
	l.await(page+0x30, "JS:*pay shop.js:3", callgraph.JITModule)

	must(t, os.WriteFile(path, fmt.Appendf(nil, "%x 10 anew\n%x 10 %s\n", page, page+0x10, strings.Repeat("x", 100_000)), 0o644))
	l.end()
	l.await(page, "anew", callgraph.JITModule)
	l.await(page+0x10, strings.Repeat("x", maxJITName), callgraph.JITModule)
	l.await(page+0x20, "[unknown]", callgraph.JITModule)

	must(t, os.Truncate(path, maxPerfMapSize+1))
	if _, found, problem := l.PerfMap(); !found || !strings.Contains(problem, "128 MiB") {
		t.Errorf("found: %v, with the problem %q", found, problem)
	}
}

func TestPerfMapMustBeTheTargetsOwn(t *testing.T) {
	l, page, path := startJIT(t)
	other := path + ".other"
	for name, plant := range map[string]func() error{
		"another user's": func() error { must(t, os.Chown(other, 12345, 12345)); return os.Rename(other, path) },
		"symbolic link":  func() error { return os.Symlink("perf-1.map.other", path) },
		"hard link":      func() error { return os.Link(other, path) },
		"FIFO":           func() error { return unix.Mkfifo(path, 0o644) },
	} {
		must(t, os.WriteFile(other, fmt.Appendf(nil, "%x 10 planted\n", page), 0o644), plant())
		if _, found, _ := l.PerfMap(); found || l.Frames(page)[0].Function == "planted" {
			t.Errorf("%s was read", name)
		}
		must(t, os.Remove(path))
	}
}

func TestLaterJITFunctionsWin(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var code jitCode
	var truth [600]string
	for i := range 700 {
		start, size := random.IntN(500), 1+random.IntN(1+random.IntN(100))
		code.read(strings.NewReader(fmt.Sprintf("%x %x f%d\n", start, size, i)))
		for pc := range truth {
			if start <= pc && pc < start+size {
				truth[pc] = fmt.Sprint("f", i)
			}
			if got := code.nameAt(process.Addr(pc)); got != truth[pc] {
				t.Fatalf("after %d lines, %#x is %q, want %q", i+1, pc, got, truth[pc])
			}
		}
	}
}

func FuzzPerfMap(f *testing.F) {
	f.Add("10 20 a\n18 4 b c\n0x0 ffffffffffffffff all\nffffffffffffffff 2 wraps\n30 1 half")
	f.Fuzz(func(t *testing.T, text string) {
		var code jitCode
		if used := code.read(strings.NewReader(text)); int(used) != strings.LastIndexByte(text, '\n')+1 {
			t.Errorf("%d bytes were used", used)
		}
		for _, layer := range code.layers {
			for i, f := range layer.functions {
				if f.start >= f.end || i > 0 && layer.functions[i-1].end > f.start {
					t.Fatalf("%v is empty or overlaps", f)
				}
			}
		}
	})
}
