// SPDX-License-Identifier: MIT OR GPL-2.0-only

// What requests.c shares with user space, and how it reads the target's values.
#pragma once

#include "arch.h"
#include "wake.h"

#define MAX_STEPS 3
#define MAX_METHOD 16
#define MAX_PATH 192
#define MAX_PATTERN 128
#define EVENT_BYTES (1 << 20)

enum role {
	ROLE_BEGIN_HTTP,
	ROLE_BEGIN_GRPC,
	ROLE_END,
	ROLE_HIJACK,

	// HTTP's status and headers are read at the end. These find a gRPC code elsewhere.
	ROLE_STATUS, // grpc-go sends it
	ROLE_TRAILERS, // the subject is a header that goes into the body, as in gRPC-Web
	ROLE_STREAM_END, // the subject is the error that ends a Connect stream
	ROLE_STREAM_CODE, // the subject points to the code of that error

	ROLE_PANIC,
	ROLE_RECOVERY, // runs on the thread's own stack, and the subject is the goroutine
	ROLE_CRASH, // nothing recovered the panic
	ROLE_GOEXIT,
};

enum flag {
	FLAG_PANIC_EVENT = 1, // the event is a struct panic, and not a struct request
	FLAG_GRPC = 2,
	FLAG_HAS_STATUS = 4,
	FLAG_HIJACKED = 8,
	FLAG_PATH_CUT = 16,
	FLAG_HAS_CODE = 32, // the status of this HTTP request is a gRPC code
	FLAG_UNWOUND = 64, // a panic or Goexit went through the handler and all its middleware
};

enum grpc_code { GRPC_OK = 0, GRPC_UNKNOWN = 2, GRPC_UNIMPLEMENTED = 12 };

// field_path leads from a pointer to a field. Each step adds an offset, and a pointer is followed
// between steps.
struct field_path {
	__u16 steps; // 0 if there is no such field
	__u16 offsets[MAX_STEPS];
};

struct site {
	__u64 writer_itab; // if the writer is not passed as an interface
	__u32 cost;
	__u8 role;
	struct condition condition;
	__u8 outcomes; // the site counts for the outcomes whose bits are set
	__u8 subject, writer; // numbers of arguments; an itab precedes its writer
	__u8 g_in_register;
	struct field_path method, path, pattern, status; // from the subject
	struct field_path header; // from the writer, at an end
	struct field_path frame_sp, frame_pc; // from the subject to the frame that recovers
	// Inlined code has no arguments. There the connection is at this offset from sp,
	// and leads to the writer, which leads to the subject.
	struct field_path conn_writer, writer_subject;
	__u32 conn_slot;
};

// panic_origin is where the outermost running panic began. A depth is a distance from the stack's
// end, which stays the same when the stack moves.
struct panic_origin {
	__u64 type, data; // its value
	__u64 pc, lr;
	__u64 depth; // 0 if there is none
};

// request is the state of a request in flight, and then its event.
struct request {
	__u32 flags, status;
	__u64 goid, start;
	__u64 end; // in flight, the time of the last panic
	__u64 g, writer, pattern_at;
	struct panic_origin origin;
	__u32 sent_depth, sent_hash; // of the last recovery that was reported
	struct field_path writer_status;
	__u8 method_len, path_len, pattern_len;
	__u8 panics; // how many were reported
	__u8 method[MAX_METHOD];
	__u8 text[MAX_PATH + MAX_PATTERN]; // the path, and then the pattern
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 256);
	__type(key, __u64);
	__type(value, struct site);
} sites SEC(".maps");

// writers says, by itab, where each kind of ResponseWriter keeps its status.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 16);
	__type(key, __u64);
	__type(value, struct field_path);
} writers SEC(".maps");

// in_flight is keyed by goroutine id, which the runtime never reuses.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 8192);
	__type(key, __u64);
	__type(value, struct request);
} in_flight SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, EVENT_BYTES);
} events SEC(".maps");

volatile const __u8 link_filters; // the link passes only the target's hits

// A request is recorded if it begins while closed_at is 0. The program closes
// the window itself, and wakes user space, once spent passes limit.
__u64 spent, limit, closed_at = 1;
__u64 lost;

static const struct request blank = {};

// These make the generator emit the types.
const enum role *unused_role __attribute__((unused));
const enum flag *unused_flag __attribute__((unused));

// at_most keeps the compiler from testing one copy of n and using another, which
// the verifier could not follow.
static __always_inline __u64 at_most(__u64 n, __u64 max)
{
	asm volatile("" : "+r"(n));
	if (n > max)
		n = max;
	asm volatile("" : "+r"(n));
	return n;
}

// Past a nil pointer, follow gives an address in the first pages, which reads as 0.
static __always_inline __u64 follow(__u64 at, const struct field_path *path)
{
	if (!path->steps)
		return 0;
	at += path->offsets[0];
	for (int i = 1; i < MAX_STEPS; i++)
		if (i < path->steps)
			at = user_word(at) + path->offsets[i];
	return at;
}

// read_string copies the start of a Go string, and returns its whole length or -1.
static __always_inline __s64 read_string(void *into, __u64 max, __u64 at)
{
	__u64 header[2];
	if (bpf_probe_read_user(header, sizeof(header), (void *)at) ||
	    bpf_probe_read_user(into, at_most(header[1], max), (void *)header[0]))
		return -1;
	return header[1];
}

// sent wakes user space each time that another eighth of the buffer has filled.
static __always_inline void sent(__u64 size)
{
	__u64 waiting = bpf_ringbuf_query(&events, 0 /* BPF_RB_AVAIL_DATA */);
	if (waiting >= EVENT_BYTES / 8 && waiting % (EVENT_BYTES / 8) < size + 16)
		wake();
}
