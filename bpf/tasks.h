// SPDX-License-Identifier: MIT OR GPL-2.0-only

// What the kernel knows of any thread: its registers, where its stack ends, what it waits for, and
// its place in the lists of threads and processes.
#pragma once

#include "target.h"

// tasks holds offsets like those of struct kernel.
struct tasks {
	__u32 task_mm, mm_start_stack, task_flags, task_jobctl;
	__u32 task_files, files_fdt, fdtable_max_fds, fdtable_fd, file_inode, inode_mode;
	__u32 task_tasks, task_leader, task_signal, task_thread_node, signal_thread_head;
	__u32 task_thread_pid, pid_level, pid_numbers, pid_namespace_inum;
};

volatile const struct tasks tasks;

// saved_regs is the start of the kernel's struct pt_regs. On arm64 that goes on
// with a system call's first argument and its number.
struct saved_regs {
	__u64 words[36];
};

#if defined(__TARGET_ARCH_x86)
#define SAVED_WORDS 21
#define FIRST_ARGUMENT 14
#else
#define SAVED_WORDS 36
#define FIRST_ARGUMENT 34
#endif

static __always_inline void read_regs(struct saved_regs *out, __u64 task)
{
	bpf_probe_read_kernel(out, SAVED_WORDS * sizeof(__u64), task_regs(task));
}

static __always_inline __u64 link_register(struct pt_regs *regs)
{
#if defined(__TARGET_ARCH_arm64)
	return kernel_word((__u64)&regs->regs[30]);
#else
	return 0;
#endif
}

// When a uprobe single-steps an instruction, the thread runs a copy of it in a
// page of the kernel's. unstepped returns the address of the original.
static __always_inline __u64 unstepped(__u64 task, __u64 pc)
{
	__u64 utask = kernel.task_utask ? kernel_word(task + kernel.task_utask) : 0;
	if (!utask)
		return pc;
	__u64 into = pc - kernel_word(utask + kernel.utask_xol_vaddr);
	return into < 16 ? kernel_word(utask + kernel.utask_vaddr) + into : pc;
}

static __always_inline __u64 user_pc(__u64 task) { return unstepped(task, kernel_word((__u64)&task_regs(task)->ip)); }
static __always_inline __u64 user_sp(__u64 task) { return kernel_word((__u64)&task_regs(task)->sp); }

// stack_end returns an address above all frames of the stack that holds sp.
//
// The first thread's frames end where the kernel put its arguments. glibc and
// musl put any other thread's control block at the top of its stack. A stack
// near neither, such as a coroutine's, has an end that nobody records.
static __always_inline __u64 stack_end(__u64 task, __u64 sp)
{
	const __u64 near = 256 << 10, guess = 64 << 10;
	__u64 first = kernel_word(kernel_word(task + tasks.task_mm) + tasks.mm_start_stack) + sizeof(__u64) - sp;
	__u64 other = kernel_word(task + kernel.task_tls) - sp;
	__u64 size = first < other ? first : other;
	return sp + (size <= near ? size : guess);
}

// is_stopped reports whether a signal, a debugger or a cgroup's freezer holds a task.
static __always_inline int is_stopped(__u64 task)
{
	// TASK_FROZEN is from Linux 6.1. Before, the first freezer left a task
	// uninterruptible, with PF_FROZEN. The second only sets JOBCTL_TRAP_FREEZE.
	const __u32 uninterruptible = 0x2, stopped = 0x4, traced = 0x8, frozen = 0x8000;
	const __u64 pf_frozen = 0x10000, trap_freeze = 1 << 23;
	__u32 state = kernel_word(task + kernel.task_state);
	return state & (stopped | traced | frozen) || kernel_word(task + tasks.task_jobctl) & trap_freeze ||
	       (state == uninterruptible && kernel_word(task + tasks.task_flags) & pf_frozen);
}

// cause is what says why a thread waits, besides its registers.
struct cause {
	__u32 state;     // of the task
	__u16 file_mode; // of the file that its first argument names, if it does
	__u16 stopped;
};

