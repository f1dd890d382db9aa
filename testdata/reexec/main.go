// Reexec prints the address of its main function. Each line of input names a
// program for it to execute, and it ends with its input.
package main

import (
	"bufio"
	"fmt"
	"os"
	"reflect"
	"syscall"
)

func main() {
	fmt.Println(reflect.ValueOf(main).Pointer())
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		panic(syscall.Exec(input.Text(), os.Args, os.Environ()))
	}
}
