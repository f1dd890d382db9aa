#include <unistd.h>

static volatile unsigned long sink;

__attribute__((noipa)) static void rest_in_c(void)
{
	usleep(3000);
	sink++; // so that the call above is not a jump
}

__attribute__((noipa)) static void work_in_c(void)
{
	for (int i = 0; i < 1000000; i++)
		sink++;
}

void alternate_in_c(void)
{
	for (;;) {
		rest_in_c();
		work_in_c();
	}
}

void block_in_c(void)
{
	for (;;)
		pause();
}
