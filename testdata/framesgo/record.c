#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "../frames/record.h"
#include "_cgo_export.h"

// The start of runtime.g. Before Go 1.25 a word that is zero precedes sched.lr.
struct g {
	uint64_t lo, hi, guards[2], panic, defer;
	struct g **m; // begins with g0
	uint64_t sp, pc, g, ctxt, lr[2];
};

enum { SAMPLES = 1500, ROOM = 4096 };

static struct {
	struct registers registers;
	char stack[ROOM];
} samples[SAMPLES];
static volatile int taken;
static struct g *worker;
static pthread_t worker_thread;
static uint64_t near; // an address on the worker's stack
static volatile int sink;

static void on_signal(int number, siginfo_t *info, void *context) {
	struct registers r = registers_of(context);
	struct g *g = (struct g *)r.values[G];
	uint64_t sp = r.values[SP];
	if (taken == SAMPLES || near - sp > ROOM || sp < g->lo || g->hi - sp > ROOM)
		return;
	worker = g;
	samples[taken].registers = r;
	memcpy(samples[taken].stack, (char *)sp, g->hi - sp);
	taken++;
}

void enrol(uintptr_t on_stack) {
	near = on_stack;
	worker_thread = pthread_self();
	sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK}, NULL);
}

void print_running(void) {
	for (int tries = 0; taken < SAMPLES && tries < 1000 * SAMPLES; tries++) {
		pthread_kill(worker_thread, SIGUSR1);
		usleep(20);
	}
	for (int i = 0; i < taken; i++) {
		struct registers *r = &samples[i].registers;
		print_sample("running", r, samples[i].stack, worker->hi - r->values[SP]);
	}
}

static struct registers saved(struct g *g) {
	struct registers r = {g->pc};
	r.values[SP] = g->sp;
	r.values[LR] = g->lr[0] ? g->lr[0] : g->lr[1];
	return r;
}

// print_resting prints the worker's stack, unless that has run meanwhile.
int print_resting(char *scene, uintptr_t progress) {
	char stack[ROOM];
	uint64_t before = *(volatile uint64_t *)progress;
	struct registers r = saved(worker);
	uint64_t size = worker->hi - r.values[SP];
	if (size > ROOM)
		return 0;
	memcpy(stack, (char *)r.values[SP], size);
	__sync_synchronize();
	if (worker->sp != r.values[SP] || worker->pc != r.pc || *(volatile uint64_t *)progress != before)
		return 0;
	print_sample(scene, &r, stack, size);
	return 1;
}

void print_truth(uintptr_t *pcs, int n) {
	printf("truth");
	for (int i = 0; i < n; i++)
		printf(" %lx", pcs[i]);
	printf("\n");
}

static char *outer_frame;

static void on_trap(int number, siginfo_t *info, void *context) {
	struct registers r = registers_of(context);
	print_sample("in-c", &r, (char *)r.values[SP], outer_frame + 256 - (char *)r.values[SP]);
	print_backtrace("truth", r.pc);
}

__attribute__((noipa)) static void call_back(int size) {
	// With alloca, this frame is found by the frame pointer that crosscall2 saved.
	volatile char *p = alloca(size);
	p[0] = 1;
	calledBack();
	sink += p[0];
}

void outer_c(void) {
	outer_frame = __builtin_frame_address(0);
	call_back(40);
	sink++;
}

// inner_c runs in the callback.
void inner_c(void) {
	sigaction(SIGUSR2, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
	raise(SIGUSR2);
	sink++;
}

void finish(void) { print_maps(); }
