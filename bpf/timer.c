//go:build ignore
// SPDX-License-Identifier: MIT OR GPL-2.0-only

// The timer. One program handles every probed instruction; the sites map says
// what each means. It only reads the target. In particular it is never a return
// probe, which rewrites a return address and so crashes Go at the next stack
// growth.

#include "target.h"
#include "timer.h"

// detail is the state of a call whose callees are timed.
struct detail {
	__u64 callee, callee_start; // the one that is running, or 0
	// The time in recursive calls below this one, now and at callee_start.
	__u64 nested, nested_at_start;
	__u64 outer_depth; // of the call of the same function that encloses this one
	struct callee_time callees[MAX_CALLEES];
};

#define HASH(name, key_type, value_type) \
	struct { \
		__uint(type, BPF_MAP_TYPE_HASH); \
		__uint(max_entries, 1); /* set by the loader */ \
		__type(key, key_type); \
		__type(value, value_type); \
	} name SEC(".maps")

#define ARRAY(name, value_type) \
	struct { \
		__uint(type, BPF_MAP_TYPE_ARRAY); \
		__uint(max_entries, 1); /* set by the loader */ \
		__type(key, __u32); \
		__type(value, value_type); \
	} name SEC(".maps")

HASH(sites, __u64, struct site);
HASH(calls, struct call_key, struct call);
HASH(details, struct call_key, struct detail);
// innermost holds, for a g and a function, the depth of its innermost call.
HASH(innermost, struct call_key, __u64);
HASH(arguments, struct call_key, struct capture);
HASH(edges, struct edge_key, struct edge);
HASH(errors, struct error_key, struct error_count);
HASH(outliers, struct outlier_key, struct outlier);
HASH(sentinels, __u64, __u8);
ARRAY(histograms, struct histogram);
ARRAY(plans, struct plan); // of arguments at 2*body, and of results after it

// wakeups carries no data. It only tells user space to check the budget.
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 64 << 10);
} wakeups SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096); // the loader enlarges it for settings.failures
	__type(value, struct failure);
} failures SEC(".maps");
__u64 lost_failures;

volatile const struct settings settings;
enum phase phases[MAX_FUNCTIONS];
struct counters counters[MAX_FUNCTIONS];

static const union {
	struct detail detail;
	struct capture capture;
	struct edge edge;
	struct error_count error_count;
	struct outlier outlier;
} zero = {.outlier = {}};

// These make the generator emit the types.
const enum action *unused_action __attribute__((unused));
const enum pseudo_callee *unused_pseudo_callee __attribute__((unused));

#define add(counter, n) __sync_fetch_and_add(&(counter), n)

// hit is one pass of a goroutine over a site.
struct hit {
	struct pt_regs *regs;
	const struct site *site;
	struct counters *counters;
	struct call_key key;
	__u64 stack_args; // just above the return address
	__u64 now;
};

static __always_inline __u32 bucket_of(__u64 ns)
{
	if (ns < 1 << SUB_BITS)
		return ns;
	// Branch-free, so that the verifier follows one path and not 64.
	__u64 shift = 0, rest = ns >> SUB_BITS;
	for (__u64 step = 32; step; step /= 2) {
		__u64 over = -(rest >> step) >> 63;
		asm volatile("" : "+r"(over));
		shift += over * step;
		rest >>= over * step;
	}
	__u64 bucket = (shift << SUB_BITS) + (ns >> shift);
	return bucket < NUM_BUCKETS ? bucket : NUM_BUCKETS - 1;
}

// branch_taken evaluates the condition code of a jcc.
static __always_inline __u64 branch_taken(__u64 flags, __u8 condition)
{
	__u64 cf = flags & 1, pf = flags >> 2 & 1, zf = flags >> 6 & 1, sf = flags >> 7 & 1, of = flags >> 11 & 1;
	// Each pair of codes tests one of these; the odd one of the pair negates it.
	__u64 tests = of | cf << 1 | zf << 2 | (cf | zf) << 3 | sf << 4 | pf << 5 | (sf ^ of) << 6 | (zf | (sf ^ of)) << 7;
	return (tests >> (condition >> 1) ^ condition) & 1;
}

static __always_inline __u64 register_at(struct pt_regs *regs, __u64 index)
{
	return kernel_word((__u64)regs + 8 * index);
}

