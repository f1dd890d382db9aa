//go:build ignore
// SPDX-License-Identifier: MIT OR GPL-2.0-only

// The CPU sampler. On each clock tick that finds the target on a processor, it copies the stack's
// bytes to user space, which unwinds them. Unlike a walk of frame pointers, that is right in
// prologues, frameless leaves and assembly. Unlike a stack map, it has no collisions and no limit of
// 127 frames.

#include "schedule.h"

// How much of a thread's own stack is copied in a Go program: under the runtime's
// code, and under C.
#define SYSTEM_CHUNKS 8
#define CGO_CHUNKS 128

__u64 taken, lost;

// Offsets into runtime.g. There is no parentGoid before Go 1.21, and then it is 0.
volatile const __u32 g_go_pc, g_parent_goid, g_sched_lr, g_locked_m;

// has_c is set for a process that has C code beside its Go code.
volatile const __u32 has_c;

// go_without_layout is set for a Go program whose runtime is not understood.
volatile const __u32 go_without_layout;

struct thread {
	__u64 task;
	__u64 tid;
};

// threads maps each runtime.m that a tick has seen to its thread.
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 4096);
	__uint(key_size, sizeof(__u64));
	__uint(value_size, sizeof(struct thread));
} threads SEC(".maps");

// position is the result of find_thread. It is zero unless the thread is off
// its processor.
struct position {
	__u64 pc, sp, lr;
	__u64 switches, stopped;
} position;

static __always_inline void describe_goroutine(struct sample *s, __u64 pc, __u64 sp, __u64 hi)
{
	describe(&s->goroutine, pc, sp, sp, hi, MAX_CHUNKS - s->system.size / CHUNK);
	__u64 copied_to = s->goroutine.base + s->goroutine.size;
	s->skipped = hi > copied_to ? hi - copied_to : 0;
}

static __always_inline void find_go_stacks(struct sample *s, __u64 g, __u64 m, __u64 pc, __u64 sp)
{
	__u64 curg = m ? user_word(m + target.m_curg) : 0;
	__u64 lo = 0, hi = 0, syscall_sp = 0;
	if (curg) {
		lo = user_word(curg + target.g_stack_lo);
		hi = user_word(curg + target.g_stack_hi);
		syscall_sp = user_word(curg + target.g_syscall_sp);
		s->start_pc = user_word(curg + target.g_start_pc);
		s->go_pc = user_word(curg + g_go_pc);
		s->goid = user_word(curg + target.g_goid);
		s->parent_goid = g_parent_goid ? user_word(curg + g_parent_goid) : 0;
		s->flags = syscall_sp ? SAMPLE_IN_SYSCALL : 0;
		// A goroutine that C has called is locked to its thread. An m's first field is its g0.
		if (has_c && user_word(curg + g_locked_m))
			s->callback_sp = user_word(user_word(m) + target.g_sched_sp);
	}
	s->flags |= m ? SAMPLE_HAS_M : 0;
	if (lo <= sp && sp < hi) {
		s->goroutine.lr = s->system.lr;
		// With no pc, the thread's stack is copied only for the C frames on it.
		if (s->callback_sp)
			describe_thread(&s->system, 0, s->callback_sp, CGO_CHUNKS);
		describe_goroutine(s, pc, sp, hi);
		return;
	}

	// C runs for a goroutine that is in a system call, or on a thread without an m.
	// The frames that made a callback are above the runtime's, unless a signal
	// handler has moved the thread to another stack.
	if (has_c && (!m || syscall_sp || s->callback_sp - sp < CGO_CHUNKS * CHUNK))
		describe_thread(&s->system, pc, sp, m ? CGO_CHUNKS : MAX_CHUNKS);
	else
		describe(&s->system, pc, sp, sp, sp + SYSTEM_CHUNKS * CHUNK, SYSTEM_CHUNKS);
	if (!m)
		return;
	s->vdso_pc = user_word(m + target.m_vdso_pc);
	s->vdso_sp = user_word(m + target.m_vdso_sp);
	// A signal handler interrupted the goroutine wherever it was, so what the
	// goroutine last saved is stale.
	if (!curg || g == user_word(m + target.m_gsignal))
		return;
	if (lo <= s->vdso_sp && s->vdso_sp < hi) {
		pc = s->vdso_pc;
		sp = s->vdso_sp;
	} else if (syscall_sp) {
		pc = user_word(curg + target.g_syscall_pc);
		sp = syscall_sp;
	} else {
		pc = user_word(curg + target.g_sched_pc);
		sp = user_word(curg + target.g_sched_sp);
		s->goroutine.lr = user_word(curg + g_sched_lr);
	}
	if (lo <= sp && sp < hi) {
		s->flags |= SAMPLE_RESUMED;
		describe_goroutine(s, pc, sp, hi);
	}
}

