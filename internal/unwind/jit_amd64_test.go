package unwind

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/process"
)

// interrupt stops a thread that this one traces, and copies its stack.
func interrupt(t *testing.T, pid int, memory *os.File) (Registers, Stack) {
	var r unix.PtraceRegs
	var status unix.WaitStatus
	err := unix.PtraceInterrupt(pid)
	if err == nil {
		_, err = unix.Wait4(pid, &status, 0, nil)
	}
	if err == nil {
		err = unix.PtraceGetRegs(pid, &r)
	}
	if err != nil {
		t.Fatal(err)
	}
	stack := make([]byte, MaxStackBytes)
	n, _ := memory.ReadAt(stack, int64(r.Rsp))
	if err := unix.PtraceCont(pid, 0); err != nil {
		t.Fatal(err)
	}
	values := [32]uint64{r.Rax, r.Rdx, r.Rcx, r.Rbx, r.Rsi, r.Rdi, r.Rbp, r.Rsp, r.R8, r.R9, r.R10, r.R11, r.R12, r.R13, r.R14, r.R15}
	return Registers{process.Addr(r.Rip), values, 1<<16 - 1}, Stack{process.Addr(r.Rsp), stack[:n]}
}

func TestStacksOfNodeLeadThroughCompiledScripts(t *testing.T) {
	t.Parallel()
	fixture.NeedRoot(t)
	const script = `const fib = n => n < 2 ? n : fib(n-1) + fib(n-2);
		for (let i = 0, end = Date.now() + 120e3; Date.now() < end; i++) {
			JSON.stringify(Array.from({length: 200}, (_, j) => fib(j % 12)).sort());
			if (i == 500) require('fs').writeSync(1, 'warm\n');
		}`
	cmd := exec.Command(fixture.Tool(t, "node"), "-e", script)
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	bufio.NewScanner(out).Scan()
	pid := cmd.Process.Pid
	image := imageOf(t, pid)
	memory, err := os.Open(fmt.Sprintf("/proc/%d/mem", pid))
	if err != nil {
		t.Fatal(err)
	}
	defer memory.Close()
	runtime.LockOSThread()
	if err := unix.PtraceSeize(pid); err != nil {
		t.Fatal(err)
	}

	const samples = 300
	u, complete, compiled, firsts := New(image), 0, 0, map[process.Addr]bool{}
	for range samples {
		time.Sleep(time.Millisecond)
		regs, stack := interrupt(t, pid, memory)
		if pcs, end := u.Native(nil, regs, stack); end == Complete {
			complete++
			firsts[pcs[len(pcs)-1]] = true
			if slices.ContainsFunc(pcs, func(pc process.Addr) bool { return image.ModuleAt(pc).Binary == nil }) {
				compiled++
			}
		}
	}
	t.Logf("of %d stacks, %d are complete, and %d of those have compiled scripts", samples, complete, compiled)
	if complete < samples*3/4 || compiled == 0 || len(firsts) != 1 {
		t.Errorf("that is too few, or they start at %d places and not at one", len(firsts))
	}
}
