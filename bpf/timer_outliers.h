// SPDX-License-Identifier: MIT OR GPL-2.0-only

// A function's slowest calls, with their callers and arguments.
#pragma once

#include "timer_errors.h"

__noinline int fetch_one(__u64 g, __u64 place, __u32 index, __u64 i)
{
	struct capture *c = bpf_map_lookup_elem(&arguments, &KEY(g, place));
	struct plan *plan = bpf_map_lookup_elem(&plans, &index);
	if (!c || !plan || i >= MAX_FETCHES || i >= plan->count)
		return 0;
	c->failed |= (__u64)run_fetch(c, &plan->fetches[i]) << i;
	return 1;
}

__noinline int run_plan(__u64 g, __u64 place, __u32 index)
{
#pragma nounroll
	for (__u64 i = 0; i < MAX_FETCHES && fetch_one(g, place, index, i); i++)
		;
	return 0;
}

// capture copies a call's arguments or results to its entry in arguments.
static __always_inline struct capture *capture(struct hit *h, __u32 results)
{
	struct capture *c = NULL;
	if (!bpf_map_update_elem(&arguments, &h->key, &zero, BPF_ANY))
		c = bpf_map_lookup_elem(&arguments, &h->key);
	if (c) {
		begin_capture(c, h->regs, h->frame);
		run_plan(WORDS(h->key), 2 * h->key.body + results);
	}
	return c;
}

// among_slowest makes room for a duration if it is one of the greatest so far. At worst, a race
// between processors leaves an extra outlier behind.
__noinline int among_slowest(__u64 function, __u64 duration)
{
	struct outlier_key key = {function, duration};
	if (function >= MAX_FUNCTIONS || bpf_map_lookup_elem(&outliers, &key))
		return 0;
	asm volatile("" : "+r"(function));
	struct counters *c = &counters[function];
	key.duration = c->slowest[0];
	bpf_map_delete_elem(&outliers, &key);
	bpf_map_delete_elem(&snapshots, &key);
	// slowest ascends; shift the lesser ones down.
	int i = 0;
#pragma nounroll
	for (; i < MAX_SLOWEST - 1 && c->slowest[i + 1] < duration; i++)
		c->slowest[i] = c->slowest[i + 1];
	c->slowest[i] = duration;
	return 1;
}

// read_callers follows frame pointers, which every Go function that makes a
// call keeps.
__noinline int read_callers(__u64 function, __u64 duration, __u64 pc, __u64 fp)
{
	struct outlier *out = bpf_map_lookup_elem(&outliers, &(struct outlier_key){function, duration});
	if (!out)
		return 0;
#pragma nounroll
	for (int i = 0; i < MAX_CALLERS && pc; i++) {
		out->callers[i] = pc;
		pc = fp ? user_word(fp + 8) : 0;
		fp = user_word(fp);
	}
	return 0;
}

// take_snapshot reads page by page, since a stack may end at any.
__noinline int take_snapshot(__u64 function, __u64 duration, __u64 frame, __u64 return_address)
{
	const __u64 page = 4096;
	struct outlier_key key = {function, duration};
	bpf_map_update_elem(&snapshots, &key, &blank_snapshot, BPF_NOEXIST);
	struct snapshot *s = bpf_map_lookup_elem(&snapshots, &key);
	if (!s)
		return 0;
	s->return_address = return_address;
	s->frame = frame;
	bpf_probe_read_kernel(s->regs, sizeof(struct pt_regs), user_regs());
	__u64 sp = s->regs[SP_REGISTER], size = page - sp % page;
	for (int i = 0; i < SNAPSHOT_BYTES / page; i++, size = page) {
		__u64 at = s->length;
		asm volatile("" : "+r"(at), "+r"(size));
		if (at > SNAPSHOT_BYTES - page || size > page || bpf_probe_read_user(s->stack + at, size, (void *)(sp + at)))
			break;
		s->length += size;
	}
	return 0;
}

static __always_inline void keep_outlier(struct hit *h, const struct call *call, struct detail *detail, __u64 itab, __u64 data, int in_caller)
{
	struct outlier_key key = {h->function, h->now - call->start};
	int refused = bpf_map_update_elem(&outliers, &key, &zero, BPF_NOEXIST) != 0;
	struct outlier *out = bpf_map_lookup_elem(&outliers, &key);
	if (!out) {
		// Nothing is lost if a slower call on another processor has taken its place already.
		add(h->counters->lost, refused);
		return;
	}
	out->body = h->key.body;
	out->goid = call->goid;
	if (detail)
		bpf_probe_read_kernel(out->callees, sizeof(out->callees), detail->callees);
	if (in_caller || h->native) {
		take_snapshot(key.function, key.duration, h->key.g, call->return_address);
	} else {
		__u64 fp, pc = go_caller(h->regs, h->frame, &fp);
		read_callers(key.function, key.duration, pc, fp);
		if (itab)
			read_error(&out->error, itab, data);
		struct capture *values = settings.args ? bpf_map_lookup_elem(&arguments, &h->key) : NULL;
		if (values) {
			bpf_probe_read_kernel(&out->args, sizeof(out->args), values);
			if ((values = capture(h, 1)))
				out->has_args = !bpf_probe_read_kernel(&out->results, sizeof(out->results), values);
		}
	}
	asm volatile("" ::: "memory");
	out->start = call->start;
}
