package main

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"example.com/faults/fault"
)

// scenario is a fault and the traffic that shows it. In a request, # stands for
// its serial number.
type scenario struct {
	fault   fault.ID
	request string
	burst   int // how many requests arrive together, if more than one
	decoys  []string
}

var scenarios = map[string]scenario{
	"dependency":       {fault.Dependency, "POST /api/bookings", 0, []string{"POST /api/bookings/preview"}},
	"lock-holder":      {fault.LockHolder, "GET /api/flights/#/seats", 0, []string{"GET /api/flights/#/seatmap"}},
	"lock-queue":       {fault.LockQueue, "POST /api/loyalty/points", 12, []string{"GET /api/loyalty/tiers"}},
	"cpu-loop":         {fault.CPULoop, "GET /api/search?page=#", 0, []string{"GET /api/search/suggest"}},
	"n-plus-one":       {fault.NPlusOne, "GET /api/trips/#", 0, []string{"GET /api/trips"}},
	"wait-group":       {fault.WaitGroup, "GET /api/dashboard", 0, []string{"GET /api/dashboard/settings"}},
	"errgroup":         {fault.ErrGroup, "GET /api/quotes", 0, []string{"GET /api/quotes/saved"}},
	"channels":         {fault.Channels, "GET /api/recommendations", 0, []string{"GET /api/quotes/saved"}},
	"rare-path":        {fault.RarePath, "GET /api/profile?user=#", 0, []string{"GET /api/profile/photo"}},
	"deadlock":         {fault.Deadlock, "POST /api/wallets/transfer?n=#", 0, []string{"GET /api/wallets/#"}},
	"failing-callee":   {fault.FailingCallee, "POST /api/manifests?flight=#", 0, []string{"GET /api/manifests/template"}},
	"wrapped-error":    {fault.WrappedError, "GET /api/invoices/#", 0, []string{"GET /api/legacy/invoices/#"}},
	"panic":            {fault.Panic, "POST /api/checkin?ticket=#", 0, []string{"GET /api/checkin/status"}},
	"pool":             {fault.Pool, "GET /api/hotels", 12, []string{"GET /api/hotels/featured"}},
	"syscall":          {fault.Syscall, "POST /api/documents", 0, []string{"GET /api/documents/types"}},
	"small-regression": {fault.SmallRegression, "GET /api/itineraries/#/pdf", 0, []string{"GET /api/trips"}},
	"middleware":       {fault.Middleware, "GET /api/partner/commissions", 0, []string{"GET /api/loyalty/tiers", "GET /api/trips"}},
	"background":       {fault.Background, "GET /api/trips", 0, []string{"GET /api/refunds/policy"}},
	"healthy": {fault.None, "POST /api/bookings", 0, []string{
		"GET /api/dashboard", "GET /api/quotes", "POST /api/manifests?flight=#", "GET /api/legacy/invoices/#", "GET /api/profile?user=#",
	}},
}

// slowestRequest is in every scenario. It is slow by nature, and never changes.
const slowestRequest = "GET /api/reports/annual"

const (
	requestEvery = time.Second / 32
	decoyEvery   = time.Second / 12
	maxInFlight  = 200 // of each kind of request
	patience     = 5 * time.Second
)

// tally is what became of the requests sent since the last switch.
type tally struct {
	Sent, Answered, Failed int
	SlowestMs              int64
}

type generator struct {
	client *http.Client
	base   string

	mu    sync.Mutex
	tally *tally
}

func runLoad(s scenario, port string) {
	client := &http.Client{Timeout: patience, Transport: &http.Transport{MaxIdleConnsPerHost: maxInFlight}}
	start := func(request string, every time.Duration, burst int) *generator {
		g := &generator{client: client, base: "http://127.0.0.1:" + port, tally: &tally{}}
		go g.run(request, every, burst)
		return g
	}
	watched := start(s.request, requestEvery, max(s.burst, 1))
	for _, request := range append(s.decoys, slowestRequest) {
		start(request, decoyEvery, 1)
	}
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		watched.mu.Lock()
		if input.Text() != "seen" {
			watched.tally = &tally{}
		}
		json.NewEncoder(os.Stdout).Encode(watched.tally)
		watched.mu.Unlock()
	}
}

// run sends at a steady rate however slow the answers are, up to maxInFlight.
func (g *generator) run(request string, every time.Duration, burst int) {
	method, path, _ := strings.Cut(request, " ")
	slots, serial := make(chan struct{}, maxInFlight), 0
	for range time.Tick(every * time.Duration(burst)) {
		for range burst {
			slots <- struct{}{}
			serial++
			url := g.base + strings.ReplaceAll(path, "#", strconv.Itoa(serial))
			go func() {
				g.send(method, url)
				<-slots
			}()
		}
	}
}

func (g *generator) send(method, url string) {
	g.mu.Lock()
	t := g.tally
	t.Sent++
	g.mu.Unlock()

	began := time.Now()
	reply, err := g.client.Do(must(http.NewRequest(method, url, nil)))
	if err != nil {
		return
	}
	io.Copy(io.Discard, reply.Body)
	reply.Body.Close()

	g.mu.Lock()
	defer g.mu.Unlock()
	t.Answered++
	if reply.StatusCode >= 400 {
		t.Failed++
	}
	t.SlowestMs = max(t.SlowestMs, time.Since(began).Milliseconds())
}
