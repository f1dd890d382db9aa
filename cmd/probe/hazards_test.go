package main

import (
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

// A deployment that copies over a file keeps its inode, and may keep its time.
func TestAnotherBuildInTheSameInodeIsProbedAtItsOwnOffsets(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	sh := newShell(t)
	path := sh.path("desk")
	var first os.FileInfo
	offsets := map[float64]bool{}
	for _, mode := range []fixture.Mode{fixture.Default, fixture.External} {
		check(t, exec.Command("cp", built(t, "desk", mode), path).Run())
		info, err := os.Stat(path)
		check(t, err)
		if first == nil {
			first = info
		}
		check(t, os.Chtimes(path, first.ModTime(), first.ModTime()))
		if !os.SameFile(first, info) {
			t.Fatal("the file has another inode")
		}

		target := fixture.Start(t, path, "serve")
		r := ask[api.TraceReply](t, sh, "trace", strconv.Itoa(target.PID), "main.serve", "main.scale", "--duration", "1s").Results
		// Each round calls both once.
		rounds := float64(r[0].Statistics.TotalCalls)
		between(t, "calls of scale", new(float64(r[1].Statistics.TotalCalls)), max(rounds-1, 1), rounds+1)
		offsets[sh.number(t, `SELECT "offset" FROM functions WHERE function_name = 'main.serve'`)] = true
		target.Kill()
	}
	if len(offsets) != 2 {
		t.Errorf("both builds have main.serve at %v", offsets)
	}
}

func TestARunning32BitProgramIsRefusedByName(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	sh := newShell(t)
	// It calls pause, and so needs no 32-bit C library.
	source := writeExecutable(t, sh.path("old.s"), []byte(".globl _start\n_start: mov $29, %eax; int $0x80; jmp _start\n"))
	if out, err := exec.Command(fixture.Tool(t, "gcc"), "-m32", "-nostdlib", "-static", "-o", sh.path("old"), source).CombinedOutput(); err != nil {
		t.Skipf("this compiler makes no i386 programs: %s", out)
	}
	cmd := exec.Command(sh.path("old"))
	if err := cmd.Start(); err != nil {
		t.Skipf("this kernel runs no i386 programs: %v", err)
	}
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	pid := strconv.Itoa(cmd.Process.Pid)
	sh.refuses(t, 1, []string{"attach", pid}, "32-bit", "64-bit")
	sh.refuses(t, 1, []string{"trace", pid, "_start"}, "32-bit", "64-bit")
}
