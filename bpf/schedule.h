// SPDX-License-Identifier: MIT OR GPL-2.0-only

// The time that a native target's threads spend off their processors.
//
// A stack can be copied here only as its thread is switched out, when the length of the off-CPU
// interval is not yet known. So each interval is measured in two parts. Its head is measured here,
// by sampling one interval in 2^n and giving it the weight 2^n. Its tail, which is whatever outlasts
// the head, is long enough for user space to find the thread and read its stack.

#pragma once

#include "sample.h"

#define THREAD_SLOTS 32768
#define TRIES 8

// With a shorter head, intervals would too often end while user space reads the stack.
#define MIN_HEAD_NS 250000
#define MAX_HALVINGS 16

// stack_gap is the mean time between two copied stacks, and is zero if the hooks are unused.
// max_weight is the most time that one sampled head may stand for.
volatile const __u64 stack_gap, max_weight;

// target_tgid is the target's pid in the initial namespace. The loader sets it.
__u32 target_tgid;

// These count the sampled intervals that did not fit in the buffer, and the intervals of threads
// that did not fit in the table.
__u64 lost_intervals, table_full;

// thread_slot is the state of one thread. Times are CLOCK_MONOTONIC.
struct thread_slot {
	__u64 task;
	__u64 since; // when it was switched out
	__u64 until; // when the head of its interval ends; 0 while it runs
	// woken is 0 until the thread is runnable. It is then the time of the wake-up if the interval is
	// sampled, and otherwise just non-zero: reading the clock is much of the cost.
	__u64 woken;
	__u64 weight; // 0 unless the interval is sampled
};

// thread_table is a hash table by tid. User space maps it into its memory, so that looking at a
// thread takes no system call.
struct thread_table {
	__u64 additions; // changes when a thread is added
	__u32 tids[THREAD_SLOTS];
	struct thread_slot slots[THREAD_SLOTS];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, 1 << 10); // BPF_F_MMAPABLE
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct thread_table);
} thread_table SEC(".maps");

// off_cpu_interval is the record that is sent when a sampled interval ends.
struct off_cpu_interval {
	__u64 since; // the time of its sample
	__u64 until, woken, end;
	__u32 tid, weight;
};

const struct off_cpu_interval *unused_interval __attribute__((unused));

// paid_until is a rate limiter: each copied stack moves it stack_gap further ahead of the clock.
// Processors race on it, which can change a probability but never separates it from its weight.
__u64 paid_until;

// find_index returns the first place in tid's probe sequence that holds wanted, or THREAD_SLOTS.
static __always_inline __u64 find_index(struct thread_table *table, __u32 tid, __u32 wanted)
{
#pragma nounroll
	for (__u32 try = 0; try < TRIES; try++) {
		// Threads that start together have neighbouring tids.
		__u64 i = (tid + try * 4099) % THREAD_SLOTS;
		if (table->tids[i] == wanted)
			return i;
	}
	return THREAD_SLOTS;
}

static __always_inline struct thread_table *the_table(void) { return bpf_map_lookup_elem(&thread_table, &(__u32){0}); }

// slot_of returns a task's slot, or null if it has none or is not the target's.
static __always_inline struct thread_slot *slot_of(__u64 task)
{
	struct thread_table *table;
	if (tgid_of(task) != target_tgid || !(table = the_table()))
		return 0;
	__u32 tid = tid_of(task);
	__u64 i = find_index(table, tid, tid);
	return i < THREAD_SLOTS ? &table->slots[i] : 0;
}

// take_slot returns a task's slot, adding it if need be. It frees the slot of a task that has
// exited. If two tasks race for a slot, the loser takes another at its next switch.
static __always_inline struct thread_slot *take_slot(__u64 task, __u32 tid)
{
	struct thread_table *table = the_table();
	if (!table)
		return 0;
	__u64 i = find_index(table, tid, tid);
	if (has_exited(task)) {
		if (i < THREAD_SLOTS) {
			table->slots[i].until = 0;
			table->tids[i] = 0;
		}
		return 0;
	}
	if (i < THREAD_SLOTS)
		return &table->slots[i];
	if ((i = find_index(table, tid, 0)) >= THREAD_SLOTS) {
		__sync_fetch_and_add(&table_full, 1);
		return 0;
	}
	table->slots[i] = (struct thread_slot){task};
	table->tids[i] = tid;
	__sync_fetch_and_add(&table->additions, 1);
	return &table->slots[i];
}

