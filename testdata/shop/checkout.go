package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"

	"example.com/shop/payment"
)

const maxOrderBytes = 16 << 10

// order is a customer's request to buy a cart. The shop fills in ID and Cents.
type order struct {
	ID     int64  `json:"id"`
	Email  string `json:"email"`
	Items  cart   `json:"items"`
	Coupon string `json:"coupon"`
	Cents  int    `json:"cents"`
}

var lastOrderID atomic.Int64

// handleCheckout turns a cart into a paid order.
func handleCheckout(w http.ResponseWriter, r *http.Request) {
	o, err := decodeOrder(w, r)
	if err != nil {
		writeError(w, http.StatusBadRequest, err)
		return
	}
	if err := validateCart(o); err != nil {
		writeError(w, http.StatusBadRequest, err)
		return
	}
	if err := reserveStock(o); err != nil {
		writeError(w, http.StatusConflict, err)
		return
	}
	if err := processPayment(r.Context(), o); err != nil {
		warehouse.Release(o.Items)
		writeError(w, failureStatus(err), err)
		return
	}
	sendReceipt(o)
	writeJSON(w, http.StatusOK, o)
}

// decodeOrder reads an order from a request's body and gives it a number.
func decodeOrder(w http.ResponseWriter, r *http.Request) (*order, error) {
	var o order
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxOrderBytes)).Decode(&o); err != nil {
		return nil, fmt.Errorf("reading the order: %w", err)
	}
	o.ID = lastOrderID.Add(1)
	return &o, nil
}

// reserveStock sets an order's items aside, so that nobody else buys them
// while the customer pays.
func reserveStock(o *order) error {
	if err := warehouse.Reserve(o.Items); err != nil {
		return fmt.Errorf("order %d: %w", o.ID, err)
	}
	return nil
}

// processPayment charges the customer's card for an order.
func processPayment(ctx context.Context, o *order) error {
	if err := gateway.Charge(ctx, payment.Request{Order: o.ID, Cents: o.Cents}); err != nil {
		return fmt.Errorf("order %d: %w", o.ID, err)
	}
	return nil
}

// failureStatus tells a declined card from a provider that is out of order.
func failureStatus(err error) int {
	if errors.Is(err, payment.ErrDeclined) {
		return http.StatusPaymentRequired
	}
	return http.StatusBadGateway
}
