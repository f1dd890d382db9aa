package unwind

import (
	"runtime"
	"slices"
	"testing"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/dwarf/cfi"
	"github.com/probe/probe/internal/process"
)

// sameFrames compares a walk with a backtrace. The first has each address one
// byte back, except for a signal's trampoline and what was interrupted.
func sameFrames(pcs, truth []process.Addr, signals int) bool {
	exact := 0
	return slices.EqualFunc(pcs, truth, func(pc, returned process.Addr) bool {
		if pc == returned {
			exact++
		}
		return pc == returned || pc == returned-1
	}) && exact == 1+2*signals
}

func (r *recording) checkAgainstBacktrace(t *testing.T, scene string, signals int) {
	for _, s := range r.scene(t, scene) {
		if pcs, end := r.Native(nil, s.regs, s.stack); end != Complete || !sameFrames(pcs, s.truth, signals) {
			t.Fatalf("%s ends in %d after%s\nand backtrace() gives%s", scene, end, r.describe(pcs), r.describe(s.truth))
		}
	}
}

func TestNativeStacksMatchBacktrace(t *testing.T) {
	eachArch(t, func(t *testing.T, arch string) {
		hardened := map[string][]string{"amd64": {"-fcf-protection", "-Wl,-z,ibtplt"}, "arm64": {"-mbranch-protection=standard"}}[arch]
		for _, flags := range [][]string{{"-fno-omit-frame-pointer"}, {"-static", "-s"}, hardened} {
			r := recordC(t, arch, flags...)
			for _, scene := range []string{"recursion", "callback", "thread", "noreturn"} {
				r.checkAgainstBacktrace(t, scene, 0)
			}
			r.checkAgainstBacktrace(t, "bare-signal", 1)
			if arch == "amd64" {
				r.checkAgainstBacktrace(t, "signal", 1)
				r.checkAgainstBacktrace(t, "stepped", 0)
			}
			if arch == "arm64" && arch != runtime.GOARCH && slices.Equal(flags, hardened) && !r.metRule(func(r cfi.Rule) bool { return r.Signed }) {
				t.Error("no return address was signed")
			}
			if arch == "amd64" && !r.metRule(func(r cfi.Rule) bool { return r.CFA.Kind == cfi.IsExpression && !r.Signal }) {
				t.Error("no frame was found by an expression")
			}
		}
	})
}

func (r *recording) metRule(match func(cfi.Rule) bool) bool {
	for rule := range r.interned {
		if match(rule) {
			return true
		}
	}
	return false
}

func TestCodeWithoutRulesIsLeftOnlyByItsOwnFramePointer(t *testing.T) {
	eachArch(t, func(t *testing.T, arch string) {
		// On arm64 the caller needs a frame pointer too, as it has by default.
		r := recordC(t, arch, map[string][]string{"arm64": {"-fno-omit-frame-pointer"}}[arch]...)
		for _, scene := range []string{"framed", "jit"} {
			s := r.scene(t, scene)[0]
			pcs, end := r.Native(nil, s.regs, s.stack)
			n := len(s.truth) // backtrace() stops in the code without rules
			if end != Complete || len(pcs) != n+1+len(s.callers) || r.name(pcs[n]) != "through" ||
				!sameFrames(slices.Delete(slices.Clone(pcs), n, n+1), slices.Concat(s.truth, s.callers), 0) {
				t.Errorf("%s ends in %d after%s\nwant%s\n\tthrough%s", scene, end, r.describe(pcs), r.describe(s.truth), r.describe(s.callers))
			}
		}
		s := r.scene(t, "unframed")[0]
		if pcs, end := r.Native(nil, s.regs, s.stack); end != Foreign || !sameFrames(pcs, s.truth, 0) {
			t.Errorf("unframed code ends in %d after%s\nwant%s", end, r.describe(pcs), r.describe(s.truth))
		}
	})
}

// No linker writes rules for arm64's stubs, so backtrace() has no answer there.
// But a stub is entered with the registers that its caller had at the call.
func TestAStubWithoutRulesLeadsToItsCaller(t *testing.T) {
	t.Parallel()
	r := recordC(t, "arm64")
	s := r.scene(t, "recursion")[0]
	want, _ := r.Native(nil, s.regs, s.stack)
	c := cursor{Frame: cfi.Frame{PC: uint64(s.regs.PC), Values: s.regs.Values, Known: s.regs.Known}, stack: s.stack}
	for ; r.name(c.lookupPC()) != "sample"; want = want[1:] {
		if at, _ := r.rulesOf(&c); r.stepNative(&c, at.native) != nil {
			t.Fatal("sample is not on the stack")
		}
	}
	imports := r.executable.Imports()
	stub := imports[slices.IndexFunc(imports, func(i dwarf.Import) bool { return i.Name == "raise" })].Stub
	for pc := stub.Start; pc == stub.Start || pc < stub.End; pc += 4 {
		regs := Registers{PC: process.Addr(pc) + r.executable.bias, Values: c.Values, Known: c.Known}
		regs.Values[cfi.ARM64.Link] = c.PC
		if pcs, end := r.Native(nil, regs, s.stack); end != Complete || !slices.Equal(pcs[1:], want) {
			t.Fatalf("ends in %d after%s", end, r.describe(pcs))
		}
	}
}

func TestNativeWalksKeepToTheirLimits(t *testing.T) {
	r := recordC(t, runtime.GOARCH)
	s := r.scene(t, "recursion")[0]
	whole, _ := r.Native(nil, s.regs, s.stack)

	t.Run("a short copy gives the innermost frames", func(t *testing.T) {
		for size := range len(s.stack.Bytes) {
			pcs, end := r.Native(nil, s.regs, Stack{s.stack.Base, s.stack.Bytes[:size]})
			if !slices.Equal(pcs, whole[:len(pcs)]) || len(pcs) < len(whole) && end != TooDeep {
				t.Fatalf("%d bytes end in %d after%s", size, end, r.describe(pcs))
			}
		}
	})
	t.Run("MaxFrames", func(t *testing.T) {
		if pcs, end := r.Native(make([]process.Addr, MaxFrames-3), s.regs, s.stack); len(pcs) != MaxFrames || end != TooDeep {
			t.Errorf("%d frames end in %d", len(pcs), end)
		}
	})
	t.Run("no allocation", func(t *testing.T) {
		pcs := make([]process.Addr, MaxFrames)
		if n := testing.AllocsPerRun(2, func() {
			for _, s := range r.samples {
				r.Native(pcs[:0], s.regs, s.stack)
			}
		}); n > 0 {
			t.Errorf("%v allocations", n)
		}
	})
	t.Run("another file at the same address", func(t *testing.T) {
		i := slices.IndexFunc(r.modules, func(m module) bool { return m.start <= s.regs.PC && s.regs.PC < m.end })
		libc := r.modules[i]
		r.modules[i].Binary = r.executable.Binary
		if pcs, end := r.Native(nil, s.regs, s.stack); end == Complete {
			t.Errorf("the rules of the unloaded file were used:%s", r.describe(pcs))
		}
		r.modules[i] = libc
		if pcs, _ := r.Native(nil, s.regs, s.stack); !slices.Equal(pcs, whole) {
			t.Errorf("once it is loaded again:%s", r.describe(pcs))
		}
	})
}

func BenchmarkNative(b *testing.B) {
	r := recordC(b, runtime.GOARCH)
	s := r.scene(b, "recursion")[0]
	var pcs []process.Addr
	for b.Loop() {
		pcs, _ = r.Native(pcs[:0], s.regs, s.stack)
	}
	b.ReportMetric(float64(len(pcs)), "frames")
}
