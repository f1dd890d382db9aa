// Stackscgo burns CPU in C, and in Go called back from C. It ends with its input.
package main

// void burn_in_c(void);
// void call_back(void);
import "C"

import (
	"fmt"
	"io"
	"os"
)

var sink uint64

//export calledBack
func calledBack() {
	for {
		sink++
	}
}

func callsC()    { C.burn_in_c() }
func callsBack() { C.call_back() }

func main() {
	go callsC()
	go callsBack()
	fmt.Println("ready")
	io.Copy(io.Discard, os.Stdin)
}
