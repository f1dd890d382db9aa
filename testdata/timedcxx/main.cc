// A target for timing C++. Every odd call throws.
#include <stdexcept>
#include <string>

#include "../timedc/harness.h"

namespace shop {

struct Store {
	virtual int fetch(int i) = 0;
};

struct Disk : Store {
	APART int fetch(int i) override
	{
		if (i & 1)
			throw std::runtime_error("odd");
		return nap(i) + 1;
	}
};

// An exception passes through a destructor here.
APART int unwinds(Store &store, int i)
{
	std::string text(100 + i, 'x');
	return store.fetch(i) + text[i];
}

APART int forwards(Store &store, int i) { return store.fetch(i); }

APART int catches(Store &store, int i)
{
	try {
		return store.fetch(i) + 1;
	} catch (const std::exception &) {
		return nap(i) + 2;
	}
}

APART int overloaded(double x) { return nap(x) + 1; }
APART int overloaded(int i) { return overloaded(i + 0.5); }

} // namespace shop

static void run_throws(int n)
{
	shop::Disk disk;
	for (int i = 0; i < n; i++) {
		try {
			shop::unwinds(disk, i);
		} catch (...) {
		}
		try {
			shop::forwards(disk, i);
		} catch (...) {
		}
		shop::catches(disk, i);
		shop::overloaded(i);
		shop::overloaded(1.0);
	}
}

int main()
{
	const workload workloads[] = {{"throws", run_throws}, {}};
	return serve(workloads);
}
