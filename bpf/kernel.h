// SPDX-License-Identifier: MIT OR GPL-2.0-only

// The little of the kernel's interface that the programs need.
#pragma once

typedef unsigned char __u8;
typedef unsigned short __u16;
typedef unsigned int __u32;
typedef unsigned long long __u64;
typedef short __s16;
typedef int __s32;
typedef long long __s64;
typedef __u16 __be16;
typedef __u32 __be32;
typedef __u32 __wsum;

#include <bpf/bpf_helpers.h>

#define BPF_MAP_TYPE_HASH 1
#define BPF_MAP_TYPE_ARRAY 2
#define BPF_MAP_TYPE_LRU_HASH 9
#define BPF_MAP_TYPE_RINGBUF 27
#define BPF_ANY 0
#define BPF_NOEXIST 1
#define BPF_EXIST 2
#define BPF_RB_NO_WAKEUP 1
#define BPF_RB_FORCE_WAKEUP 2

struct bpf_pidns_info {
	__u32 pid, tgid;
};

// The layout of the saved registers is part of the kernel's ABI.
#if defined(__TARGET_ARCH_x86)
struct pt_regs {
	__u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
	__u64 orig_ax, ip, cs, flags, sp, ss;
};
#elif defined(__TARGET_ARCH_arm64)
// This is struct user_pt_regs, with which the kernel's own begins. The program
// counter and PSTATE have the names that they have on x86-64.
struct pt_regs {
	__u64 regs[31];
	__u64 sp, ip, flags;
};
#else
#error "only x86-64 and arm64 are supported"
#endif

// kernel holds offsets into struct task_struct and struct uprobe_task, which
// the loader finds in the running kernel's BTF. A field that it lacks is at 0.
struct kernel {
	__u32 task_pid, task_tgid, task_exit_state, task_nvcsw, task_nivcsw, task_on_cpu, task_utask;
	__u32 task_state; // read 32 bits of it: it was a long before Linux 5.14
	__u32 task_tls;   // the base of thread-local storage
	__u32 task_stack;
	__u32 stack_regs; // where on a kernel stack the user's registers are
	__u32 utask_vaddr, utask_xol_vaddr;
};

volatile const struct kernel kernel;

// kernel_word returns 0 for an address that is not valid.
static __always_inline __u64 kernel_word(__u64 addr)
{
	__u64 word;
	bpf_probe_read_kernel(&word, sizeof(word), (void *)addr);
	return word;
}

// task_regs returns the registers that a task had when it last left user space.
// They are kernel memory, to be read with kernel_word. Unlike bpf_task_pt_regs,
// this works before Linux 5.15, and takes a plain address.
static __always_inline struct pt_regs *task_regs(__u64 task)
{
	return (struct pt_regs *)(kernel_word(task + kernel.task_stack) + kernel.stack_regs);
}

static __always_inline struct pt_regs *user_regs(void) { return task_regs(bpf_get_current_task()); }

char LICENSE[] SEC("license") = "Dual MIT/GPL";