static __always_inline struct cause cause_of(__u64 task)
{
	struct cause cause = {.state = kernel_word(task + kernel.task_state), .stopped = is_stopped(task)};
	__u64 fd = (__u32)kernel_word((__u64)task_regs(task) + FIRST_ARGUMENT * sizeof(__u64));
	__u64 table = kernel_word(kernel_word(task + tasks.task_files) + tasks.files_fdt);
	if (fd < (__u32)kernel_word(table + tasks.fdtable_max_fds)) {
		__u64 file = kernel_word(kernel_word(table + tasks.fdtable_fd) + fd * sizeof(__u64));
		cause.file_mode = (__u16)kernel_word(kernel_word(file + tasks.file_inode) + tasks.inode_mode);
	}
	return cause;
}

// on_cpu is an int or a byte, by release.
static __always_inline int on_cpu(__u64 task) { return kernel.task_on_cpu && (__u8)kernel_word(task + kernel.task_on_cpu); }

static __always_inline __u64 switches(__u64 task)
{
	return kernel_word(task + kernel.task_nvcsw) + kernel_word(task + kernel.task_nivcsw);
}

static __always_inline __u32 tid_of(__u64 task) { return kernel_word(task + kernel.task_pid); }
static __always_inline __u32 tgid_of(__u64 task) { return kernel_word(task + kernel.task_tgid); }
static __always_inline __u32 has_exited(__u64 task) { return kernel_word(task + kernel.task_exit_state); }

// of_target is in_target for any task. The last of a pid's numbers, each a
// struct upid of two words, is the one in its own namespace.
static __always_inline int of_target(__u64 task)
{
	__u64 pid = kernel_word(kernel_word(task + tasks.task_leader) + tasks.task_thread_pid);
	__u64 upid = pid + tasks.pid_numbers + 2 * sizeof(__u64) * (__u32)kernel_word(pid + tasks.pid_level);
	return (__u32)kernel_word(upid) == target.pid &&
	       (__u32)kernel_word(kernel_word(upid + sizeof(__u64)) + tasks.pid_namespace_inum) == target.ns_ino;
}

// task_info is the result of inspect_task.
struct task_info {
	__u64 task;
	__u64 next_process; // in a ring of all of them
	// The rest is set only for a thread of the target.
	__u64 first_thread, next_thread; // the list ends in 0
	__u64 pc, sp, stack_end, tls;
	__u64 switches;
	__u32 tid, tgid; // in the first pid namespace
	__u32 on_cpu, exited;
	struct cause cause;
	struct saved_regs regs;
} task_info;

// inspect_task is attached to nothing. User space runs it on the address of a task, or on 0 for its
// own process. No reference is held, so the task may have been freed and its memory reused. All
// reads are therefore checked, and the caller checks the tid.
SEC("raw_tracepoint")
int inspect_task(__u64 *args)
{
	__u64 task = args[0] ?: kernel_word(bpf_get_current_task() + tasks.task_leader);
	struct task_info *s = &task_info;
	s->task = task;
	s->next_process = kernel_word(task + tasks.task_tasks) - tasks.task_tasks;
	s->tid = 0;
	if (!of_target(task))
		return 0;
	__u64 head = kernel_word(task + tasks.task_signal) + tasks.signal_thread_head;
	__u64 next = kernel_word(task + tasks.task_thread_node);
	s->first_thread = kernel_word(head) - tasks.task_thread_node;
	s->next_thread = next == head ? 0 : next - tasks.task_thread_node;
	s->tid = tid_of(task);
	s->tgid = tgid_of(task);
	s->exited = has_exited(task);
	s->switches = switches(task);
	s->on_cpu = on_cpu(task);
	s->pc = user_pc(task);
	s->sp = user_sp(task);
	s->stack_end = stack_end(task, s->sp);
	s->tls = kernel_word(task + kernel.task_tls);
	s->cause = cause_of(task);
	read_regs(&s->regs, task);
	return 0;
}
