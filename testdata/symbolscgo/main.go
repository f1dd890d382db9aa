// Symbolscgo has Go, C and C++ compilation units.
package main

// int c_sum(int);
// int cxx_area(int);
import "C"

import "os"

func main() {
	n := C.int(len(os.Args))
	println(C.c_sum(n), C.cxx_area(n))
}
