static volatile int total;

static inline __attribute__((always_inline)) void c_add(int n) {
	total += n;
}

int c_sum(int n) {
	while (n > 0)
		c_add(n--);
	return total;
}
