//go:build ignore
// SPDX-License-Identifier: MIT OR GPL-2.0-only

// The timer. on_hit handles every probed instruction of a timed function, and the
// sites map says what each means. It only reads the target. In particular it is
// never a return probe, which rewrites a return address: that crashes Go at the
// next stack growth, breaks C++ exceptions and makes a system call that seccomp
// may forbid. A call that ends in a tail call is seen to return by on_caller.

#include "timer_callees.h"
#include "timer_outliers.h"

// thread_id is that of the target's own pid namespace.
static __always_inline __u32 thread_id(void)
{
	struct bpf_pidns_info ids;
	return bpf_get_ns_current_pid_tgid(target.ns_dev, target.ns_ino, &ids, sizeof(ids)) ? 0 : ids.pid;
}

static __always_inline int within(const struct site *site, __u64 pc)
{
	return pc - site->own[0].start < site->own[0].size || pc - site->own[1].start < site->own[1].size;
}

// caller_is_probed asks user space to probe a caller that it has not seen before.
__noinline int caller_is_probed(__u64 return_address, __u64 function)
{
	struct caller_key key = {return_address, function};
	enum caller_state *state = bpf_map_lookup_elem(&callers, &key);
	if (state)
		return *state == CALLER_PROBED;
	if (!bpf_map_update_elem(&callers, &key, &zero, BPF_NOEXIST)) {
		add(callers_seen, 1);
		wake();
	}
	return 0;
}

// forget deletes the record of a call, and returns 1 if there was one.
__noinline int forget(__u64 g, __u64 place)
{
	struct call_key key = KEY(g, place);
	if (settings.callees)
		bpf_map_delete_elem(&details, &key);
	return !bpf_map_delete_elem(&calls, &key);
}

// continues reports whether a hit at a native entry belongs to a call in progress.
static __always_inline int continues(struct hit *h, __u64 return_address, enum phase phase)
{
	__u64 flags = h->site->flags;
	if (flags & SITE_SECOND_PART && within(h->site, return_address)) {
		if (forget(WORDS(h->key)))
			add(h->counters->unfinished, 1);
		return 1;
	}
	if (!(flags & SITE_MAY_TAIL))
		return 0;
	caller_is_probed(return_address, h->function); // ask early, so that the caller may be probed before the tail call
	struct call *call = bpf_map_lookup_elem(&calls, &h->key);
	if (!call || !call->in_tail || call->return_address != return_address)
		return 0;
	// Tail calls have led back to this function in the same frame. A frame has room for one start
	// time, so this call is counted but not timed.
	if (phase == PHASE_ON) {
		add(h->counters->calls, 1);
		add(h->counters->untimed, 1);
	}
	return 1;
}

static __always_inline void enter(struct hit *h, enum phase phase)
{
	struct call call = {.function = h->function};
	if (h->native) {
		call.return_address = native_return_address(h->regs, h->frame);
		if (continues(h, call.return_address, phase))
			return;
	}
	// A call that is still on record at this place never returned. Every entry
	// clears the place, so a later exit can only find its own call there.
	if (phase == PHASE_ON)
		add(h->counters->calls, 1);
	// Processors can race on turn, which only changes which call is timed.
	if (phase != PHASE_ON || (settings.every > 1 && h->counters->turn++ % settings.every)) {
		if (!bpf_map_delete_elem(&calls, &h->key))
			add(h->counters->unfinished, 1);
		return;
	}
	call.goid = h->native ? thread_id() : user_word(h->key.g + target.g_goid);
	if (settings.callees)
		begin_detail(h, h->native ? call.goid : h->key.g);
	if (settings.args && !h->native)
		capture(h, 0);
	call.start = bpf_ktime_get_ns();
	if (!bpf_map_update_elem(&calls, &h->key, &call, BPF_NOEXIST))
		return;
	if (!bpf_map_update_elem(&calls, &h->key, &call, BPF_EXIST))
		add(h->counters->unfinished, 1);
	else
		add(h->counters->lost, 1);
}

__noinline int count_duration(__u32 function, __u64 duration)
{
	__u64 bucket = bucket_of(duration);
	struct histogram *histogram = bpf_map_lookup_elem(&histograms, &function);
	asm volatile("" : "+r"(bucket));
	if (histogram && bucket < NUM_BUCKETS)
		add(histogram->buckets[bucket], 1);
	return bucket;
}

