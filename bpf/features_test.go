package bpf

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"golang.org/x/sys/unix"

	"github.com/probe/probe/internal/fixture"
)

// The kernel's own types show which features it was built with.
func TestFeaturesMatchTheKernelsTypes(t *testing.T) {
	fixture.NeedKernel(t)
	spec, err := btf.LoadKernelSpec()
	if err != nil {
		t.Fatal(err)
	}
	f := Features()
	for structure, feature := range map[string]*Feature{
		"bpf_raw_tp_test_run_info": &f.TestRuns, "trace_uprobe": &f.Uprobes,
	} {
		_, missing := spec.AnyTypesByName(structure)
		err := feature.Err()
		t.Logf("%s: %v", feature.Name, err)
		if (err == nil) != (missing == nil) {
			t.Errorf("%s: %v, but looking for %s gives %v", feature.Name, err, structure, missing)
		}
		if err != nil && (!errors.Is(err, ebpf.ErrNotSupported) || !strings.Contains(err.Error(), feature.Name+", which came with Linux "+feature.Since)) {
			t.Errorf("%s: %v", feature.Name, err)
		}
	}
	var host unix.Utsname
	var major, minor int
	_ = unix.Uname(&host)
	_, _ = fmt.Sscanf(unix.ByteSliceToString(host.Release[:]), "%d.%d", &major, &minor)
	// This one leaves no trace in the types. An older kernel may have a backport.
	if err := f.ProcessFilter.Err(); err != nil && (100*major+minor >= 6_10 || !errors.Is(err, ebpf.ErrNotSupported)) {
		t.Errorf("Linux %d.%d: %v", major, minor, err)
	}
}

func TestSavedRegistersAreWhereTheKernelSays(t *testing.T) {
	fixture.NeedKernel(t)
	offsets, err := kernelOffsets()
	if err != nil {
		t.Fatal(err)
	}
	// It returns bpf_task_pt_regs(current) - current->stack.
	prog, err := newProgram(ebpf.RawTracepoint, asm.Instructions{
		asm.FnGetCurrentTaskBtf.Call(), asm.LoadMem(asm.R6, asm.R0, int16(offsets.TaskStack), asm.DWord),
		asm.Mov.Reg(asm.R1, asm.R0), asm.FnTaskPtRegs.Call(), asm.Sub.Reg(asm.R0, asm.R6), asm.Return(),
	})
	if err != nil && strings.Contains(err.Error(), "invalid func") {
		t.Skip("this kernel has no bpf_task_pt_regs to compare with")
	} else if err != nil {
		t.Fatal(err)
	}
	defer prog.Close()
	if want, err := prog.Run(&ebpf.RunOptions{Context: uint64(0)}); err != nil || offsets.StackRegs != want {
		t.Errorf("found them at %d, want %d (%v)", offsets.StackRegs, want, err)
	}
}
