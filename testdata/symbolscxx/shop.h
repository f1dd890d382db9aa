#include <string>
#include <vector>

#define INLINE inline __attribute__((always_inline))
#define OUTLINE __attribute__((noinline))

extern volatile int counter;

namespace shop {
template <typename T> struct Cart {
	std::vector<T> items;

	INLINE T total() const {
		T sum = 0;
		for (T item : items)
			sum += item * counter;
		return sum;
	}
};

int pay(int amount);
int pay(double amount);
std::string receipt(int amount);
} // namespace shop
