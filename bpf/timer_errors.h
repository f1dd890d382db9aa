// SPDX-License-Identifier: MIT OR GPL-2.0-only

// The errors that Go functions return.
#pragma once

#include "timer_state.h"

static __always_inline void read_error(struct error_value *error, __u64 itab, __u64 data)
{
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

// log_failure wakes nobody. The cost of the hits does, long before the ring is full.
static __always_inline void log_failure(struct hit *h, __u64 start, __u64 itab, __u64 data)
{
	struct failure *failure = bpf_ringbuf_reserve(&failures, sizeof(*failure), 0);
	if (!failure) {
		add(lost_failures, 1);
		return;
	}
	failure->function = h->function;
	failure->goid = user_word(h->key.g + target.g_goid);
	failure->parent = settings.g_parent ? user_word(h->key.g + settings.g_parent) : 0;
	failure->start = start;
	failure->end = h->now;
	read_error(&failure->error, itab, data);
	bpf_ringbuf_submit(failure, BPF_RB_NO_WAKEUP);
}