// leave records a call's end. The actions are those of an exit, or ACTION_TAIL alone at a
// caller_site.
static __always_inline void leave(struct hit *h, __u64 actions, const struct call *call, struct detail *detail)
{
	const struct site *site = h->site;
	struct counters *c = h->counters;
	__u64 duration = h->now - call->start;
	__u64 bucket = count_duration(h->function, duration);
	if (duration > c->max)
		c->max = duration;

	__u64 itab = 0, data = 0;
	if (actions & ACTION_READ_ERROR) {
		int in_memory = site->error_register[0] == IN_MEMORY;
		itab = in_memory ? user_word(h->frame + site->error_offset) : register_at(h->regs, site->error_register[0]);
		data = in_memory ? user_word(h->frame + site->error_offset + 8) : register_at(h->regs, site->error_register[1]);
	}
	if (actions & (ACTION_READ_ERROR | ACTION_ERROR_IS_NIL))
		add(c->checked, 1);
	if (itab) {
		add(c->errors, 1);
		add(c->lost, count_error(h->function, itab, data));
		if (settings.failures)
			log_failure(h, call->start, itab, data);
	}

	if (settings.min_duration <= duration && duration <= settings.max_duration) {
		add(c->matching, 1);
		if (duration > c->slowest[0] && among_slowest(h->function, duration))
			keep_outlier(h, call, detail, itab, data, actions == ACTION_TAIL);
	}
	if (detail)
		add(c->lost, end_detail(WORDS(h->key), duration, h->function | bucket << 32));
	if (settings.args)
		bpf_map_delete_elem(&arguments, &h->key);
	bpf_map_delete_elem(&calls, &h->key);
}

// await_return returns 1 if on_caller will see a tail call return.
__noinline int await_return(__u64 frame, __u64 return_address, __u64 function)
{
	__u64 *functions = caller_is_probed(return_address, function) ? find_or_add(&tails, &frame) : NULL;
	if (!functions)
		return 0;
	*functions |= 1ULL << function;
	return 1;
}

// charge adds a hit's cost, and wakes user space after every 2 ms of it, so
// that the budget is enforced promptly and without polling.
static __always_inline void charge(struct counters *c, __u64 cost)
{
	__u64 before = c->spent;
	add(c->spent, cost);
	if ((before ^ (before + cost)) >> 21)
		wake();
}

static __always_inline int stray(void)
{
	int first = !strays;
	add(strays, 1);
	if (first)
		wake();
	return 0;
}

// locate finds the key of the call that a hit belongs to.
static __always_inline int locate(struct hit *h)
{
	const struct site *site = h->site;
	h->frame = h->regs->sp;
	if (site->frame_register != SP_REGISTER)
		h->frame = register_at(h->regs, site->frame_register);
	h->frame += site->frame_offset;
	if (h->native) {
		h->key = (struct call_key){.g = h->frame, .body = h->function};
		return 1;
	}
	__u64 g = site->flags & SITE_G_IN_REGISTER ? g_register(h->regs) : current_g();
	__u64 stack_end = user_word(g + target.g_stack_hi);
	h->key = (struct call_key){.g = g, .depth = stack_end - h->frame, .body = site->body};
	return stack_end != 0;
}

