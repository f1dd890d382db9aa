// SPDX-License-Identifier: MIT OR GPL-2.0-only

// What the timer shares with user space.
#pragma once

#include "capture.h"

#define MAX_FUNCTIONS 50
#define MAX_CALLEES 32
#define MAX_DEFERRED 128
#define MAX_SLOWEST 10
#define MAX_CALLERS 32
#define MAX_ERROR_TEXT 128
#define SNAPSHOT_BYTES (16 << 10)

// The buckets of callgraph.BucketOf.
#define SUB_BITS 5
#define NUM_BUCKETS ((44 - SUB_BITS + 1) << SUB_BITS)

// What a hit means. Every hit also ends the callee that was running, if any.
enum action {
	ACTION_ENTER = 1,
	ACTION_CALL = 2,
	ACTION_EXIT = 4,
	// With ACTION_EXIT, one of these if the function returns an error.
	ACTION_ERROR_IS_NIL = 8,
	ACTION_READ_ERROR = 16,
	// A jump out of native code. The call lasts until its caller is resumed.
	ACTION_TAIL = 32,
	// A jump to the entry, whose next hit is therefore not a call.
	ACTION_AGAIN = 64,
	// With ACTION_CALL: the call is of runtime.deferreturn, whose callees count instead.
	ACTION_RUN_DEFERRED = 128,
};

// Stand-ins for a callee's address.
enum pseudo_callee {
	CALLEE_ALL = 1,   // the caller's whole time
	CALLEE_OTHER = 2, // all past the first MAX_CALLEES-1 of one call
	CALLEE_DEFERRED = 3, // several deferred functions, whose times cannot be told apart
};

// This bit marks the address of one of those, which has calls but no time.
#define AMONG_DEFERRED (1ULL << 63)

// A function is timed only while all its probes are in place.
enum phase {
	PHASE_OFF,
	PHASE_ON,
	PHASE_CLOSING, // calls in progress may end, but no new one counts
};

#define IN_MEMORY 0xff

#define NO_REGISTER 0xff

// operand is where a call or a jump goes: to offset + base + index * scale, or
// to the address that is stored there.
struct operand {
	__u64 offset;
	__u8 base, index, scale, stored;
	__u32 pad;
};

struct range {
	__u64 start, size;
};

enum site_flag {
	SITE_G_IN_REGISTER = 1,
	SITE_NATIVE = 2,
	SITE_LOOPS = 4,       // some ACTION_AGAIN leads to this entry
	SITE_MAY_TAIL = 8,    // some ACTION_TAIL follows this entry
	SITE_MAY_STAY = 16,   // this ACTION_TAIL is only a switch if its target is within own
	SITE_SECOND_PART = 32, // this entry only continues a call if its caller is within own
};

// site is a probed instruction.
struct site {
	__u64 callee; // of ACTION_CALL, or 0 to take it from target
	struct operand target;
	struct range own[2];
	// This far from frame_register is the frame's address: in Go that of the
	// stack arguments, and in native code the stack pointer before the call.
	__s32 frame_offset;
	__u32 cost; // of one hit to the target, in nanoseconds
	__u32 body; // tells apart the instantiations of a generic function
	__u32 error_offset; // in the stack arguments, if error_register is IN_MEMORY
	__u8 function;
	// The actions if the instruction falls through, and if it is a branch on
	// condition that is taken. Those of any other instruction are equal.
	__u8 actions[2];
	struct condition condition;
	__u8 frame_register;
	__u8 error_register[2]; // type and data
	__u8 flags;
};

// caller_site is a probed instruction in the caller of a function that makes tail
// calls. A hit shows that no call is in progress at that stack pointer any more.
struct caller_site {
	__u64 return_address; // calls from here have returned; all others were unwound
	__u32 cost;
	__u32 function; // whose budget the hit is charged to
};

// caller_key names a place from which a function is called.
struct caller_key {
	__u64 return_address, function;
};

enum caller_state {
	CALLER_SEEN,
	CALLER_PROBED,
	CALLER_REFUSED,
};

struct settings {
	__u64 min_duration, max_duration; // of the calls that may be kept as outliers
	__u64 image_start, image_end;     // the executable's static data lies here
	__u32 every;                      // time one call in this many
	__u32 g_parent;                   // the offset of parentGoid in a g, or 0
	__u32 g_defer, defer_sp, defer_func, defer_link; // as in goruntime.Defers
	__u8 callees, args, failures;
	__u8 link_filters; // the link lets through only the target's threads
	__u8 native;       // some site is in native code
	__u8 pad[3];
};

struct counters {
	__u64 calls, unfinished, lost;
	__u64 untimed;  // made a tail call whose return could not be seen
	__u64 matching; // timed calls between min_duration and max_duration
	__u64 checked, errors;
	__u64 max;
	__u64 spent; // the cost of all hits
	__u64 turn;  // for settings.every
	__u64 slowest[MAX_SLOWEST];
};

struct histogram {
	__u64 buckets[NUM_BUCKETS];
};

// call_key names a call in progress. A goroutine's stack can move, but a
// frame's depth below the stack's end cannot, and it tells recursive calls apart.
// A thread's stack stays put, so a native call has its frame's address as g, and
// no depth, which also serves a coroutine that changes threads. Its body is its
// function, since one body may jump to another.
struct call_key {
	__u64 g;
	__u32 depth;
	__u32 body;
};

struct call {
	__u64 goid; // tells user space whether the g has been reused; or the thread's id
	__u64 start;
	__u64 return_address; // of a native call
	__u32 function;
	__u32 in_tail; // it has passed an ACTION_TAIL, and not been seen since
};

// callee_time is the time in one callee.
struct callee_time {
	__u64 callee;
	__u64 calls;
	__u64 nanos;
	__u64 own_nanos; // less the time in recursive calls of the caller
};

// edge_key files a callee's time under the duration of the caller's call.
struct edge_key {
	__u64 callee;
	__u32 function;
	__u32 bucket;
};

struct edge {
	__u64 calls, nanos, own_nanos;
	__u64 within; // calls of the caller
};

// error_value is a non-nil error at the moment that it was returned.
struct error_value {
	__u64 itab, data;
	__u64 object[8];
	__u64 text_length;
	__u8 text[MAX_ERROR_TEXT];
};

struct error_key {
	__u64 itab;
	__u64 data; // of a sentinel; 0 for all other errors of the type
	__u64 function;
};

struct error_count {
	__u64 count;
	struct error_value first;
};

// failure is a call that returned an error.
struct failure {
	__u64 function, goid, parent;
	__u64 start, end;
	struct error_value error;
};

struct outlier_key {
	__u64 function, duration;
};

// outlier is one of a function's slowest calls.
struct outlier {
	__u64 body, goid;
	__u64 start; // 0 until the rest is written
	__u64 callers[MAX_CALLERS];
	struct error_value error;
	struct callee_time callees[MAX_CALLEES];
	struct capture args, results;
	__u64 has_args;
};

// snapshot is what user space unwinds to find a native outlier's callers.
struct snapshot {
	__u64 regs[34]; // a struct pt_regs of either architecture
	__u64 frame, return_address, length;
	__u8 stack[SNAPSHOT_BYTES];
};
