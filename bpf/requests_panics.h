// SPDX-License-Identifier: MIT OR GPL-2.0-only

// Panics in requests. Each is reported when it is recovered. Its frames are still on the stack then,
// so user space can tell whether the recovery ends the handler.
#pragma once

#include "requests.h"

#define INNER_STACK 4096
#define OUTER_STACK 2048
#define MAX_SERVERS 4
#define FREE_REPORTS 8 // for one request; see worth_reporting

struct panic {
	__u32 flags, inner_len;
	__u64 goid, start; // of the request
	__u64 type, data; // the panic's value
	__u64 pc, sp, lr; // at the start of runtime.gopanic, where inner begins
	__u64 frame_pc, frame_sp; // of the function that recovers, where outer begins
	__u64 outer_len;
	__u8 inner[INNER_STACK]; // it ends at frame_sp, if there is room
	__u8 outer[OUTER_STACK];
};

const struct panic *unused_panic __attribute__((unused)); // makes the generator emit the type

struct code_range {
	__u64 start, size;
};

// server_code has the functions in which a server recovers what no middleware did.
volatile const struct code_range server_code[MAX_SERVERS];

static __always_inline __u64 stack_end(const struct request *r) { return user_word(r->g + target.g_stack_hi); }

// note_panic records where a panic began. Of nested panics it keeps the first, so that one which a
// deferred function passes on or replaces still has its origin.
static __always_inline void note_panic(struct pt_regs *regs, struct request *r)
{
	__u64 depth = stack_end(r) - regs->sp;
	if (r->origin.depth && depth > r->origin.depth)
		return;
	r->origin = (struct panic_origin){go_argument(regs, 0), go_argument(regs, 1), regs->ip, link_register(regs), depth};
	r->end = bpf_ktime_get_ns();
}

// worth_reporting keeps a loop that panics from filling the buffer. It drops repeats and, after the
// first few reports, any recovery that is no nearer to the server's frames than the last. That still
// lets through the recovery that ends the handler, which is the nearest.
static __always_inline int worth_reporting(struct request *r, __u64 pc, __u32 depth)
{
	__u32 hash = pc ^ r->origin.depth << 16;
	if ((depth == r->sent_depth && hash == r->sent_hash) || (r->panics >= FREE_REPORTS && depth >= r->sent_depth))
		return 0;
	r->sent_depth = depth;
	r->sent_hash = hash;
	return 1;
}

static __always_inline __u64 copy_stack(void *into, __u64 max, __u64 from, __u64 to)
{
	__u64 length = at_most(to - from, max);
	return bpf_probe_read_user(into, length, (void *)from) ? 0 : length;
}

static __always_inline void report_panic(struct request *r, __u64 frame_pc, __u64 frame_sp, __u64 end)
{
	struct panic *p = bpf_ringbuf_reserve(&events, sizeof(*p), 0);
	if (!p)
		return;
	r->panics += r->panics < 255;
	p->flags = FLAG_PANIC_EVENT | (r->flags & FLAG_UNWOUND);
	p->goid = r->goid;
	p->start = r->start;
	p->type = r->origin.type;
	p->data = r->origin.data;
	p->pc = r->origin.pc;
	p->lr = r->origin.lr;
	p->sp = end - r->origin.depth;
	p->frame_pc = frame_pc;
	p->frame_sp = frame_sp;
	p->inner_len = copy_stack(p->inner, INNER_STACK, p->sp, frame_sp);
	p->outer_len = copy_stack(p->outer, OUTER_STACK, frame_sp, end);
	bpf_ringbuf_submit(p, BPF_RB_NO_WAKEUP);
	sent(sizeof(*p));
}

// end_panic handles a recovery or a crash, and returns whether the request ends too.
static __always_inline int end_panic(const struct site *site, struct request *r)
{
	__u64 end = stack_end(r), pc = 0, sp = end;
	int unwound = site->role == ROLE_CRASH;
	if (!unwound) {
		pc = user_word(follow(r->g, &site->frame_pc));
		sp = user_word(follow(r->g, &site->frame_sp));
		for (int i = 0; i < MAX_SERVERS; i++)
			unwound |= pc - server_code[i].start < server_code[i].size;
	}
	if (unwound)
		r->flags |= FLAG_UNWOUND;
	else if (r->origin.depth && end - sp > r->origin.depth)
		return 0; // it was within a deferred call of the panic that is still running
	if (unwound || worth_reporting(r, pc, end - sp))
		report_panic(r, pc, sp, end);
	r->origin = (struct panic_origin){};
	return unwound;
}
