// Loads and unloads code on request, and answers each line with an address:
//   open PATH, close, find SYMBOL (in the library, or else anywhere), vdso SYMBOL,
//   jit (a page of anonymous code), chroot DIR
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int main(void) {
	char line[4096];
	void *library = NULL;
	setvbuf(stdout, NULL, _IOLBF, 0);
	puts("ready");
	while (fgets(line, sizeof line, stdin)) {
		char *command = strtok(line, " \n"), *argument = strtok(NULL, "\n");
		void *answer = NULL;
		if (strcmp(command, "open") == 0) {
			if (!(answer = library = dlopen(argument, RTLD_NOW)))
				abort();
		} else if (strcmp(command, "close") == 0) {
			dlclose(library);
			library = NULL;
		} else if (strcmp(command, "find") == 0) {
			answer = dlsym(library, argument);
		} else if (strcmp(command, "vdso") == 0) {
			answer = dlsym(dlopen("linux-vdso.so.1", RTLD_NOW | RTLD_NOLOAD), argument);
		} else if (strcmp(command, "jit") == 0) {
			answer = mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		} else if (strcmp(command, "chroot") != 0 || chroot(argument) != 0) {
			abort();
		}
		printf("%lu\n", (unsigned long)answer);
	}
}
