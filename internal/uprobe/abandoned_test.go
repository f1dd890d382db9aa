package uprobe

import (
	"slices"
	"testing"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
)

func TestACallThatASignalInterruptedOnARM64IsNotAbandoned(t *testing.T) {
	t.Parallel()
	bin := must(dwarf.Open(buildTimed(t, fixture.Mode{Name: "arm64", Env: []string{"GOARCH=arm64"}})))
	defer bin.Close()
	// lastCall returns a place at which a function has its frame, and that frame's size.
	lastCall := func(fn *dwarf.Func) (pc dwarf.Addr, size process.Addr) {
		for _, in := range slices.Backward(must(disasm.DecodeFor(bin.Arch, nil, bin.Code(fn), fn.Entry))) {
			if n, _ := bin.SPDelta(fn, in.Addr); in.Calls() && n > 0 {
				return in.Addr, process.Addr(n)
			}
		}
		t.Fatalf("%s makes no call", fn.Name)
		return 0, 0
	}
	fib := bin.Lookup("main.fib")[0]
	interrupted, fibSize := lastCall(fib)
	const stackHi, above = 0x10000, 0x100
	for _, name := range []string{"runtime.asyncPreempt", "runtime.sigpanic"} {
		pc, size := lastCall(bin.Lookup(name)[0])
		// The stack is as pushCall in runtime/signal_arm64.go leaves it.
		g := goruntime.G{ID: 1, Status: goruntime.Runnable, StackHi: stackHi, SP: stackHi - above - fibSize - 16 - size}
		stack := framesAt(bin, g, []dwarf.Addr{pc, interrupted})
		// A probe's frame is 8 bytes above the stack pointer at the entry.
		if stack.lacks(g.ID, above-8, fib) || !stack.lacks(g.ID, above+8, fib) {
			t.Errorf("under %s, main.fib is not at depth %d alone: %#v", name, above-8, stack.entries)
		}
	}
}
