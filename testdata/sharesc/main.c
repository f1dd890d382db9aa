// Sharesc is testdata/shares in C. It loads the library that its argument names
// at the first line of input, and answers each line with its clocks.
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noipa))
#define WORKERS 4

unsigned long linked(unsigned long);
static unsigned long (*_Atomic loaded)(unsigned long);

enum { ALL, FETCH, PIPED, CONTEND, NAP, FLUTTER, LEAF, INLINED, LINKED, LOADED, CLOCKS };
static const char *const names[] = {"", "fetch", "piped", "contend", "nap", "flutter", "leaf", "inlined", "linked", "loaded"};
static _Atomic long totals[CLOCKS];
static _Atomic unsigned long sink;

static long now(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000L + t.tv_nsec;
}

APART static long lap(int clock, long start)
{
	long end = now();
	totals[clock] += end - start;
	return end;
}

// The length varies, so that the workers do not fall into step.
static void sleep_about(int ms) { usleep(ms * (500 + random() % 1000)); }

struct ends {
	int in, out;
};

static void *serve(void *arg)
{
	struct ends *ends = arg;
	for (char c; read(ends->in, &c, 1) == 1 && (sleep_about(6), write(ends->out, &c, 1) == 1);)
		;
	abort();
}

static inline __attribute__((always_inline)) void ask(struct ends ends)
{
	char c = 0;
	if (write(ends.out, &c, 1) != 1 || read(ends.in, &c, 1) != 1)
		abort();
}

// These two wait at the same pc and sp.
APART static void fetch(struct ends ends) { ask(ends); }
APART static void piped(struct ends ends) { ask(ends); }

static pthread_mutex_t contended = PTHREAD_MUTEX_INITIALIZER;

static void *hog(void *arg)
{
	for (;; usleep(1000)) {
		pthread_mutex_lock(&contended);
		sleep_about(10);
		pthread_mutex_unlock(&contended);
	}
	return arg;
}

APART static void contend(void)
{
	pthread_mutex_lock(&contended);
	pthread_mutex_unlock(&contended);
	sink++; // so that the call above is not a jump
}

// One nap in sixteen is much longer than a pass of the sampler.
APART static void nap(void)
{
	sleep_about(random() % 16 ? 3 : 60);
	sink++;
}

// These waits are too short to be read from outside.
APART static void flutter(void)
{
	for (int i = 0; i < 30; i++)
		usleep(40);
}

APART static unsigned long leaf(unsigned long x)
{
	for (int i = 0; i < 1000000; i++)
		x = x * 6364136223846793005UL + 1;
	return x;
}

static inline __attribute__((always_inline)) unsigned long inlined(unsigned long x)
{
	for (int i = 0; i < 800000; i++)
		x = x * 2862933555777941757UL + 3;
	return x;
}

APART static void handle(struct ends socket, struct ends pipes)
{
	long start = now(), t = start;
	fetch(socket);
	t = lap(FETCH, t);
	piped(pipes);
	t = lap(PIPED, t);
	contend();
	t = lap(CONTEND, t);
	nap();
	t = lap(NAP, t);
	flutter();
	t = lap(FLUTTER, t);
	sink = leaf(sink);
	t = lap(LEAF, t);
	sink = inlined(sink);
	t = lap(INLINED, t);
	sink = linked(sink);
	t = lap(LINKED, t);
	if (loaded)
		sink = loaded(sink);
	totals[ALL] += lap(LOADED, t) - start;
}

static void start(void *(*function)(void *), void *arg)
{
	pthread_t thread;
	if (pthread_create(&thread, 0, function, arg))
		abort();
}

static void *work(void *arg)
{
	int pair[2], there[2], back[2];
	if (socketpair(AF_UNIX, SOCK_STREAM, 0, pair) || pipe(there) || pipe(back))
		abort();
	struct ends servers[] = {{pair[1], pair[1]}, {there[0], back[1]}};
	start(serve, &servers[0]);
	start(serve, &servers[1]);
	for (;;)
		handle((struct ends){pair[0], pair[0]}, (struct ends){back[0], there[1]});
	return arg;
}

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	start(hog, 0);
	for (int i = 0; i < WORKERS; i++)
		start(work, 0);
	puts("ready");
	for (char line[64]; fgets(line, sizeof line, stdin);) {
		if (!loaded && !(loaded = dlsym(dlopen(argv[argc - 1], RTLD_NOW), "loaded")))
			abort();
		for (int i = 0; i < CLOCKS; i++)
			printf("%s\"%s\":%ld", i ? "," : "{\"handle\":{", names[i], totals[i]);
		puts("}}");
	}
}
