// The library that timedc opens.
#include <unistd.h>

// It is called through the library's own PLT, and leaves through it too.
__attribute__((noipa)) int library_work(int i) { return usleep(1000); }

int library_entry(int i) { return library_work(i) + 1; }
