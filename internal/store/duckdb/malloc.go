package duckdb

// DuckDB runs on whichever thread calls it, and glibc gives each thread an arena that
// keeps what was freed there. With a single one, a daemon's resident size goes back to
// where it was after a large query. The limit must be set before Go starts its threads.

/*
#include <malloc.h>

__attribute__((constructor)) static void use_one_arena(void) { mallopt(M_ARENA_MAX, 1); }
*/
import "C"