// find_or_add returns the value under a key, which starts at zero.
static __always_inline void *find_or_add(void *map, const void *key)
{
	void *value = bpf_map_lookup_elem(map, key);
	if (value)
		return value;
	bpf_map_update_elem(map, key, &zero, BPF_NOEXIST);
	return bpf_map_lookup_elem(map, key);
}

static __always_inline void capture(struct hit *h, struct capture *into, __u32 results)
{
	__u32 index = 2 * h->site->body + results;
	struct plan *plan = bpf_map_lookup_elem(&plans, &index);
	if (plan)
		run_plan(into, plan, h->regs, h->stack_args);
}

static __always_inline void begin_detail(struct hit *h)
{
	struct detail *detail = NULL;
	if (!bpf_map_update_elem(&details, &h->key, &zero, BPF_ANY))
		detail = bpf_map_lookup_elem(&details, &h->key);
	if (!detail) {
		add(h->counters->lost, 1);
		return;
	}
	struct call_key whole = {.g = h->key.g, .body = h->key.body};
	__u64 depth = h->key.depth;
	__u64 *outer = bpf_map_lookup_elem(&innermost, &whole);
	if (outer && *outer < depth) // or else a panic left it behind
		detail->outer_depth = *outer;
	bpf_map_update_elem(&innermost, &whole, &depth, BPF_ANY);
}

static __always_inline void enter(struct hit *h, enum phase phase)
{
	// A call that is still on record at this place never returned. Every entry
	// clears the place, so a later exit can only find its own call there.
	if (phase == PHASE_ON)
		add(h->counters->calls, 1);
	// A race between processors for turn only moves the choice to another call.
	if (phase != PHASE_ON || (settings.every > 1 && h->counters->turn++ % settings.every)) {
		if (!bpf_map_delete_elem(&calls, &h->key))
			add(h->counters->unfinished, 1);
		return;
	}
	if (settings.callees)
		begin_detail(h);
	if (settings.args && !bpf_map_update_elem(&arguments, &h->key, &zero, BPF_ANY)) {
		struct capture *args = bpf_map_lookup_elem(&arguments, &h->key);
		if (args)
			capture(h, args, 0);
	}
	struct call call = {.goid = user_word(h->key.g + target.g_goid), .function = h->site->function};
	call.start = bpf_ktime_get_ns();
	if (!bpf_map_update_elem(&calls, &h->key, &call, BPF_NOEXIST))
		return;
	if (!bpf_map_update_elem(&calls, &h->key, &call, BPF_EXIST))
		add(h->counters->unfinished, 1);
	else
		add(h->counters->lost, 1);
}

// end_callee and the other __noinline functions are global, so the verifier
// checks each once, apart from its callers' many paths.
__noinline int end_callee(struct detail *detail, __u64 now)
{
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
	slot->calls++;
	slot->nanos += nanos;
	slot->own_nanos += nanos - (detail->nested - detail->nested_at_start);
	detail->callee = 0;
	return 0;
}

__noinline int add_edge(const struct callee_time *time, __u32 function, __u32 bucket)
{
	if (!time)
		return 0;
	struct edge_key key = {.callee = time->callee, .function = function, .bucket = bucket};
	struct edge *edge = find_or_add(&edges, &key);
	if (!edge)
		return 1;
	add(edge->calls, time->calls);
	add(edge->nanos, time->nanos);
	add(edge->own_nanos, time->own_nanos);
	add(edge->within, 1);
	return 0;
}

// add_edges returns how many edges found no room.
__noinline int add_edges(const struct detail *detail, __u64 duration, __u32 function, __u32 bucket)
{
	if (!detail)
		return 0;
	struct callee_time all = {CALLEE_ALL, 1, duration, duration - detail->nested};
	int lost = add_edge(&all, function, bucket);
	if (lost)
		return lost;
#pragma nounroll
	for (int i = 0; i < MAX_CALLEES && detail->callees[i].callee; i++)
		lost += add_edge(&detail->callees[i], function, bucket);
	return lost;
}

// end_detail hands a call's duration to the call that encloses it, so that
// recursion counts once.
static __always_inline void end_detail(struct hit *h, struct detail *detail, __u64 duration)
{
	struct call_key whole = {.g = h->key.g, .body = h->key.body};
	struct call_key outer_key = {.g = h->key.g, .depth = detail->outer_depth, .body = h->key.body};
	struct detail *outer = bpf_map_lookup_elem(&details, &outer_key);
	if (outer) {
		outer->nested += duration;
		bpf_map_update_elem(&innermost, &whole, &detail->outer_depth, BPF_ANY);
	} else {
		bpf_map_delete_elem(&innermost, &whole);
	}
	bpf_map_delete_elem(&details, &h->key);
}

