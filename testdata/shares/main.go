// Shares is a service that times its own callees. Each line on standard input
// makes it print the totals so far as JSON: nanoseconds by caller, then by
// callee, with the caller's whole time under "". It ends with its input.
package main

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

var (
	workers = flag.Int("workers", 10, "goroutines that call handle in a loop")
	idle    = flag.Int("idle", 0, "goroutines that wait for ever")
	brief   = flag.Bool("brief", false, "start a new goroutine for each call")
)

type edge struct{ caller, callee string }

var totals = map[edge]*int64{}

func clock(caller, callee string) *int64 {
	totals[edge{caller, callee}] = new(int64)
	return totals[edge{caller, callee}]
}

var (
	handleAll    = clock("main.handle", "")
	handleFetch  = clock("main.handle", "main.(*remote).Fetch")
	handleLock   = clock("main.handle", "main.contend")
	handleNap    = clock("main.handle", "main.nap")
	handleBlock  = clock("main.handle", "main.block")
	handleLeaf   = clock("main.handle", "main.leaf")
	handleInline = clock("main.handle", "main.inlined")
	handleShared = clock("main.handle", "main.shared")
	auditAll     = clock("main.audit", "")
	auditShared  = clock("main.audit", "main.shared")
	auditNap     = clock("main.audit", "main.nap")
)

// lap adds the time since start to a clock, and returns the time now.
//
//go:noinline
func lap(total *int64, start time.Time) time.Time {
	now := time.Now()
	atomic.AddInt64(total, int64(now.Sub(start)))
	return now
}

// about returns between half and one and a half times ms milliseconds, so that
// the workers do not fall into step.
func about(ms float64) time.Duration {
	return time.Duration(ms * (0.5 + rand.Float64()) * float64(time.Millisecond))
}

type fetcher interface{ Fetch() }

type remote struct{ conn net.Conn }

func (r *remote) Fetch() {
	var b [1]byte
	if _, err := r.conn.Write(b[:]); err != nil {
		panic(err)
	}
	if _, err := r.conn.Read(b[:]); err != nil {
		panic(err)
	}
}

func serve(conn net.Conn) {
	var b [1]byte
	for {
		if _, err := conn.Read(b[:]); err != nil {
			return
		}
		time.Sleep(about(14))
		conn.Write(b[:])
	}
}

var contended sync.Mutex

// hog holds the lock most of the time.
func hog() {
	for {
		contended.Lock()
		time.Sleep(about(12))
		contended.Unlock()
		time.Sleep(time.Millisecond)
	}
}

//go:noinline
func contend() {
	contended.Lock()
	contended.Unlock()
}

//go:noinline
func nap() { time.Sleep(about(6)) }

//go:noinline
func block() {
	left := syscall.NsecToTimespec(int64(about(5)))
	for syscall.Nanosleep(&left, &left) == syscall.EINTR {
	}
}

// leaf has no frame, so a walk of frame pointers skips its caller.
//
//go:noinline
func leaf(x uint64) uint64 {
	for i := 0; i < 1_300_000; i++ {
		x = x*6364136223846793005 + 1
	}
	return x
}

func inlined(x uint64) uint64 {
	for i := 0; i < 1_000_000; i++ {
		x = x*2862933555777941757 + 3
	}
	return x
}

//go:noinline
func shared(d time.Duration) { time.Sleep(d) }

var sink uint64

//go:noinline
func handle(f fetcher) {
	start := time.Now()
	f.Fetch()
	t := lap(handleFetch, start)
	contend()
	t = lap(handleLock, t)
	nap()
	t = lap(handleNap, t)
	block()
	t = lap(handleBlock, t)
	x := leaf(1)
	t = lap(handleLeaf, t)
	x = inlined(x)
	t = lap(handleInline, t)
	shared(about(2))
	lap(handleShared, t)
	atomic.AddUint64(&sink, x)
	lap(handleAll, start)
}

//go:noinline
func audit() {
	start := time.Now()
	shared(about(24))
	t := lap(auditShared, start)
	nap()
	lap(auditNap, t)
	lap(auditAll, start)
}

func work(f fetcher) {
	for !*brief {
		handle(f)
	}
	for done := make(chan bool); ; <-done {
		go func() {
			handle(f)
			done <- true
		}()
	}
}

func main() {
	flag.Parse()
	never := make(chan bool)
	for i := 0; i < *idle; i++ {
		go func() { <-never }()
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	go hog()
	for i := 0; i < *workers; i++ {
		client, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			panic(err)
		}
		server, err := listener.Accept()
		if err != nil {
			panic(err)
		}
		go serve(server)
		go work(&remote{client})
		go func() {
			for {
				audit()
			}
		}()
	}

	fmt.Println("ready")
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		profileSelf(input.Text())
		report := map[string]map[string]int64{}
		for e, total := range totals {
			if report[e.caller] == nil {
				report[e.caller] = map[string]int64{}
			}
			report[e.caller][e.callee] = atomic.LoadInt64(total)
		}
		json.NewEncoder(os.Stdout).Encode(report)
	}
}