SEC("uprobe")
int on_hit(struct pt_regs *regs)
{
	if (!settings.link_filters && !in_target())
		return 0;
	__u64 ip = regs->ip;
	const struct site *site = bpf_map_lookup_elem(&sites, &ip);
	if (!site)
		return stray();
	__u64 function = site->function;
	asm volatile("" : "+r"(function));
	if (function >= MAX_FUNCTIONS)
		return 0;
	struct hit h = {.regs = regs, .site = site, .counters = &counters[function], .function = function};
	h.native = settings.native && site->flags & SITE_NATIVE;
	charge(h.counters, site->cost);
	__u64 actions = outcome(regs, &site->condition) ? site->actions[1] : site->actions[0];
	if (!actions && !settings.callees)
		return 0;
	enum phase phase = phases[function];
	if (!locate(&h)) {
		add(h.counters->lost, phase != PHASE_OFF);
		return 0;
	}
	// Jumps back to the entry are tracked in every phase, so that none is mistaken for a call.
	if (actions & ACTION_ENTER && site->flags & SITE_LOOPS && !bpf_map_delete_elem(&looping, &h.key))
		actions &= ~ACTION_ENTER;
	if (actions & ACTION_AGAIN)
		bpf_map_update_elem(&looping, &h.key, &zero, BPF_ANY);
	if (phase == PHASE_OFF)
		return 0;

	if (actions & ACTION_ENTER) {
		enter(&h, phase);
		if (actions == ACTION_ENTER && !(site->flags & SITE_MAY_TAIL))
			return 0;
	}
	// There is none for a call that began before the probes, or is not timed.
	struct call *call = bpf_map_lookup_elem(&calls, &h.key);
	if (!call)
		return 0;
	h.now = bpf_ktime_get_ns();
	__u64 callee = 0;
	if (actions & (ACTION_CALL | ACTION_TAIL)) {
		callee = evaluate(regs, &site->target);
		if (site->flags & SITE_MAY_STAY && within(site, callee))
			actions = 0;
	}
	struct detail *detail = settings.callees ? bpf_map_lookup_elem(&details, &h.key) : NULL;
	if (detail) {
		if (detail->callee)
			end_callee(WORDS(h.key), h.now);
		if (actions & (ACTION_CALL | ACTION_TAIL)) {
			detail->callee = site->callee ?: callee ?: CALLEE_OTHER;
			detail->callee_start = h.now;
			detail->callee_calls = 1;
			detail->nested_at_start = detail->nested;
			if (actions & ACTION_RUN_DEFERRED)
				begin_deferred(WORDS(h.key), regs->sp);
		}
	}
	call->in_tail = actions & ACTION_TAIL;
	if (actions & ACTION_TAIL && !await_return(h.frame, call->return_address, function))
		add(h.counters->untimed, forget(WORDS(h.key)));
	else if (actions & ACTION_EXIT)
		leave(&h, actions, call, detail);
	return 0;
}

// end_tail ends the call, if any, that a function had in progress at a frame.
__noinline int end_tail(__u64 frame, __u64 function, __u64 return_address, __u64 now)
{
	if (function >= MAX_FUNCTIONS)
		return 0;
	struct hit h = {.counters = &counters[function], .key = {.g = frame, .body = function}, .now = now, .function = function, .native = 1};
	struct call *call = bpf_map_lookup_elem(&calls, &h.key);
	if (!call || phases[function] == PHASE_OFF)
		return 0;
	if (!call->in_tail || call->return_address != return_address) {
		add(h.counters->unfinished, forget(WORDS(h.key)));
		return 0;
	}
	struct detail *detail = settings.callees ? bpf_map_lookup_elem(&details, &h.key) : NULL;
	if (detail)
		end_callee(WORDS(h.key), now);
	leave(&h, ACTION_TAIL, call, detail);
	return 0;
}

SEC("uprobe")
int on_caller(struct pt_regs *regs)
{
	if (!settings.link_filters && !in_target())
		return 0;
	__u64 ip = regs->ip, sp = regs->sp;
	const struct caller_site *site = bpf_map_lookup_elem(&caller_sites, &ip);
	if (!site)
		return stray();
	__u64 payer = site->function;
	asm volatile("" : "+r"(payer));
	if (payer < MAX_FUNCTIONS)
		charge(&counters[payer], site->cost);
	__u64 *found = bpf_map_lookup_elem(&tails, &sp);
	if (!found)
		return 0;
	__u64 functions = *found, now = bpf_ktime_get_ns();
	bpf_map_delete_elem(&tails, &sp);
	// A return leaves its address just below the stack pointer. Most other ways to get here, such as
	// a jump table, do not.
	__u64 returned = native_return_address(regs, sp) == site->return_address ? site->return_address : 0;
#pragma nounroll
	for (__u64 function = 0; function < MAX_FUNCTIONS && functions; function++, functions >>= 1)
		if (functions & 1)
			end_tail(sp, function, returned, now);
	return 0;
}

#define CLONE_VM 0x100

// on_new_task tells user space that a copy of the target's memory, with its breakpoints,
// has been made. The arguments are the new task and the flags of clone.
SEC("raw_tp/task_newtask")
int on_new_task(__u64 *args)
{
	if (!(args[1] & CLONE_VM) && !forked && in_target()) {
		forked = 1;
		wake();
	}
	return 0;
}