__noinline int read_error(struct error_value *error, __u64 itab, __u64 data)
{
	if (!error)
		return 0;
	error->itab = itab;
	error->data = data;
	// A small object at the end of a mapping fails the longer read.
	if (bpf_probe_read_user(error->object, sizeof(error->object), (void *)data))
		bpf_probe_read_user(error->object, 16, (void *)data);
	// Most error types start with their message. User space knows which.
	__u64 length = error->object[1] < MAX_ERROR_TEXT ? error->object[1] : MAX_ERROR_TEXT;
	asm volatile("" : "+r"(length));
	if (length > MAX_ERROR_TEXT || bpf_probe_read_user(error->text, length, (void *)error->object[0]))
		length = 0;
	error->text_length = length;
	return 0;
}

// count_error returns 1 if the error found no room.
__noinline int count_error(__u32 function, __u64 itab, __u64 data)
{
	// Errors that are static data include sentinels, small numbers and empty structs.
	int fixed = (settings.image_start <= data && data < settings.image_end) || bpf_map_lookup_elem(&sentinels, &data);
	struct error_key key = {.itab = itab, .data = fixed ? data : 0, .function = function};
	int first = !bpf_map_lookup_elem(&errors, &key) && !bpf_map_update_elem(&errors, &key, &zero, BPF_NOEXIST);
	struct error_count *kind = bpf_map_lookup_elem(&errors, &key);
	if (!kind)
		return 1;
	if (first)
		read_error(&kind->first, itab, data);
	add(kind->count, 1);
	return 0;
}