// switch_in ends a task's off-CPU interval.
static __always_inline void switch_in(__u64 task)
{
	struct thread_slot *slot = slot_of(task);
	if (!slot)
		return;
	if (slot->weight) {
		struct off_cpu_interval interval = {slot->since, slot->until, slot->woken, bpf_ktime_get_ns(), tid_of(task), slot->weight};
		if (bpf_ringbuf_output(&samples, &interval, sizeof(interval), BPF_RB_NO_WAKEUP))
			__sync_fetch_and_add(&lost_intervals, 1);
	}
	slot->until = slot->weight = 0;
}

// switch_out begins an off-CPU interval, and returns the thread's slot if the interval is sampled.
static __always_inline struct thread_slot *switch_out(__u64 task, __u32 tid, int preempted)
{
	struct thread_slot *slot = take_slot(task, tid);
	if (!slot)
		return 0;
	// The probability halves for every four stacks that the limiter is ahead of the clock. It
	// depends on the past alone, so the weights are unbiased.
	__u64 now = bpf_ktime_get_ns(), paid = paid_until;
	__u64 halvings = paid > now ? (paid - now) / (4 * stack_gap) : 0;
	if (halvings > MAX_HALVINGS)
		halvings = MAX_HALVINGS;
	__u64 head = max_weight >> halvings, weight = 1ULL << halvings;

	slot->task = task;
	slot->since = now;
	slot->woken = preempted || !(__u32)kernel_word(task + kernel.task_state) ? now : 0;
	slot->weight = bpf_get_prandom_u32() & (weight - 1) ? 0 : weight;
	slot->until = now + (head > MIN_HEAD_NS ? head : MIN_HEAD_NS);
	return slot->weight ? slot : 0;
}

// on_switch's arguments are whether the current task was preempted, that task,
// and the next.
SEC("raw_tracepoint/sched_switch")
int on_switch(__u64 *args)
{
	if (!stack_gap)
		return 0;
	switch_in(args[2]);
	__u64 ids = bpf_get_current_pid_tgid(), task = args[1];
	struct thread_slot *slot;
	if (ids >> 32 != target_tgid || !(slot = switch_out(task, ids, (__u8)args[0])))
		return 0;

	struct sample s = {.time = slot->since, .flags = SAMPLE_LEAVING, .tid = ids, .cause = cause_of(task)};
	describe_thread(&s.system, user_pc(task), user_sp(task), MAX_CHUNKS);
	// A large stack costs as much as several.
	paid_until = (paid_until > s.time ? paid_until : s.time) + stack_gap * (1 + s.system.size / (32 * CHUNK));
	if (!emit(0, &s)) {
		slot->weight = 0;
		__sync_fetch_and_add(&lost_intervals, 1);
	}
	return 0;
}

SEC("raw_tracepoint/sched_wakeup")
int on_wakeup(__u64 *args)
{
	struct thread_slot *slot = stack_gap ? slot_of(args[0]) : 0;
	if (slot && !slot->woken)
		slot->woken = slot->weight ? bpf_ktime_get_ns() : 1;
	return 0;
}

// add_off_cpu_thread is attached to nothing. User space runs it on each thread once the hooks are
// on, to add those that were switched out before and may never run again.
SEC("raw_tracepoint")
int add_off_cpu_thread(__u64 *args)
{
	__u64 task = args[0];
	if (!stack_gap || tgid_of(task) != target_tgid || on_cpu(task) || slot_of(task))
		return 0;
	struct thread_slot *slot = take_slot(task, tid_of(task));
	if (slot) {
		slot->woken = !(__u32)kernel_word(task + kernel.task_state);
		slot->until = slot->since = bpf_ktime_get_ns();
	}
	return 0;
}
