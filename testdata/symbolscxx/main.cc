// Functions that are both inlined and called, with and without linkage names.
#include <cstdio>

#include "shop.h"

volatile int counter;

namespace shop {
namespace {
struct Till {
	static INLINE int ring(int n) { return counter += n; }
};

template <typename T> INLINE void audit(T n) { counter ^= n; }
} // namespace

extern "C" INLINE int plain(int n) { return counter -= n; }

int (*volatile ringing)(int) = Till::ring;

OUTLINE int checkout(int n) {
	auto discount = [](int by) __attribute__((always_inline)) { return counter *= by; };
	auto called = &decltype(discount)::operator();
	volatile auto hidden = called;
	audit<long>(n);
	return Till::ring(n) + plain(n) + discount(n) + (discount.*hidden)(n) + Cart<int>{{n, counter}}.total();
}
} // namespace shop

int main(int argc, char **) {
	std::puts(shop::receipt(shop::checkout(argc) + shop::pay(argc) + shop::pay(0.5 * argc)).c_str());
}
