package store

// #include <malloc.h>
import "C"

// releaseMemory gives back to the kernel what DuckDB has freed. glibc keeps it
// in an arena for each thread, and transactions run on any of Go's threads, so a
// daemon would otherwise come to hold its peak several times over.
func releaseMemory() { C.malloc_trim(0) }
