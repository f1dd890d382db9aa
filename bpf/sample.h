// SPDX-License-Identifier: MIT OR GPL-2.0-only

// A sample: a thread's registers and the bytes of its stacks, on their way to
// user space.
#pragma once

#include "tasks.h"

// Memory is copied in aligned chunks, so that none crosses a page and one
// untouched page in a large frame does not fail the rest.
#define CHUNK 1024
#define MAX_CHUNKS 256
// Of a goroutine's stack that is too long, the last chunks are those at its outer end.
#define OUTER_CHUNKS 16
#define MAX_KERNEL_FRAMES 96

// An epilogue's unwinding rules point at registers that it has popped, and a
// leaf may save some below the stack pointer.
#define RED_ZONE 128

// stack_copy describes bytes that follow the sample, and where to start in them.
struct stack_copy {
	__u64 pc, sp, lr;
	__u64 base; // address of the first byte
	__u64 size;
};

enum sample_flags {
	SAMPLE_RESUMED = 1, // goroutine.pc was saved by the runtime, and is a return address
	SAMPLE_IN_SYSCALL = 2,
	SAMPLE_LEAVING = 4, // the thread is leaving its processor, and a struct off_cpu_interval will follow
	SAMPLE_HAS_M = 8,   // the thread is one that the Go runtime knows
};

struct sample {
	// The thread's own stack, when it was not on a goroutine's: in the
	// scheduler, the collector, a signal handler, the vDSO or C code.
	struct stack_copy system;
	// The stack of the goroutine for which the thread was working.
	struct stack_copy goroutine;
	__u64 skipped; // bytes of that stack left out before its last OUTER_CHUNKS
	// Where on the thread's stack C has called into Go, if it has.
	__u64 callback_sp;
	__u64 breakpoint; // the address of one that the thread is at or just past, or 0
	__u64 vdso_pc, vdso_sp;
	__u64 start_pc, go_pc, goid, parent_goid;
	__u64 time; // CLOCK_MONOTONIC
	enum sample_flags flags;
	__u32 tid;
	struct cause cause; // if it is leaving
};

// A record is a sample with the parts that are too large for a program's stack.
struct record {
	struct sample sample;
	struct saved_regs regs;
	__s64 kernel_bytes; // of kernel_pcs; negative if there was an error
	__u64 kernel_pcs[MAX_KERNEL_FRAMES];
};

const struct record *unused_record __attribute__((unused));

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096); // set by the loader
} samples SEC(".maps");

static __always_inline void describe(struct stack_copy *s, __u64 pc, __u64 sp, __u64 start, __u64 end, __u64 max_chunks)
{
	s->pc = pc;
	s->sp = sp;
	s->base = start & ~(__u64)(CHUNK - 1);
	__u64 chunks = (end - s->base + CHUNK - 1) / CHUNK;
	s->size = (chunks < max_chunks ? chunks : max_chunks) * CHUNK;
}

// describe_thread describes the stack that the current thread is on.
static __always_inline void describe_thread(struct stack_copy *s, __u64 pc, __u64 sp, __u64 max_chunks)
{
	describe(s, pc, sp, sp - RED_ZONE, stack_end(bpf_get_current_task(), sp), max_chunks);
}

// emit_chunks takes a constant number of chunks, since the verifier must know
// the size of a reservation.
static __always_inline int emit_chunks(void *tick, const struct sample *s, const __u64 chunks)
{
	struct record *out = bpf_ringbuf_reserve(&samples, sizeof(*out) + chunks * CHUNK, 0);
	if (!out)
		return 0;
	out->sample = *s;
	read_regs(&out->regs, bpf_get_current_task());
	// The walk starts from the registers that the tick interrupted, so it has no
	// frames of the tick's own, and none at all if that was in user space.
	out->kernel_bytes = tick ? bpf_get_stack(tick, out->kernel_pcs, sizeof(out->kernel_pcs), 0) : 0;
	// The verifier knows nothing of the values in the copy. So all paths that lead here look alike
	// to it, and it checks the loop once. Otherwise Linux 6.1 reaches its limit.
	asm volatile("" ::: "memory");
	s = &out->sample;
	__u64 end = s->system.size + s->goroutine.size;
#pragma nounroll
	for (__u64 at = 0; at < chunks * CHUNK; at += CHUNK) {
		if (at >= end)
			break;
		// Choosing the source without a branch keeps the verifier's work linear.
		__u64 in_system = (__s64)(at - s->system.size) >> 63;
		__u64 in_outer = (__s64)(end - OUTER_CHUNKS * CHUNK - 1 - at) >> 63;
		asm volatile("" : "+r"(in_system), "+r"(in_outer));
		__u64 base = (s->system.base & in_system) | ((s->goroutine.base - s->system.size) & ~in_system);
		base += s->skipped & in_outer;
		bpf_probe_read_user((char *)(out + 1) + at, CHUNK, (void *)(base + at));
	}
	// User space drains the buffer on a timer.
	bpf_ringbuf_submit(out, BPF_RB_NO_WAKEUP);
	return 1;
}

// emit sends a sample of the current thread, and reports whether there was room.
// tick is the context of a clock's program, and otherwise null.
static __always_inline int emit(void *tick, const struct sample *s)
{
	__u64 size = s->system.size + s->goroutine.size;
	if (size <= 4 * CHUNK)
		return emit_chunks(tick, s, 4);
	if (size <= 16 * CHUNK)
		return emit_chunks(tick, s, 16);
	if (size <= 64 * CHUNK)
		return emit_chunks(tick, s, 64);
	return emit_chunks(tick, s, MAX_CHUNKS);
}
