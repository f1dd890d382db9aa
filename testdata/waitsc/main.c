// Waitsc has threads that wait for ever, each in another way, and does what
// each line of its input says. It ends with its input.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noipa))
// The store keeps the call from being a jump.
#define THREAD(name, body) \
	APART static void *name(void *arg) { body; sink++; return arg; }

static volatile unsigned long sink;
static pthread_mutex_t locks[3] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t both;
static int pair[2], ends[2];
static char byte;

static pthread_t start(void *(*function)(void *), void *arg)
{
	pthread_t thread;
	pthread_attr_t attr;
	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, 1 << 20);
	if (pthread_create(&thread, &attr, function, arg))
		abort();
	return thread;
}

THREAD(in_sleep, sleep(100000))
THREAD(in_deadlock, pthread_mutex_lock(&locks[!arg]); pthread_barrier_wait(&both); pthread_mutex_lock(&locks[!!arg]))
THREAD(in_condition, pthread_mutex_lock(&locks[2]); pthread_cond_wait(&never, &locks[2]))
THREAD(in_socket, sink = read(pair[0], &byte, 1))
THREAD(in_pipe, sink = read(ends[0], &byte, 1))
THREAD(in_epoll, epoll_wait(epoll_create(1), &(struct epoll_event){0}, 1, -1))
THREAD(in_pause, pause())
THREAD(in_join, pthread_join(start(in_sleep, 0), 0))
THREAD(in_fault, sink = *(char *)arg)
THREAD(idle, pause())
THREAD(asks_kernel, for (;;) getppid())
THREAD(brief, usleep(2000))

// unserved_page returns a page whose first fault never ends, or null.
static void *unserved_page(void)
{
	long size = sysconf(_SC_PAGESIZE);
	void *page = mmap(0, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int fd = syscall(SYS_userfaultfd, 0);
	struct uffdio_register range = {{(unsigned long)page, size}, UFFDIO_REGISTER_MODE_MISSING};
	return ioctl(fd, UFFDIO_API, &(struct uffdio_api){UFFD_API}) || ioctl(fd, UFFDIO_REGISTER, &range) ? 0 : page;
}

APART static void bottom(void)
{
	for (;; usleep(500))
		for (int i = 0; i < 500000; i++)
			sink++;
}

// Its frame's size is known only from the frame pointer.
APART static void descend(long depth)
{
	volatile char scratch[8 + depth % 64];
	scratch[0] = 0;
	depth > 1 ? descend(depth - 1) : bottom();
	sink += scratch[0];
}

THREAD(deep, descend((long)arg))

// compute_in spends a number of milliseconds of processor time in a library.
APART static void compute_in(void *library, long ms)
{
	unsigned long (*loaded)(unsigned long) = dlsym(library, "loaded");
	for (clock_t end = clock() + ms * CLOCKS_PER_SEC / 1000; clock() < end;)
		sink = loaded(sink);
}

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	if (socketpair(AF_UNIX, SOCK_STREAM, 0, pair) || pipe(ends) || pthread_barrier_init(&both, 0, 2))
		abort();
	void *(*waits[])(void *) = {in_sleep, in_deadlock, in_condition, in_socket, in_pipe, in_epoll, in_pause, in_join};
	for (size_t i = 0; i < sizeof waits / sizeof *waits; i++)
		start(waits[i], 0);
	start(in_deadlock, &both);
	void *page = unserved_page();
	if (page)
		start(in_fault, page);
	puts(page ? "ready" : "ready without a fault");

	char what[16];
	for (long n; scanf("%15s %ld", what, &n) == 2; puts("{}")) {
		if (!strcmp(what, "idle"))
			while (n--)
				start(idle, 0);
		else if (!strcmp(what, "brief"))
			while (n--)
				pthread_join(start(brief, 0), 0);
		else if (!strcmp(what, "deep"))
			start(deep, (void *)n);
		else if (!strcmp(what, "kernel"))
			start(asks_kernel, 0);
		else if (!strcmp(what, "load"))
			compute_in(dlopen(argv[argc - 1], RTLD_NOW), n);
	}
}
