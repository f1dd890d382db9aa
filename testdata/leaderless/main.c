// Ends its first thread, and runs on in another until its input is closed.
#include <pthread.h>
#include <stdio.h>

static void *carry_on(void *first)
{
	pthread_join((pthread_t)first, NULL);
	puts("ready");
	fflush(stdout);
	while (getchar() != EOF)
		;
	return NULL;
}

int main(void)
{
	pthread_t other;
	pthread_create(&other, NULL, carry_on, (void *)pthread_self());
	pthread_exit(NULL);
}
