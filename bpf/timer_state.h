// SPDX-License-Identifier: MIT OR GPL-2.0-only

// The timer's maps, and what all its parts use.
//
// The __noinline functions are global, so the verifier checks each once, apart
// from its callers' many paths. Before Linux 5.12 they can take only numbers, so
// they are given a call's key, as its two words, and look up what they need.
#pragma once

#include "timer.h"
#include "wake.h"

// detail is the state of a call whose callees are timed.
struct detail {
	__u64 callee, callee_start; // the one that is running, or 0
	__u64 callee_calls;         // more than one if it was deferred several times
	// The time in recursive calls below this one, now and at callee_start.
	__u64 nested, nested_at_start;
	struct call_key outer; // the call of the same function that encloses this one
	struct call_key whole; // this call's key in the innermost map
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
// innermost holds, for a g or a thread and a function, its innermost call.
HASH(innermost, struct call_key, struct call_key);
HASH(arguments, struct call_key, struct capture);
HASH(edges, struct edge_key, struct edge);
HASH(errors, struct error_key, struct error_count);
HASH(outliers, struct outlier_key, struct outlier);
HASH(snapshots, struct outlier_key, struct snapshot);
HASH(looping, struct call_key, __u8); // calls between an ACTION_AGAIN and the entry
HASH(callers, struct caller_key, enum caller_state);
HASH(caller_sites, __u64, struct caller_site);
// tails holds, by a frame's address, a bit for each function that has made a tail call there.
HASH(tails, __u64, __u64);
HASH(sentinels, __u64, __u8);
ARRAY(histograms, struct histogram);
ARRAY(plans, struct plan); // of arguments at 2*body, and of results after it

// When it is woken, user space checks the budget and these three.
__u32 forked; // since user space last cleared it
__u64 callers_seen;
__u64 strays; // hits at no known address, where a library has been loaded again

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096); // the loader enlarges it for settings.failures
	__type(value, struct failure);
} failures SEC(".maps");
__u64 lost_failures;

volatile const struct settings settings;
enum phase phases[MAX_FUNCTIONS] SEC(".data.phases"); // a map of its own, for the keeper to clear
struct counters counters[MAX_FUNCTIONS];

static const union {
	struct detail detail;
	struct capture capture;
	struct edge edge;
	struct error_count error_count;
	struct outlier outlier;
} zero = {.outlier = {}};
struct snapshot blank_snapshot; // not const, which would put its zeros in the object

// These make the generator emit the types.
const enum action *unused_action __attribute__((unused));
const enum pseudo_callee *unused_pseudo_callee __attribute__((unused));
const enum site_flag *unused_site_flag __attribute__((unused));

#define WORDS(key) (key).g, (key).depth | (__u64)(key).body << 32
#define KEY(g, place) ((struct call_key){g, place, (place) >> 32})

// hit is one pass of a goroutine or a thread over a site.
struct hit {
	struct pt_regs *regs;    // NULL at a caller_site
	const struct site *site; // likewise
	struct counters *counters;
	struct call_key key;
	__u64 frame; // as for site.frame_offset
	__u64 now;
	__u32 function, native;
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

// find_or_add returns the value under a key, which starts at zero.
static __always_inline void *find_or_add(void *map, const void *key)
{
	void *value = bpf_map_lookup_elem(map, key);
	if (value)
		return value;
	bpf_map_update_elem(map, key, &zero, BPF_NOEXIST);
	return bpf_map_lookup_elem(map, key);
}
