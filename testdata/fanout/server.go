package main

import (
	"fmt"
	"io"
	"math/rand"
	"net"
	"net/http"
	"runtime"
	"sync"
	"syscall"
	"time"
	"unsafe"
)

// request has times of CLOCK_MONOTONIC. To is 0 while it is in flight.
type request struct {
	Goroutine uint64
	Path      string
	From, To  int64
}

var requests []*request

func takeRequests() []*request {
	all := requests
	requests = nil
	for _, r := range all {
		if r.To == 0 {
			requests = append(requests, r)
		}
	}
	return all
}

func monotonic() int64 {
	var now syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, 1, uintptr(unsafe.Pointer(&now)), 0)
	return now.Nano()
}

func logged(w http.ResponseWriter, req *http.Request) {
	r, header := &request{Path: req.URL.Path}, make([]byte, 32)
	fmt.Sscanf(string(header[:runtime.Stack(header, false)]), "goroutine %d", &r.Goroutine)
	mu.Lock()
	r.From, requests = monotonic(), append(requests, r)
	mu.Unlock()
	handle(r.Path)
	mu.Lock()
	r.To = monotonic()
	mu.Unlock()
}

var pool sync.Once

// handle serves every endpoint, so no stack says which a request is for until
// it reaches a function of that endpoint's own.
//
//go:noinline
func handle(path string) {
	switch path {
	case "/read":
		pool.Do(func() { go bystander() })
		render()
		nap(8)
	case "/write":
		encode()
		nap(16)
		g := &group{}
		g.Go(func() {
			inner := &group{}
			inner.Go(replicate)
			inner.Wait()
		})
		g.Wait()
	default:
		hang()
	}
}

//go:noinline
func nap(ms float64) { time.Sleep(about(ms)) }

//go:noinline
func render() { spin(about(3)) }

//go:noinline
func encode() { spin(about(1)) }

//go:noinline
func replicate() {
	spin(about(1))
	time.Sleep(about(15))
}

//go:noinline
func hang() {
	g := &group{}
	g.Go(stuck)
	g.Wait()
}

//go:noinline
func stuck() { <-never }

func serve() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	go http.Serve(listener, http.HandlerFunc(logged))
	client := func(paths ...string) {
		// Each has one connection, whose goroutine serves all its paths.
		c := http.Client{Transport: &http.Transport{}}
		for {
			reply, err := c.Get("http://" + listener.Addr().String() + paths[rand.Intn(len(paths))])
			if err != nil {
				panic(err)
			}
			io.Copy(io.Discard, reply.Body)
			reply.Body.Close()
			time.Sleep(about(float64(*workers)))
		}
	}
	go client("/hang")
	for i := 0; i < *workers; i++ {
		go client("/read", "/write")
	}
}
