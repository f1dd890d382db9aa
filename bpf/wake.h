// SPDX-License-Identifier: MIT OR GPL-2.0-only

// Counters that user space reads, and a way to make it look at them now.
#pragma once

#include "kernel.h"

#define add(counter, n) __sync_fetch_and_add(&(counter), n)

// wakeups carries no data.
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 64 << 10);
} wakeups SEC(".maps");

static __always_inline void wake(void)
{
	__u64 nothing = 0;
	bpf_ringbuf_output(&wakeups, &nothing, sizeof(nothing), BPF_RB_FORCE_WAKEUP);
}
