// Faults is a travel agency's API with faults planted in it.
//
//	faults SCENARIO
//
// A scenario puts load on one endpoint and a few decoys. The service starts
// healthy, and answers each line of input with what its load generator has seen
// of that endpoint since the last switch:
//
//	on      switch the scenario's fault on
//	off     switch it off, though a deadlock stays
//	seen    change nothing
//
// It ends with its input, or after five minutes. The load generator and the
// services that it depends on are child processes.
package main

import (
	"bufio"
	"fmt"
	"log"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"time"

	"example.com/faults/fault"
)

const lifetime = 5 * time.Minute

func main() {
	log.SetFlags(0)
	log.SetPrefix("faults: ")
	time.AfterFunc(lifetime, func() { os.Exit(0) })
	switch args := os.Args[1:]; {
	case len(args) == 1 && args[0] == "-upstream":
		runUpstream()
	case len(args) == 3 && args[0] == "-load":
		runLoad(scenarios[args[1]], args[2])
	case len(args) == 1 && scenarios[args[0]].request != "":
		runService(args[0])
	default:
		log.Fatalf("name one scenario of %v", slices.Sorted(maps.Keys(scenarios)))
	}
}

func runService(name string) {
	// The file has no name, so nothing is left behind however the process ends.
	volume := must(os.CreateTemp("", "faults-"))
	os.Remove(volume.Name())
	upstream := startChild(volume, "-upstream")
	app := newApp("http://127.0.0.1:"+upstream.line(), volume)
	app.startJobs()

	port := serve(app.routes())
	load := startChild(volume, "-load", name, port)
	fmt.Println("listening on 127.0.0.1:" + port)
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		switch input.Text() {
		case "on":
			fault.Set(scenarios[name].fault)
		case "off":
			fault.Set(fault.None)
		}
		fmt.Fprintln(load.stdin, input.Text())
		fmt.Println(load.line())
	}
}

// serve answers requests on a loopback port, which it returns.
func serve(handler http.Handler) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go http.Serve(listener, handler)
	return fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
