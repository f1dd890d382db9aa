//go:build ignore
// SPDX-License-Identifier: MIT OR GPL-2.0-only

// The CPU sampler. On each clock tick that finds the target on a processor, it
// copies the stack's bytes to user space, which unwinds them. Unlike a walk of
// frame pointers, that is right in prologues, frameless leaves and assembly,
// and unlike a stack map it has no collisions and no limit of 127 frames.

#include "target.h"

// Memory is copied in aligned chunks, so that none crosses a page and one
// untouched page in a large frame does not fail the rest.
#define CHUNK 1024
#define SYSTEM_CHUNKS 8
#define MAX_CHUNKS 256

// stack_copy describes bytes that follow the sample, and where to start in them.
struct stack_copy {
	__u64 pc, sp;
	__u64 base; // address of the first byte
	__u64 size;
};

enum sample_flags {
	SAMPLE_RESUMED = 1, // goroutine.pc was saved by the runtime, and is a return address
	SAMPLE_IN_SYSCALL = 2,
};

struct sample {
	// The thread's own stack, when it was not on a goroutine's: in the
	// scheduler, the collector, a signal handler, the vDSO or C code.
	struct stack_copy system;
	// The stack of the goroutine for which the thread was working.
	struct stack_copy goroutine;
	__u64 vdso_pc, vdso_sp;
	__u64 start_pc, go_pc, goid, parent_goid;
	__u64 time; // CLOCK_MONOTONIC
	enum sample_flags flags;
	__u32 pad;
};

const struct sample *unused_sample __attribute__((unused));

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096); // set by the loader
} samples SEC(".maps");

__u64 taken, lost;

// Offsets into runtime.g. There is no parentGoid before Go 1.21, and then it is 0.
volatile const __u32 g_go_pc, g_parent_goid;

struct thread {
	__u64 task;
	struct pt_regs *regs;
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
	__u64 pc, sp;
	__u64 switches;
} position;

static __always_inline void describe(struct stack_copy *s, __u64 pc, __u64 sp, __u64 end, __u64 max_chunks)
{
	s->pc = pc;
	s->sp = sp;
	s->base = sp & ~(__u64)(CHUNK - 1);
	__u64 chunks = (end - s->base + CHUNK - 1) / CHUNK;
	s->size = (chunks < max_chunks ? chunks : max_chunks) * CHUNK;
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

static __always_inline void find_stacks(struct sample *s, __u64 g, __u64 m, __u64 pc, __u64 sp)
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
	}
	if (lo <= sp && sp < hi) {
		describe(&s->goroutine, pc, sp, hi, MAX_CHUNKS);
		return;
	}

	describe(&s->system, pc, sp, sp + SYSTEM_CHUNKS * CHUNK, SYSTEM_CHUNKS);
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
	}
	if (lo <= sp && sp < hi) {
		s->flags |= SAMPLE_RESUMED;
		describe(&s->goroutine, pc, sp, hi, MAX_CHUNKS - SYSTEM_CHUNKS);
	}
}

// emit takes a constant number of chunks, since the verifier must know the
// size of a reservation.
static __always_inline void emit(const struct sample *s, const __u64 chunks)
{
	struct sample *out = bpf_ringbuf_reserve(&samples, sizeof(*s) + chunks * CHUNK, 0);
	if (!out) {
		__sync_fetch_and_add(&lost, 1);
		return;
	}
	*out = *s;
	__u64 end = s->system.size + s->goroutine.size;
#pragma nounroll
	for (__u64 at = 0; at < chunks * CHUNK; at += CHUNK) {
		if (at >= end)
			break;
		// Choosing the source without a branch keeps the verifier's work linear.
		__u64 in_system = (__s64)(at - s->system.size) >> 63;
		asm volatile("" : "+r"(in_system));
		__u64 base = (s->system.base & in_system) | ((s->goroutine.base - s->system.size) & ~in_system);
		bpf_probe_read_user((char *)(out + 1) + at, CHUNK, (void *)(base + at));
	}
	// The reader comes by on its own clock.
	bpf_ringbuf_submit(out, BPF_RB_NO_WAKEUP);
}

SEC("perf_event")
int on_tick(void *ctx)
{
	if (!in_target())
		return 0;
	__sync_fetch_and_add(&taken, 1);

	// These are the user's registers also when the tick interrupted the kernel.
	struct pt_regs *regs = (void *)bpf_task_pt_regs(bpf_get_current_task_btf());
	__u64 task = bpf_get_current_task(), pc = kernel_word((__u64)&regs->ip), sp = kernel_word((__u64)&regs->sp);

	__u64 g = current_g();
	__u64 m = g ? user_word(g + target.g_m) : 0;
	struct thread thread = {task, regs, (__u32)bpf_get_current_pid_tgid()};
	struct thread *known = bpf_map_lookup_elem(&threads, &m);
	if (m && (!known || known->tid != thread.tid))
		bpf_map_update_elem(&threads, &m, &thread, BPF_ANY);

	struct sample s = {.time = bpf_ktime_get_ns()};
	find_stacks(&s, g, m, unstepped(task, pc), sp);

	__u64 size = s.system.size + s.goroutine.size;
	if (size <= 4 * CHUNK)
		emit(&s, 4);
	else if (size <= 16 * CHUNK)
		emit(&s, 16);
	else if (size <= 64 * CHUNK)
		emit(&s, 64);
	else
		emit(&s, MAX_CHUNKS);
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
	// on_cpu is an int or a byte, by release.
	__u64 task = thread->task;
	if ((__u32)kernel_word(task + kernel.task_pid) != thread->tid || (__u32)kernel_word(task + kernel.task_exit_state) ||
	    (kernel.task_on_cpu && (__u8)kernel_word(task + kernel.task_on_cpu)))
		return 0;
	position.pc = unstepped(task, kernel_word((__u64)&thread->regs->ip));
	position.sp = kernel_word((__u64)&thread->regs->sp);
	position.switches = kernel_word(task + kernel.task_nvcsw) + kernel_word(task + kernel.task_nivcsw);
	return 0;
}
