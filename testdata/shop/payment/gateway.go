// Package payment takes money through a payment provider.
package payment

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"
)

// ErrDeclined means that the customer's bank refused the charge.
var ErrDeclined = errors.New("card declined")

// Request asks for the price of one order.
type Request struct {
	Order int64 `json:"order"`
	Cents int   `json:"cents"`
}

// Gateway is a way to charge a card.
type Gateway interface {
	Charge(ctx context.Context, r Request) error
}

// HTTPGateway charges cards through a provider's HTTP API.
type HTTPGateway struct {
	url    string
	client *http.Client
}

// NewHTTPGateway returns a gateway to the provider at baseURL.
func NewHTTPGateway(baseURL string) *HTTPGateway {
	transport := &http.Transport{MaxIdleConnsPerHost: 64, ResponseHeaderTimeout: 5 * time.Second}
	return &HTTPGateway{url: baseURL + "/v1/charges", client: &http.Client{Transport: transport}}
}

// Charge sends a charge to the provider and waits for its verdict.
func (g *HTTPGateway) Charge(ctx context.Context, r Request) error {
	request, err := g.newRequest(ctx, r)
	if err != nil {
		return err
	}
	reply, err := g.client.Do(request)
	if err != nil {
		return fmt.Errorf("calling the payment provider: %w", err)
	}
	defer reply.Body.Close()
	return verdict(reply.StatusCode)
}

// newRequest encodes a charge, with a key that makes it safe to send twice.
func (g *HTTPGateway) newRequest(ctx context.Context, r Request) (*http.Request, error) {
	body, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, g.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Idempotency-Key", fmt.Sprint("order-", r.Order))
	return request, nil
}

// verdict turns the provider's status code into an error, or nil if it paid.
func verdict(status int) error {
	switch status {
	case http.StatusCreated:
		return nil
	case http.StatusPaymentRequired:
		return ErrDeclined
	}
	return fmt.Errorf("the payment provider answered %d", status)
}
