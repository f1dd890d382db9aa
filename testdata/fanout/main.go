// Fanout is a service whose work is done by goroutines that it starts and waits
// for. It answers each line on standard input with JSON, and ends with its input.
//
//	clocks    nanoseconds of each function's waits, by the child that had them
//	serve     start the clients of its HTTP server
//	requests  the requests that ended since it was last asked, and those in flight
package main

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"os"
)

var (
	workers = flag.Int("workers", 2, "goroutines that run each kind of fan-out, or clients")
	compute = flag.Bool("compute", false, "fan out to children that compute")
	server  = flag.Bool("server", false, "serve HTTP instead")
	idle    = flag.Int("idle", 0, "goroutines that wait for ever")
)

var (
	jobs  = []func(){byGroup, byErrgroup, byChannel, byGrandchild}
	never = make(chan bool)
)

func park() {
	for i := 0; i < *idle; i++ {
		go func() { <-never }()
	}
}

func main() {
	flag.Parse()
	park()
	if *compute {
		jobs = []func(){byComputing}
	}
	for i := 0; i < *workers && !*server; i++ {
		for _, job := range jobs {
			go repeat(job)
		}
	}

	fmt.Println("ready")
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		mu.Lock()
		var reply interface{} = clocks
		switch input.Text() {
		case "serve":
			serve()
		case "requests":
			reply = takeRequests()
		}
		json.NewEncoder(os.Stdout).Encode(reply)
		mu.Unlock()
	}
}
