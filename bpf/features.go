package bpf

import (
	"errors"
	"fmt"
	"math"
	"os"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/features"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// Feature is something that only some kernels can do. Distributions backport
// these, so each is tried and no version number is consulted.
type Feature struct {
	Name  string
	Since string // the first release of Linux that has it
	// Err returns nil if the feature can be used, and ebpf.ErrNotSupported if the kernel lacks it.
	// After any other error, the next call tries the feature again.
	Err func() error
}

// FeatureSet is the features that probe checks for before it uses them.
type FeatureSet struct {
	TestRuns Feature // probe measures nothing without these
	Uprobes  Feature
	// ProcessFilter means that there are uprobe_multi links, and that one for a pid fires in
	// all of its threads.
	ProcessFilter Feature
}

// Features returns the running kernel's features.
func Features() *FeatureSet { return &kernelFeatures }

var kernelFeatures = FeatureSet{
	TestRuns:      feature("test runs of raw tracepoint programs", "5.10", tryTestRun),
	Uprobes:       feature("uprobe perf events (CONFIG_UPROBE_EVENTS)", "4.17", tryUprobeEvents),
	ProcessFilter: feature("uprobe_multi links that cover all threads of a process", "6.10", tryProcessFilter),
}

type missingFeature struct{ name, since string }

func (m missingFeature) Error() string {
	return fmt.Sprintf("this kernel lacks %s, which came with Linux %s", m.name, m.since)
}

func (missingFeature) Unwrap() error { return ebpf.ErrNotSupported }

func feature(name, since string, try func() error) Feature {
	has := Remember(func() (bool, error) {
		if err := CheckPrivileges(); err != nil {
			return false, err
		}
		err := CheckRoom(1)
		if err == nil {
			err = try()
		}
		if errors.Is(err, ebpf.ErrNotSupported) {
			return false, missingFeature{name, since}
		}
		return err == nil, Explain("trying BPF", err)
	})
	return Feature{name, since, func() error {
		_, err := has()
		return err
	}}
}

var returnZero = asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()}

func newProgram(kind ebpf.ProgramType, code asm.Instructions) (*ebpf.Program, error) {
	return ebpf.NewProgram(&ebpf.ProgramSpec{Type: kind, Instructions: code, License: "Dual MIT/GPL"})
}

func tryTestRun() error {
	prog, err := newProgram(ebpf.RawTracepoint, returnZero)
	if err != nil {
		return err
	}
	defer prog.Close()
	_, err = prog.Run(&ebpf.RunOptions{Context: uint64(0)})
	return err
}

func tryUprobeEvents() error {
	_, err := os.Stat("/sys/bus/event_source/devices/uprobe/type")
	if errors.Is(err, os.ErrNotExist) {
		return ebpf.ErrNotSupported
	}
	return err
}

// Until Linux 6.10 the link's pid matched one thread and not its process. The
// series that fixed that also began to reject a negative pid as invalid, where
// it used to look for it. Either way nothing is attached.
func tryProcessFilter() error {
	if err := features.HaveBPFLinkUprobeMulti(); err != nil {
		return err
	}
	prog, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.Kprobe, AttachType: ebpf.AttachTraceUprobeMulti, Instructions: returnZero})
	if err != nil {
		return err
	}
	defer prog.Close()
	exe, err := link.OpenExecutable("/proc/self/exe")
	if err != nil {
		return err
	}
	attached, err := exe.UprobeMulti(nil, prog, &link.UprobeMultiOptions{Addresses: []uint64{1}, PID: math.MaxUint32})
	switch {
	case err == nil:
		_ = attached.Close()
	case errors.Is(err, unix.EINVAL):
		return nil
	case !errors.Is(err, os.ErrNotExist): // which is what the library makes of ESRCH
		return err
	}
	return ebpf.ErrNotSupported
}
