package unwind

import (
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/process"
)

func recordGo(t *testing.T, arch string) *recording {
	mode := fixture.Mode{Name: arch, Env: []string{"CGO_ENABLED=1", "GOARCH=" + arch}}
	if arch != runtime.GOARCH {
		mode.Env = append(mode.Env, "CC="+fixture.Tool(t, crossCC))
	}
	// Otherwise qemu delivers signals only at branches, and none within a prologue.
	return record(t, fixture.Build(t, "framesgo", mode), arch, "-singlestep")
}

func (r *recording) goroutine(s sample) ([]process.Addr, End) {
	start := Start{PC: s.regs.PC, SP: s.stack.Base, LR: process.Addr(s.regs.Values[r.arch.Link]), Resumed: s.scene != "running"}
	return r.Goroutine(nil, start, s.stack)
}

// own returns the frames of the fixture's own functions, less an offset.
func (r *recording) own(pcs []process.Addr, offset process.Addr) (own []process.Addr) {
	for _, pc := range pcs {
		name := r.name(pc - offset)
		if strings.HasPrefix(name, "main.") && !strings.Contains(name, "._C") && !strings.Contains(name, "wrap") && !strings.HasPrefix(name, "main.record") {
			own = append(own, pc-offset)
		}
	}
	return own
}

func (r *recording) has(pcs []process.Addr, name string) bool {
	return slices.ContainsFunc(pcs, func(pc process.Addr) bool { return r.name(pc) == name })
}

func TestGoStacksMatchTheRuntimes(t *testing.T) {
	eachArch(t, func(t *testing.T, arch string) {
		r := recordGo(t, arch)
		for _, scene := range []string{"panic", "callback"} {
			s := r.scene(t, scene)[0]
			pcs, end := r.goroutine(s)
			if end != Complete || !r.has(pcs, "main.leaf") || !slices.Equal(r.own(pcs, 0), r.own(s.truth, 1)) {
				t.Fatalf("%s ends in %d after%s\nand runtime.Callers gives%s", scene, end, r.describe(pcs), r.describe(s.truth))
			}
		}
		r.checkSpinning(t)
		r.checkCgo(t)
	})
}

// checkSpinning takes its truth from the panic, which had the same callers.
func (r *recording) checkSpinning(t *testing.T) {
	chain := r.own(r.scene(t, "panic")[0].truth, 1)[1:] // without the deferred function
	places, bySignal := map[process.Addr]bool{}, 0
	for _, s := range slices.Concat(r.scene(t, "running"), r.scene(t, "preempted")) {
		if s.scene == "running" && !r.has(chain[:len(chain)-1], r.name(s.regs.PC)) {
			continue
		}
		pcs, end := r.goroutine(s)
		own := r.own(pcs, 0)
		if want := chain[max(len(chain)-len(own), 0):]; end != Complete || len(own) == 0 || r.name(own[0]) != r.name(want[0]) || !slices.Equal(own[1:], want[1:]) {
			t.Fatalf("%s at %x ends in %d after%s\nwant the end of%s", s.scene, s.regs.PC, end, r.describe(pcs), r.describe(chain))
		}
		places[s.regs.PC] = true
		if r.has(pcs, "runtime.asyncPreempt") {
			bySignal++
		}
	}
	t.Logf("stopped at %d instructions, and preempted by a signal %d times", len(places), bySignal)
	if len(places) < 10 || bySignal == 0 {
		t.Error("that is too few")
	}
}

func (r *recording) checkCgo(t *testing.T) {
	// backtrace() goes as far as the first Go frame.
	s := r.scene(t, "in-c")[0]
	pcs, end := r.Native(nil, s.regs, s.stack)
	if n := len(s.truth); end != Switched || len(pcs) < n || !sameFrames(pcs[:n], s.truth, 0) || r.name(pcs[len(pcs)-1]) != "runtime.asmcgocall" {
		t.Errorf("C ends in %d after%s\nand backtrace() gives%s", end, r.describe(pcs), r.describe(s.truth))
	}
}
