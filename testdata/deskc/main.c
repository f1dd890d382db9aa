// A C program that keeps a processor busy in grind, for a minute at most.
#include <stdio.h>
#include <unistd.h>

volatile unsigned long sink;

__attribute__((noinline)) void grind(void) {
	for (int i = 0; i < 5000000; i++)
		sink++;
}

int main(void) {
	alarm(60);
	puts("ready");
	fflush(stdout);
	for (;;)
		grind();
}
