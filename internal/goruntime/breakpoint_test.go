package goruntime

import (
	"encoding/binary"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/process"
)

// reportedCall is what testdata/values says of one of its calls.
type reportedCall struct {
	Args, Results                  []string
	ErrorType, ErrorText, Sentinel string
}

// stop is the fixture, held at a function's first instruction or at a ret.
type stop struct {
	name      string // without package and type arguments
	f         *dwarf.Func
	atReturn  bool
	registers []uint64
	stackArgs process.Addr
	process   *process.Process
}

// debugValues runs testdata/values under ptrace. It gives the image to start, and
// visits the first entry to and return from each function of callees.go.
func debugValues(t *testing.T, mode fixture.Mode, start func(*process.Image), visit func(stop)) map[string]reportedCall {
	t.Helper()
	cmd := exec.Command(built(t, "values", mode))
	output := must(os.Create(filepath.Join(t.TempDir(), "output")))
	defer output.Close()
	cmd.Stdout, cmd.Stderr = output, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Ptrace: true}
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}

	runtime.LockOSThread() // only the thread that started it may trace it
	defer runtime.UnlockOSThread()
	check(cmd.Start())
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	pid := cmd.Process.Pid
	var status syscall.WaitStatus
	must(syscall.Wait4(pid, &status, 0, nil))
	p := must(process.Open(pid))
	t.Cleanup(p.Close)
	image := must(p.Image())
	t.Cleanup(func() { _ = image.Close() })
	start(image)

	sites := breakpoints(image)
	for at := range sites {
		must(syscall.PtracePokeText(pid, uintptr(at), breakpoint))
	}
	for signal := syscall.Signal(0); ; {
		check(syscall.PtraceCont(pid, int(signal)))
		if must(syscall.Wait4(pid, &status, 0, nil)); !status.Stopped() {
			break
		}
		if signal = status.StopSignal(); signal != syscall.SIGTRAP {
			continue
		}
		var r syscall.PtraceRegs
		check(syscall.PtraceGetRegs(pid, &r))
		sp, integers := atBreakpoint(&r)
		at := process.Addr(r.PC())
		signal = 0
		must(syscall.PtracePokeText(pid, uintptr(at), image.Bytes(image.Linked(at), len(breakpoint))))
		check(syscall.PtraceSetRegs(pid, &r))
		for _, s := range sites[at] {
			s.registers, s.stackArgs, s.process = integers, process.Addr(sp+8), p
			visit(s)
		}
	}
	var truth map[string]reportedCall
	check(json.Unmarshal(must(os.ReadFile(output.Name())), &truth))
	return truth
}

func breakpoints(image *process.Image) map[process.Addr][]stop {
	sites := map[process.Addr][]stop{}
	for i := range image.Funcs() {
		f := &image.Funcs()[i]
		if !strings.HasPrefix(f.Name, "main.") || f.Flags != 0 {
			continue
		}
		if file, _ := image.Position(f); filepath.Base(file) != "callees.go" {
			continue
		}
		name := strings.TrimPrefix(dwarf.WithoutBrackets(f.Name), "main.")
		sites[image.Loaded(f.Entry)] = []stop{{name: name, f: f}}
		for _, in := range must(disasm.DecodeFor(image.Arch, nil, image.Code(f), f.Entry)) {
			if at := image.Loaded(in.Addr); in.Op == disasm.Ret {
				sites[at] = append(sites[at], stop{name: name, f: f, atReturn: true})
			}
		}
	}
	return sites
}

// run does what run_plan does in bpf/capture.h.
func (s stop) run(fetches []bpf.TimerFetch) (bytes []byte, failed uint64) {
	bytes = must(binary.Append(nil, binary.LittleEndian, slices.Concat(s.registers, []uint64{uint64(s.stackArgs)})))
	bytes = append(bytes, make([]byte, CaptureBytes-len(bytes))...)
	word := func(at uint16) uint64 { return binary.LittleEndian.Uint64(bytes[at&(CaptureBytes-8):]) }
	for i, f := range fetches {
		size := uint64(f.Size)
		if f.LengthAt != NoLength && word(f.LengthAt) < size {
			size = min(size, word(f.LengthAt)*uint64(f.ElementSize))
		}
		to := bytes[f.To:][:size]
		if size > 0 && s.process.Read(process.Addr(word(f.From)+uint64(f.Offset)), to) != nil {
			clear(to)
			failed |= 1 << i
		}
	}
	return bytes, failed
}

// errorAt samples the error in a slot.
func (s stop) errorAt(slot ErrorSlot) ErrorSample {
	var sample ErrorSample
	if at := s.stackArgs + process.Addr(slot.StackOffset); slot.Register < 0 {
		sample.Itab, sample.Data = process.Addr(must(s.process.ReadWord(at))), process.Addr(must(s.process.ReadWord(at+8)))
	} else {
		sample.Itab, sample.Data = process.Addr(s.registers[slot.Register]), process.Addr(s.registers[slot.Register+1])
	}
	if s.process.Read(sample.Data, sample.Object[:]) == nil {
		text := make([]byte, min(128, binary.LittleEndian.Uint64(sample.Object[8:])))
		if s.process.Read(process.Addr(binary.LittleEndian.Uint64(sample.Object[:])), text) == nil {
			sample.Text = text
		}
	}
	return sample
}
