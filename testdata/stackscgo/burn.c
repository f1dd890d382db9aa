#include "_cgo_export.h"

// Thread-local data of C's own moves the slot in which Go keeps g.
static __thread volatile unsigned long counters[8];

void burn_in_c(void)
{
	for (;;)
		counters[3]++;
}

void call_back(void)
{
	calledBack();
}
