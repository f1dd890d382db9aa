// Prints stacks in the format that internal/unwind's tests read.
#include <execinfo.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>

// DWARF numbers. G is where Go code keeps its goroutine.
#ifdef __x86_64__
enum { SP = 7, G = 14, LR = 16 };
#else
enum { SP = 31, G = 28, LR = 30 };
#endif

struct registers {
	uint64_t pc, values[32];
};

static struct registers registers_of(ucontext_t *context) {
	mcontext_t *m = &context->uc_mcontext;
#ifdef __x86_64__
	struct registers r = {m->gregs[REG_RIP]};
	const int order[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP,
		REG_R8, REG_R9, REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
	for (int i = 0; i < 16; i++)
		r.values[i] = m->gregs[order[i]];
#else
	struct registers r = {m->pc};
	memcpy(r.values, m->regs, sizeof m->regs);
	r.values[SP] = m->sp;
#endif
	return r;
}

static void print_sample(const char *scene, const struct registers *r, const char *stack, size_t size) {
	printf("sample %s\nregisters %lx", scene, r->pc);
	for (int i = 0; i < 32; i++)
		printf(" %lx", r->values[i]);
	printf("\nstack ");
	for (size_t i = 0; i < size; i++) {
		putchar_unlocked("0123456789abcdef"[stack[i] >> 4 & 15]);
		putchar_unlocked("0123456789abcdef"[stack[i] & 15]);
	}
	printf("\n");
}

// print_backtrace prints the frames from the one at first outwards.
static void print_backtrace(const char *label, uint64_t first) {
	void *pcs[256];
	printf("%s", label);
	for (int i = 0, n = backtrace(pcs, 256), seen = 0; i < n; i++)
		if ((seen |= (uint64_t)pcs[i] == first))
			printf(" %lx", (uint64_t)pcs[i]);
	printf("\n");
}

static void print_maps(void) {
	char line[4096];
	FILE *maps = fopen("/proc/self/maps", "r");
	while (fgets(line, sizeof line, maps))
		printf("map %s", line);
	fclose(maps);
	fflush(stdout);
}
