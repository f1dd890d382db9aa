// Command payment is the last of three services, and the slow one. The time is in
// screenForFraud, whatever the other functions' names suggest.
package main

import (
	"flag"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"example.com/fleet/service"
)

var screened atomic.Int64

var screening = flag.Duration("screening", 40*time.Millisecond, "how long screenForFraud takes")

func main() {
	s := service.New("payment")
	s.Mux.Handle("POST /charge", service.Traced(charge))
	s.Run(func(_ string, report *service.Report) { report.Screened = screened.Load() })
}

func charge(w http.ResponseWriter, _ *http.Request) {
	receipt := slowCheckoutFallback() + waitForBank()
	screenForFraud()
	fmt.Fprintln(w, receipt+retryChargeWithBackoff())
}

//go:noinline
func screenForFraud() {
	time.Sleep(*screening)
	screened.Add(1)
}

//go:noinline
func slowCheckoutFallback() uint64 { return service.Work(100) }

//go:noinline
func waitForBank() uint64 { return service.Work(60) }

//go:noinline
func retryChargeWithBackoff() uint64 { return service.Work(40) }
