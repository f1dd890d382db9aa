// SPDX-License-Identifier: MIT OR GPL-2.0-only

// The time that a call spends in each of its callees.
#pragma once

#include "timer_state.h"

// The owner of a call is its g or its thread.
static __always_inline void begin_detail(struct hit *h, __u64 owner)
{
	struct detail *detail = NULL;
	if (!bpf_map_update_elem(&details, &h->key, &zero, BPF_ANY))
		detail = bpf_map_lookup_elem(&details, &h->key);
	if (!detail) {
		add(h->counters->lost, 1);
		return;
	}
	detail->whole = (struct call_key){.g = owner, .body = h->key.body};
	struct call_key *outer = bpf_map_lookup_elem(&innermost, &detail->whole);
	if (outer && (outer->g > h->key.g || outer->depth < h->key.depth)) // or else a panic left it behind
		detail->outer = *outer;
	bpf_map_update_elem(&innermost, &detail->whole, &h->key, BPF_ANY);
}

__noinline int end_callee(__u64 g, __u64 place, __u64 now)
{
	struct detail *detail = bpf_map_lookup_elem(&details, &KEY(g, place));
	if (!detail || !detail->callee)
		return 0;
	struct callee_time *slot = &detail->callees[MAX_CALLEES - 1];
	__u64 callee = CALLEE_OTHER;
#pragma nounroll
	for (int i = 0; i < MAX_CALLEES - 1; i++) {
		if (!detail->callees[i].callee || detail->callees[i].callee == detail->callee) {
			slot = &detail->callees[i];
			callee = detail->callee;
			break;
		}
	}
	__u64 nanos = now - detail->callee_start;
	slot->callee = callee;
	slot->calls += detail->callee_calls;
	slot->nanos += nanos;
	slot->own_nanos += nanos - (detail->nested - detail->nested_at_start);
	detail->callee = 0;
	return 0;
}

// note_deferred files the callee in a call's detail as one of several deferred ones.
static __always_inline void note_deferred(struct detail *detail, __u64 g, __u64 place)
{
	detail->callee |= AMONG_DEFERRED;
	end_callee(g, place, detail->callee_start);
	detail->callee_calls = 0;
}

// begin_deferred makes the callee what runtime.deferreturn is about to run: the first
// records in the goroutine's list, for as long as they have the caller's stack pointer.
// A probe inside deferreturn would tell their times apart, but every function that
// defers would pay for it.
__noinline int begin_deferred(__u64 g, __u64 place, __u64 sp)
{
	struct detail *detail = bpf_map_lookup_elem(&details, &KEY(g, place));
	if (!settings.callees || !detail)
		return 0;
	int several = !settings.g_defer;
	__u64 record = several ? 0 : user_word(g + settings.g_defer);
	detail->callee = detail->callee_calls = 0;
#pragma nounroll
	for (int i = 0; record && user_word(record + settings.defer_sp) == sp; i++) {
		// The record for the body of a range over a function has no function itself.
		__u64 code = user_word(user_word(record + settings.defer_func));
		several |= !code || i == MAX_DEFERRED;
		if (i == MAX_DEFERRED)
			break;
		if (detail->callee && detail->callee != code) {
			note_deferred(detail, g, place);
			several = 1;
		}
		detail->callee = code;
		detail->callee_calls++;
		record = user_word(record + settings.defer_link);
	}
	if (several) {
		if (detail->callee)
			note_deferred(detail, g, place);
		detail->callee = CALLEE_DEFERRED;
		detail->callee_calls = 1;
	}
	return 0;
}

// add_edge returns 1 if the map of edges is full. under holds the calling function in its lower
// half, and the bucket of that call's duration in its upper half.
__noinline int add_edge(__u64 callee, __u64 calls, __u64 nanos, __u64 own_nanos, __u64 under)
{
	struct edge_key key = {.callee = callee, .function = under, .bucket = under >> 32};
	struct edge *edge = find_or_add(&edges, &key);
	if (!edge)
		return 1;
	add(edge->calls, calls);
	add(edge->nanos, nanos);
	add(edge->own_nanos, own_nanos);
	add(edge->within, 1);
	return 0;
}

// end_detail returns how many edges found no room. It hands the call's duration
// to the call that encloses it, so that recursion counts once.
__noinline int end_detail(__u64 g, __u64 place, __u64 duration, __u64 under)
{
	struct call_key key = KEY(g, place);
	struct detail *detail = bpf_map_lookup_elem(&details, &key);
	if (!detail)
		return 0;
	int lost = add_edge(CALLEE_ALL, 1, duration, duration - detail->nested, under);
	if (!lost) {
#pragma nounroll
		for (int i = 0; i < MAX_CALLEES && detail->callees[i].callee; i++) {
			const struct callee_time *time = &detail->callees[i];
			lost += add_edge(time->callee, time->calls, time->nanos, time->own_nanos, under);
		}
	}
	struct detail *outer = bpf_map_lookup_elem(&details, &detail->outer);
	if (outer) {
		outer->nested += duration;
		bpf_map_update_elem(&innermost, &detail->whole, &detail->outer, BPF_ANY);
	} else {
		bpf_map_delete_elem(&innermost, &detail->whole);
	}
	bpf_map_delete_elem(&details, &key);
	return lost;
}

static __always_inline __u64 evaluate(struct pt_regs *regs, const struct operand *operand)
{
	__u64 value = operand->offset;
	if (operand->base != NO_REGISTER)
		value += register_at(regs, operand->base);
	if (operand->index != NO_REGISTER)
		value += register_at(regs, operand->index) * operand->scale;
	return operand->stored ? user_word(value) : value;
}
