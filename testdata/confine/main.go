// Confine executes a command as root with only some capabilities, as a container
// runtime does. Its first argument has a bit for each that is kept.
package main

import (
	"log"
	"os"
	"runtime"
	"strconv"
	"syscall"
)

func main() {
	keep, err := strconv.ParseUint(os.Args[1], 10, 64)
	if err != nil {
		log.Fatal(err)
	}
	// The bounding set belongs to a thread.
	runtime.LockOSThread()
	for c := uintptr(0); c < 64; c++ {
		if keep>>c&1 != 0 {
			continue
		}
		if _, _, errno := syscall.Syscall(syscall.SYS_PRCTL, syscall.PR_CAPBSET_DROP, c, 0); errno != 0 && errno != syscall.EINVAL {
			log.Fatal(errno)
		}
	}
	log.Fatal(syscall.Exec(os.Args[2], os.Args[2:], os.Environ()))
}
