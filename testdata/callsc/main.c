// A C program with one call of each kind, for static analysis.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define APART __attribute__((noipa))

APART int leaf(int n) { return n * 3 + 1; }

APART int tail(int n) { return leaf(n + 2); }

APART int tail_import(const char *path) { return unlink(path); }

APART int recurse(int n) { return n < 2 ? leaf(n) : recurse(n - 1) ^ recurse(n - 2); }

static inline __attribute__((always_inline)) int inlined(int n) {
	puts("reserving stock");
	return leaf(n) + 1; // the line of this call is checked
}

APART int outer(int n) { return inlined(n) * 2; }

APART __attribute__((cold)) void complain(const char *what) { fprintf(stderr, "giving up: %s\n", what); }

// The unlikely arm becomes split.cold.
APART int split(int n) {
	if (n == 12345) {
		complain("the ledger is unbalanced");
		abort();
	}
	return leaf(n) + 1;
}

// On arm64 the page of the text is computed once, before the loop.
APART void loop(int n) {
	for (int i = 0; i < n; i++) {
		printf(leaf(i) & 1 ? "odd item %d\n" : "even item %d\n", i);
	}
}

APART void *worker(void *arg) { return arg; }

APART int by_value(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

APART void hand_over(int *items, int count) {
	pthread_t thread;
	pthread_create(&thread, NULL, worker, items);
	qsort(items, count, sizeof *items, by_value);
	pthread_join(thread, NULL);
}

int (*hook)(int) = leaf;

// The hook may have been changed, so this is no direct call.
APART int via_variable(int n) { return hook(n) + 1; }

int main(int argc, char **argv) {
	int items[] = {3, argc, 1};
	hand_over(items, 3);
	loop(argc);
	return tail(argc) + recurse(argc) + outer(argc) + split(argc) + via_variable(argc) + (argc > 99 && tail_import(argv[1]));
}
