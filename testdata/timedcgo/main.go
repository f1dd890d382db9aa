// Command timedcgo is a target for timing Go and C in one session. It makes as
// many calls as a line of input ends in.
package main

/*
#include <unistd.h>

__attribute__((noipa)) int c_sleeps(void) { return usleep(1000); }
__attribute__((noipa)) int c_entry(void) { return c_sleeps() + 1; }
*/
import "C"

import "fmt"

//go:noinline
func callsC() { C.c_entry() }

func main() {
	fmt.Println("ready")
	for {
		var workload string
		var n int
		if _, err := fmt.Scan(&workload, &n); err != nil {
			return
		}
		for range make([]struct{}, n) {
			callsC()
		}
		fmt.Println("{}")
	}
}
