// A second unit, so that dwz and link-time optimisation have something to share.
#include <stdexcept>

#include "shop.h"

namespace shop {
OUTLINE int pay(int amount) {
	Cart<int> cart{{amount, counter}};
	if (amount < 0)
		throw std::runtime_error("negative");
	return cart.total();
}

OUTLINE int pay(double amount) { return Cart<double>{{amount, 1.0 * counter}}.total(); }

OUTLINE std::string receipt(int amount) { return std::string(amount, '*'); }
} // namespace shop
