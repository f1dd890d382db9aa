// SPDX-License-Identifier: MIT OR GPL-2.0-only

// Recognising the target process, and finding its current goroutine.
#pragma once

#include "kernel.h"

struct target {
	// The target's own pid namespace, and its pid there.
	__u64 ns_dev, ns_ino;
	__u32 pid;
	// Where a thread keeps its g, from its TLS base, or else zero. On arm64 only
	// a program with cgo keeps it there.
	__s32 tls_g;
	// These are zero unless the layout of the Go runtime is known.
	__u32 g_stack_lo, g_stack_hi, g_m, g_sched_sp, g_sched_pc;
	__u32 g_syscall_sp, g_syscall_pc, g_goid, g_start_pc;
	__u32 m_curg, m_gsignal, m_vdso_sp, m_vdso_pc;
	__u32 pad;
};

volatile const struct target target;

static __always_inline int in_target(void)
{
	// The helper fails for a task of any other namespace.
	struct bpf_pidns_info ids;
	return !bpf_get_ns_current_pid_tgid(target.ns_dev, target.ns_ino, &ids, sizeof(ids)) &&
	       ids.tgid == target.pid;
}

// user_word returns 0 for memory that is not mapped or not resident.
static __always_inline __u64 user_word(__u64 addr)
{
	__u64 word;
	bpf_probe_read_user(&word, sizeof(word), (void *)addr);
	return word;
}

static __always_inline int knows_goroutines(void) { return target.g_goid != 0; }

// current_g returns 0 on a thread that has none. It prefers TLS, because g's
// register holds it only in Go code.
static __always_inline __u64 current_g(void)
{
	if (!knows_goroutines())
		return 0;
	__u64 g = target.tls_g ? user_word(kernel_word(bpf_get_current_task() + kernel.task_tls) + target.tls_g) : 0;
#if defined(__TARGET_ARCH_arm64)
	if (g)
		return g;
	// C code and the vDSO may use R28 for anything, but only a g is pointed back
	// at by its m. The first field of an m is g0.
	g = kernel_word((__u64)&user_regs()->regs[28]);
	__u64 m = user_word(g + target.g_m);
	if (g != user_word(m + target.m_curg) && g != user_word(m) && g != user_word(m + target.m_gsignal))
		return 0;
#endif
	return g;
}
