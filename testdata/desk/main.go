// Desk is a small target for the command line's tests. Its argument names what
// it does:
//
//	serve  serves a customer every few milliseconds, and ends with its input
//	doze   serves like that, with next to no computing
//	hot    calls one function as fast as it can, and ends with its input
//	count  calls stamp 300 times, prints its user id, and exits with status 3
//	stay   serves, and prints "terminated" if it gets SIGTERM within a minute
package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"
)

var (
	sink   uint64
	served int64
	rounds = 2_000_000 // of mix
)

// These calls come before main, where only a probe that is there from the start
// can count them.
func init() {
	for i := 0; i < 100; i++ {
		stamp()
	}
}

func main() {
	switch os.Args[1] {
	case "serve":
		go serveAll()
	case "doze":
		rounds /= 20
		go serveAll()
	case "hot":
		go func() {
			for {
				stamp()
			}
		}()
	case "count":
		for i := 0; i < 200; i++ {
			stamp()
		}
		fmt.Println("uid", os.Getuid())
		os.Exit(3)
	case "stay":
		stop := make(chan os.Signal, 1)
		signal.Notify(stop, syscall.SIGTERM)
		go serveAll()
		select {
		case <-stop:
			fmt.Println("terminated")
		case <-time.After(time.Minute):
		}
		return
	}
	fmt.Println("ready")
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		fmt.Println(atomic.LoadInt64(&served))
	}
}

//go:noinline
func stamp() { sink++ }

func serveAll() {
	for n := 0; ; n++ {
		serve(n)
		login("ada", fmt.Sprint("hunter", 2), n) // not a literal, which an index would hold
		larger(n, 1)
		larger("a", "b")
		sink = scale(sink) + scaleByValue(sink)
		renamedByTheTestsOfEscaping()
		atomic.AddInt64(&served, 1)
	}
}

//go:noinline
func serve(n int) {
	lookUp()
	if n%4 == 0 {
		audit()
	}
	sink = mix(sink)
}

//go:noinline
func lookUp() { time.Sleep(12 * time.Millisecond) }

//go:noinline
func audit() { time.Sleep(4 * time.Millisecond) }

// mix exists only inlined, and makes no call that a probe could time.
func mix(x uint64) uint64 {
	for i := 0; i < rounds; i++ {
		x = x*6364136223846793005 + 1
	}
	return x
}

// scale is inlined into serveAll, and also called through scaleByValue.
func scale(x uint64) uint64 { return 3*x + 1 }

var scaleByValue = scale

var errLocked = errors.New("locked \x1b[31m<out>")

// login fails every other time.
//
//go:noinline
func login(user, password string, attempt int) error {
	if sink += uint64(len(user) + len(password)); attempt%2 == 0 {
		return errLocked
	}
	return nil
}

//go:noinline
func larger[T int | string](a, b T) T {
	if a > b {
		return a
	}
	return b
}
