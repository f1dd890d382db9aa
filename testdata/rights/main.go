// Rights is a target whose argument names what it does to its own credentials:
//
//	plain       nothing
//	connect     nothing, but connects to the socket that follows
//	dumpable    allows core dumps and tracing
//	undumpable  forbids core dumps and tracing
//	saved       as root, becomes user 65534 but keeps root as its saved uid
//	group       as root, becomes user 65534 but keeps root as its saved gid
//	thread      as root, becomes user 65534 in its first thread alone
//	dropped     as root, becomes user 65534 wholly
//
// The last four make themselves dumpable again, so that only their ids tell.
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"time"
)

const nobody = 65534

// main stays on the first thread, which is the one that /proc/PID describes.
func init() { runtime.LockOSThread() }

func main() {
	dumpable := uintptr(1)
	switch os.Args[1] {
	case "connect":
		fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
		check(err)
		check(syscall.Connect(fd, &syscall.SockaddrUnix{Name: os.Args[2]}))
	case "undumpable":
		dumpable = 0
	case "saved":
		check(syscall.Setresgid(nobody, nobody, nobody))
		check(syscall.Setresuid(nobody, nobody, 0))
	case "group":
		check(syscall.Setresgid(nobody, nobody, 0))
		check(syscall.Setresuid(nobody, nobody, nobody))
	case "thread":
		check(syscall.Setresgid(nobody, nobody, nobody))
		_, _, _ = syscall.RawSyscall(syscall.SYS_SETRESUID, nobody, nobody, nobody)
	case "dropped":
		check(syscall.Setresgid(nobody, nobody, nobody))
		check(syscall.Setresuid(nobody, nobody, nobody))
	}
	if os.Args[1] != "plain" {
		_, _, _ = syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_DUMPABLE, dumpable, 0)
	}
	go func() {
		for {
			work()
		}
	}()
	fmt.Println("ready")
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		fmt.Println(os.Geteuid())
	}
}

//go:noinline
func work() { time.Sleep(10 * time.Millisecond) }

func check(err error) {
	if err != nil {
		panic(err)
	}
}
