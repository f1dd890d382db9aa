// SPDX-License-Identifier: MIT OR GPL-2.0-only

// The time that a native target's threads spend off their processors.
//
// A stack can be copied only as its thread leaves, when the length of the
// absence is not yet known. So each absence is measured in two parts. Its start
// is measured here, for one in 2^n absences, which then stands for 2^n. What
// lasts beyond that start is long enough for user space to find and read.

#pragma once

#include "sample.h"

#define SEATS 32768
#define TRIES 8

// A shorter absence would too often end while user space reads its stack.
#define MIN_START_NS 250000
#define MAX_HALVINGS 16

// stack_gap is the mean time between two stacks of leaving threads, and is zero
// if threads are not followed. max_weight is the time that one may stand for.
volatile const __u64 stack_gap, max_weight;

// target_tgid is the target's pid in the first namespace, which the loader sets.
__u32 target_tgid;

// These count absences that were drawn but did not fit in the buffer, and
// those of threads that found no seat.
__u64 lost_absences, unseated;

// seat is what is known of one thread. Times are CLOCK_MONOTONIC.
struct seat {
	__u64 task;
	__u64 since; // when it left
	__u64 until; // when the start of its absence ends; 0 while it runs
	// woken is 0 until the thread is ready to run. It is the time of that only
	// if the absence was drawn, since reading the clock is much of the cost.
	__u64 woken;
	__u64 weight; // 0 unless the absence was drawn
};

// seating is a hash table that user space maps into its memory, so that looking
// at a thread takes no system call.
struct seating {
	__u64 arrivals; // changes when a seat is taken
	__u32 tids[SEATS];
	struct seat seats[SEATS];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, 1 << 10); // BPF_F_MMAPABLE
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct seating);
} seating SEC(".maps");

// absence tells of one that was drawn, once it is over.
struct absence {
	__u64 since; // the time of its sample
	__u64 until, woken, end;
	__u32 tid, weight;
};

const struct absence *unused_absence __attribute__((unused));

// paid_until runs ahead of the clock by stack_gap for each stack that is taken.
// Processors race on it, which changes a chance but not the weight that goes with it.
__u64 paid_until;

// find_index returns where the table holds wanted, among the places of a tid.
static __always_inline __u64 find_index(struct seating *table, __u32 tid, __u32 wanted)
{
#pragma nounroll
	for (__u32 try = 0; try < TRIES; try++) {
		// Threads that start together have neighbouring tids.
		__u64 i = (tid + try * 4099) % SEATS;
		if (table->tids[i] == wanted)
			return i;
	}
	return SEATS;
}

static __always_inline struct seating *the_seating(void) { return bpf_map_lookup_elem(&seating, &(__u32){0}); }

// seat_of returns a task's seat, or null if it has none or is not the target's.
static __always_inline struct seat *seat_of(__u64 task)
{
	struct seating *table;
	if (tgid_of(task) != target_tgid || !(table = the_seating()))
		return 0;
	__u32 tid = tid_of(task);
	__u64 i = find_index(table, tid, tid);
	return i < SEATS ? &table->seats[i] : 0;
}

// take_seat gives a task a seat unless it has one. If two take the same at once,
// the loser takes another when it next leaves its processor.
static __always_inline struct seat *take_seat(__u64 task, __u32 tid)
{
	struct seating *table = the_seating();
	if (!table)
		return 0;
	__u64 i = find_index(table, tid, tid);
	if (has_exited(task)) {
		if (i < SEATS) {
			table->seats[i].until = 0;
			table->tids[i] = 0;
		}
		return 0;
	}
	if (i < SEATS)
		return &table->seats[i];
	if ((i = find_index(table, tid, 0)) >= SEATS) {
		__sync_fetch_and_add(&unseated, 1);
		return 0;
	}
	table->seats[i] = (struct seat){task};
	table->tids[i] = tid;
	__sync_fetch_and_add(&table->arrivals, 1);
	return &table->seats[i];
}

static __always_inline void arrive(__u64 task)
{
	struct seat *seat = seat_of(task);
	if (!seat)
		return;
	if (seat->weight) {
		struct absence absence = {seat->since, seat->until, seat->woken, bpf_ktime_get_ns(), tid_of(task), seat->weight};
		if (bpf_ringbuf_output(&samples, &absence, sizeof(absence), BPF_RB_NO_WAKEUP))
			__sync_fetch_and_add(&lost_absences, 1);
	}
	seat->until = seat->weight = 0;
}

// leave returns the seat of the current thread if its absence is drawn.
static __always_inline struct seat *leave(__u64 task, __u32 tid, int preempted)
{
	struct seat *seat = take_seat(task, tid);
	if (!seat)
		return 0;
	// The chance halves for every four stacks that are taken ahead of their time.
	// It depends on the past alone, so the weights are unbiased.
	__u64 now = bpf_ktime_get_ns(), paid = paid_until;
	__u64 halvings = paid > now ? (paid - now) / (4 * stack_gap) : 0;
	if (halvings > MAX_HALVINGS)
		halvings = MAX_HALVINGS;
	__u64 start = max_weight >> halvings, weight = 1ULL << halvings;

	seat->task = task;
	seat->since = now;
	seat->woken = preempted || !(__u32)kernel_word(task + kernel.task_state) ? now : 0;
	seat->weight = bpf_get_prandom_u32() & (weight - 1) ? 0 : weight;
	seat->until = now + (start > MIN_START_NS ? start : MIN_START_NS);
	return seat->weight ? seat : 0;
}

// on_switch's arguments are whether the current task was preempted, that task,
// and the next.
SEC("raw_tracepoint/sched_switch")
int on_switch(__u64 *args)
{
	if (!stack_gap)
		return 0;
	arrive(args[2]);
	__u64 ids = bpf_get_current_pid_tgid(), task = args[1];
	struct seat *seat;
	if (ids >> 32 != target_tgid || !(seat = leave(task, ids, (__u8)args[0])))
		return 0;

	struct sample s = {.time = seat->since, .flags = SAMPLE_LEAVING, .tid = ids, .cause = cause_of(task)};
	describe_thread(&s.system, user_pc(task), user_sp(task), MAX_CHUNKS);
	// A large stack costs as much as several.
	paid_until = (paid_until > s.time ? paid_until : s.time) + stack_gap * (1 + s.system.size / (32 * CHUNK));
	if (!emit(0, &s)) {
		seat->weight = 0;
		__sync_fetch_and_add(&lost_absences, 1);
	}
	return 0;
}

SEC("raw_tracepoint/sched_wakeup")
int on_wakeup(__u64 *args)
{
	struct seat *seat = stack_gap ? seat_of(args[0]) : 0;
	if (seat && !seat->woken)
		seat->woken = seat->weight ? bpf_ktime_get_ns() : 1;
	return 0;
}

// seat_absent is attached to nothing. User space runs it on each thread once the
// hooks are on, for those that left before that and may never come back.
SEC("raw_tracepoint")
int seat_absent(__u64 *args)
{
	__u64 task = args[0];
	if (!stack_gap || tgid_of(task) != target_tgid || on_cpu(task) || seat_of(task))
		return 0;
	struct seat *seat = take_seat(task, tid_of(task));
	if (seat) {
		seat->woken = !(__u32)kernel_word(task + kernel.task_state);
		seat->until = seat->since = bpf_ktime_get_ns();
	}
	return 0;
}
