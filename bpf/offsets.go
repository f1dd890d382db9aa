package bpf

import (
	"fmt"
	"strings"
)

// kernelOffsets finds the few fields of the kernel's that the programs read.
//
// CO-RE relocation would do the same, but the library indexes all of the
// kernel's 130,000 types for it, which costs as much CPU as five seconds of
// sampling. One pass that looks for three structs costs a twentieth of that.
var kernelOffsets = Remember(func() (offsets SamplerKernel, err error) {
	types, err := findFields(wantedFields(&offsets))
	if err != nil {
		return offsets, err
	}
	offsets.StackRegs, err = findSavedRegisters(offsets.TaskStack, types.size("pt_regs"))
	return offsets, err
})

// TaskOffsets finds the fields that tasks.h reads.
var TaskOffsets = Remember(func() (t SamplerTasks, err error) {
	_, err = findFields([]wantedField{
		required(&t.TaskMm, "task_struct.mm"),
		required(&t.MmStartStack, "mm_struct.start_stack"),
		required(&t.TaskFlags, "task_struct.flags"),
		required(&t.TaskJobctl, "task_struct.jobctl"),
		required(&t.TaskFiles, "task_struct.files"),
		required(&t.FilesFdt, "files_struct.fdt"),
		required(&t.FdtableMaxFds, "fdtable.max_fds"),
		required(&t.FdtableFd, "fdtable.fd"),
		required(&t.FileInode, "file.f_inode"),
		required(&t.InodeMode, "inode.i_mode"),
		required(&t.TaskTasks, "task_struct.tasks"),
		required(&t.TaskLeader, "task_struct.group_leader"),
		required(&t.TaskSignal, "task_struct.signal"),
		required(&t.TaskThreadNode, "task_struct.thread_node"),
		required(&t.SignalThreadHead, "signal_struct.thread_head"),
		required(&t.TaskThreadPid, "task_struct.thread_pid"),
		required(&t.PidLevel, "pid.level"),
		required(&t.PidNumbers, "pid.numbers"),
		required(&t.PidNamespaceInum, "pid_namespace.ns.inum"),
	})
	return t, err
})

// findFields sets the fields' offsets from the kernel's types, and returns those.
func findFields(fields []wantedField) (*btfTypes, error) {
	types, err := readKernelTypes()
	if err != nil {
		return nil, err
	}
	for _, want := range fields {
		var found bool
		for _, path := range want.paths {
			*want.offset, found = types.offset(path)
			if found {
				break
			}
		}
		if !found && !want.optional {
			return nil, fmt.Errorf("%s has no field %s", BTFPath, strings.Join(want.paths, " or "))
		}
	}
	return types, nil
}

type wantedField struct {
	offset   *uint32
	optional bool
	paths    []string // the names that it has, by release and architecture
}

func required(offset *uint32, paths ...string) wantedField { return wantedField{offset, false, paths} }
func optional(offset *uint32, paths ...string) wantedField { return wantedField{offset, true, paths} }

func wantedFields(k *SamplerKernel) []wantedField {
	return []wantedField{
		required(&k.TaskPid, "task_struct.pid"),
		required(&k.TaskTgid, "task_struct.tgid"),
		required(&k.TaskState, "task_struct.__state", "task_struct.state"),
		required(&k.TaskExitState, "task_struct.exit_state"),
		required(&k.TaskNvcsw, "task_struct.nvcsw"),
		required(&k.TaskNivcsw, "task_struct.nivcsw"),
		required(&k.TaskStack, "task_struct.stack"),
		required(&k.TaskTls, "task_struct.thread.fsbase", "task_struct.thread.uw.tp_value"),
		optional(&k.TaskOnCpu, "task_struct.on_cpu"), // with CONFIG_SMP
		optional(&k.TaskUtask, "task_struct.utask"),  // with CONFIG_UPROBES
		optional(&k.UtaskVaddr, "uprobe_task.vaddr"),
		optional(&k.UtaskXolVaddr, "uprobe_task.xol_vaddr"),
	}
}
