// Waitscgo waits in C: for ever, and between spells of work. It ends with its input.
package main

// #cgo CFLAGS: -O2 -g -fomit-frame-pointer
// void alternate_in_c(void);
// void block_in_c(void);
import "C"

import (
	"fmt"
	"io"
	"os"
)

func alternates() { C.alternate_in_c() }
func blocks()     { C.block_in_c() }

func main() {
	go alternates()
	go blocks()
	fmt.Println("ready")
	io.Copy(io.Discard, os.Stdin)
}
