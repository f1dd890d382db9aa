// Releases is an HTTP service in two releases, with its own clients. The build tag
// "next" makes the second, in which one small function has become slower by a
// tenth of a request's time. Its argument is the number of clients. It ends with
// its input, or after ten minutes.
package main

import (
	"bufio"
	"fmt"
	"io"
	"math/rand"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"
)

// pause takes ms milliseconds, give or take a fifth.
func pause(ms float64) time.Duration {
	return time.Duration(ms * (0.8 + 0.4*rand.Float64()) * float64(time.Millisecond))
}

//go:noinline
func slowQuery() { time.Sleep(pause(55)) }

//go:noinline
func price() {
	time.Sleep(pause(12))
	lookUpTax()
}

//go:noinline
func render() { time.Sleep(pause(25)) }

func handleOrder(w http.ResponseWriter, _ *http.Request) {
	slowQuery()
	price()
	render()
}

func request(url string) {
	for end := time.Now().Add(10 * time.Minute); time.Now().Before(end); {
		reply, err := http.Get(url)
		if err != nil {
			panic(err)
		}
		io.Copy(io.Discard, reply.Body)
		reply.Body.Close()
	}
	os.Exit(0)
}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	http.HandleFunc("/order", handleOrder)
	go http.Serve(listener, nil)
	clients, _ := strconv.Atoi(os.Args[1])
	http.DefaultTransport.(*http.Transport).MaxIdleConnsPerHost = clients
	for i := 0; i < clients; i++ {
		go request("http://" + listener.Addr().String() + "/order")
	}
	fmt.Println("ready")
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		fmt.Println("null")
	}
}
