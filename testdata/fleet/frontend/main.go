// Command frontend is the first of three services that call each other, and makes
// their load. Besides "flush" it obeys "pause", "resume" and "checkout URL".
package main

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"example.com/fleet/service"
)

var (
	checkoutURL = flag.String("checkout", "", "the URL of checkout; without one the load waits for the line \"checkout URL\"")
	workers     = flag.Int("load", 0, "how many clients call this program")
	limit       = flag.Duration("for", 2*time.Minute, "when the load ends")
)

type frontend struct {
	*service.Service
	checkout atomic.Value // its URL
	running  sync.RWMutex // each request of the load reads it, and a pause writes it
	paused   bool
}

func main() {
	f := &frontend{Service: service.New("frontend")}
	f.checkout.Store(*checkoutURL)
	f.Mux.Handle("POST /buy", service.Traced(f.buy))
	f.Mux.Handle("GET /home", service.Traced(f.home))
	f.Mux.Handle("GET /stock/{item}", service.Traced(f.stock))
	for range *workers {
		go f.load(time.Now().Add(*limit))
	}
	f.Run(f.obey)
}

func (f *frontend) buy(w http.ResponseWriter, r *http.Request) {
	if err := f.Call(r.Context(), "POST", f.checkout.Load().(string)+"/api/checkout"); err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
	}
}

func (f *frontend) home(w http.ResponseWriter, _ *http.Request) {
	fmt.Fprintln(w, service.Work(200))
}

func (f *frontend) stock(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintln(w, r.PathValue("item"), service.Work(50))
}

// load stands for browsers, which send no spans.
func (f *frontend) load(until time.Time) {
	client := &http.Client{Transport: &http.Transport{}, Timeout: 30 * time.Second}
	// The sleep keeps a peer that is down from making this a busy loop.
	for ; time.Now().Before(until); time.Sleep(5 * time.Millisecond) {
		if f.checkout.Load() == "" {
			continue
		}
		f.running.RLock()
		_ = service.Do(context.Background(), client, "GET", f.URL+"/home")
		_ = service.Do(context.Background(), client, "POST", f.URL+"/buy")
		f.running.RUnlock()
	}
}

func (f *frontend) obey(line string, _ *service.Report) {
	switch url, found := strings.CutPrefix(line, "checkout "); {
	case found:
		f.checkout.Store(url)
	case line == "pause" && !f.paused:
		f.running.Lock()
		f.paused = true
		f.Settle()
	case line == "resume" && f.paused:
		f.paused = false
		f.running.Unlock()
	}
}
