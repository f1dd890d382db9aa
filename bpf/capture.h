// SPDX-License-Identifier: MIT OR GPL-2.0-only

// Copying arguments and results. User space compiles a function's types into a
// plan of reads, and later decodes the bytes; nothing here knows a type.
#pragma once

#include "arch.h"

#define CAPTURE_BYTES 2048
#define MAX_FETCH_BYTES 256
#define MAX_FETCHES 48
#define NO_LENGTH 0xffff

// fetch copies target memory into a capture. from, to and length_at are offsets
// in the capture's bytes.
struct fetch {
	__u32 offset; // added to the pointer
	__u16 from;   // where the pointer is
	__u16 to;
	__u16 size;
	// Unless NO_LENGTH, where a count of elements is, which shortens the read.
	__u16 length_at;
	__u32 element_size;
};

struct plan {
	__u64 count;
	struct fetch fetches[MAX_FETCHES];
};

struct capture {
	__u64 failed; // a bit for each fetch
	// The integer registers of Go's ABI, the address of the arguments on
	// the stack, and then what the plan fetched. The slack is for the verifier.
	__u8 bytes[CAPTURE_BYTES + MAX_FETCH_BYTES];
};

static __always_inline __u64 word_at(struct capture *c, __u16 offset)
{
	return *(__u64 *)&c->bytes[offset & (CAPTURE_BYTES - 8)];
}

// run_fetch returns 1 if it fails.
static __always_inline int run_fetch(struct capture *c, const struct fetch *f)
{
	__u64 size = f->size;
	if (f->length_at != NO_LENGTH) {
		__u64 length = word_at(c, f->length_at);
		if (length < size && length * f->element_size < size)
			size = length * f->element_size;
	}
	asm volatile("" : "+r"(size));
	if (size > MAX_FETCH_BYTES)
		return 1;
	return size && bpf_probe_read_user(&c->bytes[f->to & (CAPTURE_BYTES - 1)], size, (void *)(word_at(c, f->from) + f->offset));
}

// begin_capture gives a capture that has been zeroed what its fetches start from.
static __always_inline void begin_capture(struct capture *c, struct pt_regs *regs, __u64 stack_args)
{
	__u64 *words = (__u64 *)c->bytes;
	copy_go_registers(words, regs);
	words[GO_REGISTERS] = stack_args;
}
