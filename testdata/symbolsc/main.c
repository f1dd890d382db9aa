// A C program, or a library, with nested inlining and a function of two names.
#include <stdlib.h>

#define INLINE static inline __attribute__((always_inline))

volatile int counter;

INLINE void inner(int n) {
	counter += n;
}

INLINE void middle(int n) {
	inner(n);
	if (counter < 0)
		abort();
	inner(n * 3);
}

__attribute__((noinline)) int work(int n) {
	for (int i = 0; i < n; i++)
		middle(i);
	return counter;
}

int __work(int n) __attribute__((alias("work")));

int main(int argc, char **argv) {
	return work(argc) + 1;
}
