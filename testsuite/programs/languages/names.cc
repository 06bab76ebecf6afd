#include <string>

#define PROBED __attribute__((noipa))

namespace shop {
struct Cart {
	long total = 0;
	static long made;
	PROBED void add(int count) { total += count; }
	PROBED void add(const std::string &name) { total += name.size(); }
};
long Cart::made = 12;

struct Shelf {
	long total = 0;
	PROBED void add(int count) { total -= count; }
};

template <typename T> PROBED T twice(T value) { return value + value; }
}

int main()
{
	shop::Cart cart;
	shop::Shelf shelf;

	cart.add(3);
	cart.add("tea");
	cart.add("a name that does not fit in the object");
	shelf.add(4);
	return shop::twice(1) + shop::twice(2L) - 6;
}