// find_any_go_stack needs no layout. Every release begins a g with its stack's
// bounds, and Go code has had g in a register since 1.17, and in TLS before.
static __always_inline int find_any_go_stack(struct sample *s, __u64 task, __u64 pc, __u64 sp)
{
#if defined(__TARGET_ARCH_x86)
	__u64 gs[] = {kernel_word((__u64)&user_regs()->r14), user_word(kernel_word(task + kernel.task_tls) - 8)};
#else
	__u64 gs[] = {kernel_word((__u64)&user_regs()->regs[28])};
#endif
#pragma unroll
	for (__u32 i = 0; i < sizeof(gs) / sizeof(*gs); i++) {
		__u64 lo = user_word(gs[i]), hi = user_word(gs[i] + 8);
		if (lo <= sp && sp < hi) {
			describe(&s->system, pc, sp, sp - RED_ZONE, hi, MAX_CHUNKS);
			return 1;
		}
	}
	return 0;
}

// breakpoint_at returns the address of a breakpoint that pc is at or just past, or 0. It looks here
// because the probe may be gone by the time that user space sees the sample.
static __always_inline __u64 breakpoint_at(__u64 pc)
{
#if defined(__TARGET_ARCH_x86)
	// The trap leaves the pc past the int3, until the kernel puts it back.
	const __u8 int3 = 0xcc;
	__u8 code[2];
	bpf_probe_read_user(code, sizeof(code), (void *)pc - 1);
	return code[1] == int3 ? pc : code[0] == int3 ? pc - 1 : 0;
#else
	const __u32 brk_of_uprobes = 0xd42000a0;
	return (__u32)user_word(pc) == brk_of_uprobes ? pc : 0;
#endif
}

SEC("perf_event")
int on_tick(void *ctx)
{
	if (!in_target())
		return 0;
	__sync_fetch_and_add(&taken, 1);

	// These are the user's registers also when the tick interrupted the kernel.
	__u64 task = bpf_get_current_task(), pc = user_pc(task), sp = user_sp(task);
	struct sample s = {.time = bpf_ktime_get_ns(), .system.lr = link_register(user_regs())};
	s.breakpoint = breakpoint_at(pc);
	if (knows_goroutines()) {
		__u64 g = current_g();
		__u64 m = g ? user_word(g + target.g_m) : 0;
		struct thread thread = {task, (__u32)bpf_get_current_pid_tgid()};
		struct thread *known = bpf_map_lookup_elem(&threads, &m);
		if (m && (!known || known->tid != thread.tid))
			bpf_map_update_elem(&threads, &m, &thread, BPF_ANY);
		find_go_stacks(&s, g, m, pc, sp);
	} else if (!go_without_layout || !find_any_go_stack(&s, task, pc, sp)) {
		describe_thread(&s.system, pc, sp, MAX_CHUNKS);
	}
	if (!emit(ctx, &s))
		__sync_fetch_and_add(&lost, 1);
	return 0;
}

// find_thread is attached to nothing. The wall sampler runs it to learn where
// the thread of an m was when it lost its processor, which the kernel has saved
// anyway. A hook in the scheduler would tax every context switch for that.
SEC("raw_tracepoint")
int find_thread(__u64 *args)
{
	position = (struct position){};
	__u64 m = args[0];
	struct thread *thread = bpf_map_lookup_elem(&threads, &m);
	if (!thread)
		return 0;
	// The thread may have exited, and its memory may be another's by now.
	__u64 task = thread->task;
	if (tid_of(task) != thread->tid || has_exited(task) || on_cpu(task))
		return 0;
	position = (struct position){user_pc(task), user_sp(task), link_register(task_regs(task)), switches(task), is_stopped(task)};
	return 0;
}

// has_snprintf is set from Linux 5.13.
volatile const __u32 has_snprintf;

// kernel_name is the result of name_kernel, and stays empty without bpf_snprintf.
char kernel_name[128];

// name_kernel is attached to nothing. It names one address of the kernel's, where
// reading all of /proc/kallsyms costs as much as ten seconds of sampling.
SEC("raw_tracepoint")
int name_kernel(__u64 *args)
{
	static const char format[] = "%ps";
	__u64 pc = args[0];
	if (has_snprintf)
		bpf_snprintf(kernel_name, sizeof(kernel_name), format, &pc, sizeof(pc));
	return 0;
}
