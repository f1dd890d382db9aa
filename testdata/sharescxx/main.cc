// Sharescxx is testdata/shares in C++. It loads the library that its argument
// names at the first line of input, and answers each line with its clocks.
#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>

#define APART __attribute__((noipa))

extern "C" unsigned long linked(unsigned long);

namespace shop {

using Clock = std::chrono::steady_clock;
using Compute = unsigned long (*)(unsigned long);

enum { All, Piped, Contend, Await, Nap, Leaf, Inlined, Linked, Loaded, Clocks };
const char *const names[] = {"", "shop::Worker::piped", "shop::Worker::contend", "shop::Worker::await", "shop::Worker::nap",
			     "shop::Worker::leaf", "shop::Worker::inlined", "linked", "loaded"};
std::atomic<long> totals[Clocks];
std::atomic<unsigned long> sink;
std::atomic<Compute> loaded;
std::mutex contended, rounds;
std::condition_variable round_ended;

APART Clock::time_point lap(int clock, Clock::time_point start)
{
	auto end = Clock::now();
	totals[clock] += std::chrono::nanoseconds(end - start).count();
	return end;
}

// The length varies, so that the workers do not fall into step.
void sleep_about(int ms) { std::this_thread::sleep_for(std::chrono::microseconds(ms * (500 + random() % 1000))); }

void hog()
{
	for (;; sleep_about(1)) {
		std::lock_guard<std::mutex> held(contended);
		sleep_about(10);
	}
}

void announce()
{
	for (;; sleep_about(9))
		round_ended.notify_all();
}

struct Worker {
	int there[2], back[2];

	void serve()
	{
		for (char c; read(there[0], &c, 1) == 1 && (sleep_about(8), write(back[1], &c, 1) == 1);)
			;
		abort();
	}

	APART void piped()
	{
		char c = 0;
		if (write(there[1], &c, 1) != 1 || read(back[0], &c, 1) != 1)
			abort();
	}

	APART void contend()
	{
		std::lock_guard<std::mutex>{contended};
		sink++; // so that the unlocking is not a jump
	}

	APART void await()
	{
		std::unique_lock<std::mutex> held(rounds);
		round_ended.wait(held);
	}

	APART void nap()
	{
		sleep_about(6);
		sink++;
	}

	APART unsigned long leaf(unsigned long x)
	{
		for (int i = 0; i < 1000000; i++)
			x = x * 6364136223846793005UL + 1;
		return x;
	}

	__attribute__((always_inline)) unsigned long inlined(unsigned long x)
	{
		for (int i = 0; i < 800000; i++)
			x = x * 2862933555777941757UL + 3;
		return x;
	}

	APART void handle()
	{
		auto start = Clock::now(), t = start;
		piped();
		t = lap(Piped, t);
		contend();
		t = lap(Contend, t);
		await();
		t = lap(Await, t);
		nap();
		t = lap(Nap, t);
		sink = leaf(sink);
		t = lap(Leaf, t);
		sink = inlined(sink);
		t = lap(Inlined, t);
		sink = linked(sink);
		t = lap(Linked, t);
		if (Compute compute = loaded)
			sink = compute(sink);
		totals[All] += std::chrono::nanoseconds(lap(Loaded, t) - start).count();
	}
};

void work()
{
	Worker worker;
	if (pipe(worker.there) || pipe(worker.back))
		abort();
	std::thread([&] { worker.serve(); }).detach();
	for (;;)
		worker.handle();
}

} // namespace shop

int main(int argc, char **argv)
{
	using namespace shop;
	setlinebuf(stdout);
	for (auto function : {hog, announce, work, work, work, work})
		std::thread(function).detach();
	puts("ready");
	for (char line[64]; fgets(line, sizeof line, stdin);) {
		if (!loaded && !(loaded = Compute(dlsym(dlopen(argv[argc - 1], RTLD_NOW), "loaded"))))
			abort();
		for (int i = 0; i < Clocks; i++)
			printf("%s\"%s\":%ld", i ? "," : "{\"shop::Worker::handle\":{", names[i], totals[i].load());
		puts("}}");
	}
	_exit(0); // destructors would wait for the threads
}