// among_slowest makes room for a duration if it is one of the greatest so far.
// A race between processors can leave an extra outlier behind, and no worse.
__noinline int among_slowest(struct counters *c, __u64 function, __u64 duration)
{
	if (!c || duration <= c->slowest[0])
		return 0;
	struct outlier_key key = {function, duration};
	if (bpf_map_lookup_elem(&outliers, &key))
		return 0;
	key.duration = c->slowest[0];
	bpf_map_delete_elem(&outliers, &key);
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
__noinline int read_callers(struct outlier *out, __u64 pc, __u64 bp)
{
	if (!out)
		return 0;
#pragma nounroll
	for (int i = 0; i < MAX_CALLERS && pc; i++) {
		out->callers[i] = pc;
		pc = bp ? user_word(bp + 8) : 0;
		bp = user_word(bp);
	}
	return 0;
}

static __always_inline void keep_outlier(struct hit *h, __u64 start, struct detail *detail, __u64 itab, __u64 data)
{
	struct outlier_key key = {h->site->function, h->now - start};
	struct outlier *out = find_or_add(&outliers, &key);
	if (!out) {
		add(h->counters->lost, 1);
		return;
	}
	out->body = h->site->body;
	out->goid = user_word(h->key.g + target.g_goid);

	// bp is this function's own until its epilogue restores the caller's.
	__u64 bp = h->regs->bp;
	if (bp == h->stack_args - 16)
		bp = user_word(bp);
	read_callers(out, user_word(h->stack_args - 8), bp);
	if (itab)
		read_error(&out->error, itab, data);
	if (detail)
		bpf_probe_read_kernel(out->callees, sizeof(out->callees), detail->callees);
	struct capture *args = settings.args ? bpf_map_lookup_elem(&arguments, &h->key) : NULL;
	if (args) {
		out->has_args = 1;
		bpf_probe_read_kernel(&out->args, sizeof(out->args), args);
		capture(h, &out->results, 1);
	}
	asm volatile("" ::: "memory");
	out->start = start;
}

// log_failure wakes nobody. The cost of the hits does, long before the ring is full.
static __always_inline void log_failure(struct hit *h, __u64 start, __u64 itab, __u64 data)
{
	struct failure *failure = bpf_ringbuf_reserve(&failures, sizeof(*failure), 0);
	if (!failure) {
		add(lost_failures, 1);
		return;
	}
	failure->function = h->site->function;
	failure->goid = user_word(h->key.g + target.g_goid);
	failure->parent = settings.g_parent ? user_word(h->key.g + settings.g_parent) : 0;
	failure->start = start;
	failure->end = h->now;
	read_error(&failure->error, itab, data);
	bpf_ringbuf_submit(failure, BPF_RB_NO_WAKEUP);
}

static __always_inline void leave(struct hit *h, __u64 actions, __u64 start, struct detail *detail)
{
	const struct site *site = h->site;
	struct counters *c = h->counters;
	__u64 duration = h->now - start;
	__u32 function = site->function, bucket = bucket_of(duration);
	struct histogram *histogram = bpf_map_lookup_elem(&histograms, &function);
	asm volatile("" : "+r"(bucket));
	if (histogram && bucket < NUM_BUCKETS)
		add(histogram->buckets[bucket], 1);
	if (duration > c->max)
		c->max = duration;

	__u64 itab = 0, data = 0;
	if (actions & ACTION_READ_ERROR) {
		int in_memory = site->error_register[0] == IN_MEMORY;
		itab = in_memory ? user_word(h->stack_args + site->error_offset) : register_at(h->regs, site->error_register[0]);
		data = in_memory ? user_word(h->stack_args + site->error_offset + 8) : register_at(h->regs, site->error_register[1]);
	}
	if (actions & (ACTION_READ_ERROR | ACTION_ERROR_IS_NIL))
		add(c->checked, 1);
	if (itab) {
		add(c->errors, 1);
		add(c->lost, count_error(function, itab, data));
		if (settings.failures)
			log_failure(h, start, itab, data);
	}

	if (settings.min_duration <= duration && duration <= settings.max_duration) {
		add(c->matching, 1);
		if (among_slowest(c, function, duration))
			keep_outlier(h, start, detail, itab, data);
	}
	if (detail) {
		add(c->lost, add_edges(detail, duration, function, bucket));
		end_detail(h, detail, duration);
	}
	if (settings.args)
		bpf_map_delete_elem(&arguments, &h->key);
	bpf_map_delete_elem(&calls, &h->key);
}

// charge adds a hit's cost, and wakes user space after every 2 ms of it, so
// that the budget is enforced promptly and without polling.
static __always_inline void charge(struct counters *c, __u64 cost)
{
	__u64 before = c->spent;
	add(c->spent, cost);
	if ((before ^ (before + cost)) >> 21)
		bpf_ringbuf_output(&wakeups, &before, sizeof(before), BPF_RB_FORCE_WAKEUP);
}

SEC("uprobe")
int on_hit(struct pt_regs *regs)
{
	struct hit h = {.regs = regs};
	__u64 ip = regs->ip;
	const struct site *site = h.site = bpf_map_lookup_elem(&sites, &ip);
	if (!site || (!settings.link_filters && !in_target()))
		return 0;
	__u64 function = site->function;
	asm volatile("" : "+r"(function));
	if (function >= MAX_FUNCTIONS)
		return 0;
	h.counters = &counters[function];
	charge(h.counters, site->cost);
	__u64 actions = branch_taken(regs->flags, site->condition) ? site->actions[1] : site->actions[0];
	enum phase phase = phases[function];
	if (phase == PHASE_OFF || (!actions && !settings.callees))
		return 0;

	__u64 g = site->g_in_r14 ? regs->r14 : current_g();
	__u64 stack_end = user_word(g + target.g_stack_hi);
	if (!stack_end) {
		add(h.counters->lost, 1);
		return 0;
	}
	h.stack_args = regs->sp + site->frame_size + 8;
	h.key = (struct call_key){.g = g, .depth = stack_end - h.stack_args, .body = site->body};

	if (actions & ACTION_ENTER) {
		enter(&h, phase);
		if (actions == ACTION_ENTER)
			return 0;
	}
	// There is none for a call that began before the probes, or is not timed.
	struct call *call = bpf_map_lookup_elem(&calls, &h.key);
	if (!call)
		return 0;
	h.now = bpf_ktime_get_ns();
	struct detail *detail = settings.callees ? bpf_map_lookup_elem(&details, &h.key) : NULL;
	if (detail) {
		end_callee(detail, h.now);
		if (actions & ACTION_CALL) {
			detail->callee = site->callee ?: register_at(regs, site->callee_register);
			detail->callee_start = h.now;
			detail->nested_at_start = detail->nested;
		}
	}
	if (actions & ACTION_EXIT)
		leave(&h, actions, call->start, detail);
	return 0;
}
