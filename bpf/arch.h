// SPDX-License-Identifier: MIT OR GPL-2.0-only

// What requests.c needs to know of the processor.
#pragma once

#include "kernel.h"

static __always_inline __u64 probed_pc(struct pt_regs *regs) { return regs->ip; }
static __always_inline __u64 probed_sp(struct pt_regs *regs) { return regs->sp; }

// go_argument returns one of the first words of the arguments, in the registers
// of Go's internal ABI.
static __always_inline __u64 go_argument(struct pt_regs *regs, __u32 n)
{
	__u64 words[4] = {regs->ax, regs->bx, regs->cx, regs->di};
	return words[n & 3];
}

// outcome is 1 if the jcc with this condition code is about to be taken.
static __always_inline __u64 outcome(struct pt_regs *regs, __u8 condition)
{
	__u64 flags = regs->flags;
	__u64 cf = flags & 1, pf = flags >> 2 & 1, zf = flags >> 6 & 1, sf = flags >> 7 & 1, of = flags >> 11 & 1;
	// Each pair of codes tests one of these; the odd one of the pair negates it.
	__u64 tests = of | cf << 1 | zf << 2 | (cf | zf) << 3 | sf << 4 | pf << 5 | (sf ^ of) << 6 | (zf | (sf ^ of)) << 7;
	return (tests >> (condition >> 1) ^ condition) & 1;
}
