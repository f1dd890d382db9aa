package main

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// child is another process of this binary. It lives as long as its standard
// input is open, and the kernel closes that pipe however the parent dies.
type child struct {
	stdin  io.Writer
	stdout *bufio.Scanner
}

// volumeInChild is where a child finds the file that it was handed.
const volumeInChild = "/proc/self/fd/3"

func startChild(volume *os.File, args ...string) child {
	// Under this name a child is not taken for the service.
	cmd := exec.Command("/proc/self/exe", args...)
	cmd.Stderr, cmd.ExtraFiles = os.Stderr, []*os.File{volume}
	c := child{must(cmd.StdinPipe()), bufio.NewScanner(must(cmd.StdoutPipe()))}
	if err := cmd.Start(); err != nil {
		log.Fatal(err)
	}
	go cmd.Wait()
	return c
}

func (c child) line() string {
	if !c.stdout.Scan() {
		log.Fatal("a child process has ended")
	}
	return c.stdout.Text()
}

// runUpstream plays the remote services, and a backup that keeps locking the volume.
func runUpstream() {
	mux := http.NewServeMux()
	for path, delay := range map[string]time.Duration{"/v1/risk": 45, "/v1/charges": 40, "/v2/charges": 190} {
		mux.HandleFunc(path, func(http.ResponseWriter, *http.Request) { time.Sleep(delay * time.Millisecond) })
	}
	fmt.Println(serve(mux))
	go func() {
		for volume := must(os.Open(volumeInChild)); ; time.Sleep(20 * time.Millisecond) {
			syscall.Flock(int(volume.Fd()), syscall.LOCK_EX)
			time.Sleep(290 * time.Millisecond)
			syscall.Flock(int(volume.Fd()), syscall.LOCK_UN)
		}
	}()
	io.Copy(io.Discard, os.Stdin)
}
