// A C++ program with overloads, templates and exceptions, for static analysis.
#include <iostream>
#include <map>
#include <stdexcept>
#include <string>

#define APART __attribute__((noipa))

namespace shop {

APART void audit(int cents) { std::cout << "charged cents: " << cents << '\n'; }

APART void reject(const std::string &card) {
	if (card.empty()) {
		throw std::runtime_error("the card was declined");
	}
}

struct Till {
	APART void pay(int cents) { audit(totals["cash"] += cents); }
	APART void pay(const std::string &card) { reject(card + card); }
	std::map<std::string, int> totals;
};

} // namespace shop

int main(int argc, char **argv) {
	shop::Till till;
	till.pay(argc);
	till.pay(argv[0]);
}
