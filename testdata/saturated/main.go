// Saturated is an HTTP service that its own clients keep as busy as it can be.
// It answers each line of input with the number of requests served so far, and
// ends with its input or after an hour.
package main

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"
)

const clients = 2

var (
	served int64
	page   = make([]byte, 32<<10)
)

//go:noinline
func sign() [32]byte { return sha256.Sum256(page) }

func handleSignature(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, "%x", sign()) }

func request(url string) {
	for end := time.Now().Add(time.Hour); time.Now().Before(end); atomic.AddInt64(&served, 1) {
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
	http.HandleFunc("/signature", handleSignature)
	go http.Serve(listener, nil)
	for i := 0; i < clients; i++ {
		go request("http://" + listener.Addr().String() + "/signature")
	}
	fmt.Println("ready")
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		fmt.Println(atomic.LoadInt64(&served))
	}
}
