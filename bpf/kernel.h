// SPDX-License-Identifier: MIT OR GPL-2.0-only

// The little of the kernel's interface that the programs need. Structs marked
// KERNEL_TYPE list only the fields in use; the loader finds their real offsets
// in the running kernel's BTF.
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
#include <bpf/bpf_core_read.h>

#define BPF_MAP_TYPE_HASH 1
#define BPF_MAP_TYPE_ARRAY 2
#define BPF_MAP_TYPE_LRU_HASH 9
#define BPF_MAP_TYPE_RINGBUF 27
#define BPF_ANY 0
#define BPF_NOEXIST 1
#define BPF_RB_NO_WAKEUP 1
#define BPF_RB_FORCE_WAKEUP 2
#define BPF_RB_AVAIL_DATA 0

struct bpf_pidns_info {
	__u32 pid, tgid;
};

// The layout of x86-64's saved registers is part of the kernel's ABI.
struct pt_regs {
	__u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
	__u64 orig_ax, ip, cs, flags, sp, ss;
};

#define KERNEL_TYPE __attribute__((preserve_access_index))

struct thread_struct {
	unsigned long fsbase;
} KERNEL_TYPE;

struct uprobe_task {
	unsigned long vaddr;
	struct uprobe *active_uprobe;
	unsigned long xol_vaddr;
} KERNEL_TYPE;

struct task_struct {
	int on_cpu, exit_state, pid;
	unsigned long nvcsw, nivcsw;
	struct thread_struct thread;
	struct uprobe_task *utask;
} KERNEL_TYPE;

char LICENSE[] SEC("license") = "Dual MIT/GPL";
