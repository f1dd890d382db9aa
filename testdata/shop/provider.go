package main

import (
	"context"
	"math/rand/v2"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	providerDelay  = 190 * time.Millisecond
	providerJitter = 20 * time.Millisecond // either way
	declineEvery   = 20
)

// bank plays the payment provider.
type bank struct {
	requests atomic.Int64
}

// runProvider serves the payment provider's API until ctx ends.
func runProvider(ctx context.Context) error {
	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/charges", new(bank).authorize)
	return serve(ctx, listener, mux)
}

// authorize takes its time over a charge, and now and then declines one.
func (b *bank) authorize(w http.ResponseWriter, _ *http.Request) {
	time.Sleep(providerDelay - providerJitter + rand.N(2*providerJitter))
	if b.requests.Add(1)%declineEvery == 0 {
		w.WriteHeader(http.StatusPaymentRequired)
		return
	}
	w.WriteHeader(http.StatusCreated)
}
