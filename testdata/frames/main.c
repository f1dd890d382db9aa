// Prints its own registers and stack in awkward places, each time beside what
// glibc's backtrace() makes of them.
#define _GNU_SOURCE
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "record.h"

#define KEEP __attribute__((noipa))

static const char *scene;
static __thread char *stack_top;
static volatile int sink;

static void on_trap(int number, siginfo_t *info, void *context) {
	struct registers r = registers_of(context);
	print_sample(scene, &r, (char *)r.values[SP], stack_top - (char *)r.values[SP]);
	print_backtrace("truth", r.pc);
}

KEEP static void sample(void) {
	raise(SIGTRAP);
	sink++;
}

KEEP static void with_alloca(void (*next)(void), int size) {
	volatile char *p = alloca(size);
	p[0] = 1;
	next();
	sink += p[0];
}

// With both an over-aligned local and alloca, gcc for amd64 finds the CFA by an
// expression.
KEEP static void realigned(void (*next)(void), int size) {
	volatile char aligned[64] __attribute__((aligned(64)));
	volatile char *p = alloca(size);
	aligned[0] = p[0] = 1;
	with_alloca(next, size);
	sink += aligned[0] + p[0];
}

KEEP static void recurse(int depth) {
	depth ? recurse(depth - 1) : realigned(sample, 100);
	sink++;
}

static int compare(const void *a, const void *b) {
	sample();
	return sink & 1;
}

KEEP static void on_signal(int number) {
	realigned(sample, 40);
	sink++;
}

static void *thread(void *unused) {
	pthread_attr_t attr;
	void *low;
	size_t size;
	pthread_getattr_np(pthread_self(), &attr);
	pthread_attr_getstack(&attr, &low, &size);
	stack_top = (char *)low + size;
	recurse(2);
	return NULL;
}

KEEP __attribute__((noreturn)) static void never_returns(void) {
	sample();
	print_maps();
	exit(0);
}

KEEP static void ends_in_a_call(void) { never_returns(); }

#ifndef NO_ASSEMBLY
#include "assembly.h"

KEEP static void called_from_assembly(void) {
	sample();
	sink++;
}

// through calls code that has no rules, at which backtrace() stops. The rest of
// the truth is taken beforehand.
KEEP static void through(const char *name, void (*code)(void (*)(void))) {
	print_backtrace("callers", (uint64_t)__builtin_return_address(0));
	scene = name;
	code(called_from_assembly);
	sink++;
}

KEEP static void through_unframed(void) {
	through("unframed", unframed);
	sink++;
}

static void without_rules(void) {
	through("framed", framed);
	char *jit = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memcpy(jit, framed, framed_end - (char *)framed);
	__builtin___clear_cache(jit, jit + 4096);
	through("jit", (void (*)(void (*)(void)))jit);
	// The frame pointer is then with_alloca's, two frames further out.
	with_alloca(through_unframed, 16);
}
#endif

#ifdef __x86_64__
KEEP static void nothing(void) {}

// stepped traps after every instruction: of prologues and epilogues, of a PLT
// stub, and of the dynamic linker as it binds that.
KEEP static void stepped(void) {
	scene = "stepped";
	// The handler returns with the flags as they were.
	raise(SIGUSR2);
	with_alloca(nothing, 24);
	sink += getppid();
	raise(SIGUSR2);
	sink++;
}

static void toggle_stepping(int number, siginfo_t *info, void *context) {
	((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] ^= 0x100;
}
#endif

int main(int argc, char **argv) {
	stack_top = (char *)argv;
	void *warm[1];
	backtrace(warm, 1); // loads libgcc
	sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);

	scene = "recursion";
	recurse(20);

	scene = "callback";
	qsort((int[]){2, 1}, 2, sizeof(int), compare);

	scene = "thread";
	pthread_t id;
	pthread_create(&id, NULL, thread, NULL);
	pthread_join(id, NULL);

#ifdef __x86_64__
	// On arm64 the trampoline is in no file that a test could read afterwards.
	scene = "signal";
	signal(SIGUSR1, on_signal);
	raise(SIGUSR1);
	sigaction(SIGUSR2, &(struct sigaction){.sa_sigaction = toggle_stepping, .sa_flags = SA_SIGINFO}, NULL);
	stepped();
#endif
#ifndef NO_ASSEMBLY
	scene = "bare-signal";
	install_bare_handler(SIGUSR1, on_signal);
	raise(SIGUSR1);
	without_rules();
#endif
	scene = "noreturn";
	ends_in_a_call();
}
