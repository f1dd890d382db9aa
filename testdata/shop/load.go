package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"
)

// maxPause bounds the time that a customer thinks before each visit.
const maxPause = 40 * time.Millisecond

// generateLoad sends n simulated customers to the shop until ctx ends.
func generateLoad(ctx context.Context, shopURL string, n int) {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: n}}
	var customers sync.WaitGroup
	for range n {
		customers.Add(1)
		go func() {
			defer customers.Done()
			for ctx.Err() == nil {
				time.Sleep(rand.N(maxPause))
				visit(ctx, client, shopURL)
			}
		}()
	}
	customers.Wait()
}

// visit browses the catalog, looks at the cart and buys it.
func visit(ctx context.Context, client *http.Client, shopURL string) {
	id := catalog[rand.N(len(catalog))].ID
	fetch(ctx, client, http.MethodGet, shopURL+"/api/products", "")
	fetch(ctx, client, http.MethodGet, shopURL+"/api/cart?item="+id, "")
	fetch(ctx, client, http.MethodPost, shopURL+"/api/checkout",
		fmt.Sprintf(`{"email": "customer@example.com", "items": {%q: 1}, "coupon": "WELCOME"}`, id))
}

// fetch makes one request. A customer ignores failures and carries on.
func fetch(ctx context.Context, client *http.Client, method, url, body string) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return
	}
	if reply, err := client.Do(request); err == nil {
		io.Copy(io.Discard, reply.Body)
		reply.Body.Close()
	}
}
