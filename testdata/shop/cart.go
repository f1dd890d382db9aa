package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
)

const (
	maxQuantity = 20
	taxPercent  = 8
	// couponRounds makes guessing coupons costly: a few milliseconds each.
	couponRounds = 15_000
)

// cart holds the quantity of each product that a customer wants.
type cart map[string]int

// handleCart prices the cart given as ?item=ID&item=ID.
func handleCart(w http.ResponseWriter, r *http.Request) {
	items := cart{}
	for _, id := range r.URL.Query()["item"] {
		items[id]++
	}
	if err := checkItems(items); err != nil {
		writeError(w, http.StatusBadRequest, err)
		return
	}
	writeJSON(w, http.StatusOK, map[string]any{"items": items, "cents": items.total()})
}

// total returns the price of the cart in cents, with tax.
func (c cart) total() int {
	cents := 0
	for id, quantity := range c {
		p, _ := findProduct(id)
		cents += p.Cents * quantity
	}
	return cents + salesTax(cents)
}

// salesTax returns the tax on an amount, rounded to the nearest cent.
func salesTax(cents int) int { return (cents*taxPercent + 50) / 100 }

// validateCart checks that an order can be sold, and applies its coupon.
func validateCart(o *order) error {
	if len(o.Items) == 0 {
		return errors.New("the cart is empty")
	}
	if err := checkItems(o.Items); err != nil {
		return err
	}
	o.Cents = o.Items.total()
	o.Cents -= o.Cents * couponDiscount(o.Coupon) / 100
	return nil
}

// checkItems rejects unknown products and unreasonable quantities.
func checkItems(items cart) error {
	for id, quantity := range items {
		if _, ok := findProduct(id); !ok {
			return fmt.Errorf("no product %q", id)
		}
		if quantity < 1 || quantity > maxQuantity {
			return fmt.Errorf("quantity of %s must be from 1 to %d", id, maxQuantity)
		}
	}
	return nil
}

// coupons holds the percentage off for each coupon, by the hash of its code.
var coupons = map[[sha256.Size]byte]int{hashCoupon("WELCOME"): 10}

// couponDiscount returns the percentage that a code takes off, or 0.
func couponDiscount(code string) int { return coupons[hashCoupon(code)] }

// hashCoupon stretches a coupon code with many rounds of SHA-256.
func hashCoupon(code string) [sha256.Size]byte {
	sum := sha256.Sum256([]byte(code))
	for range couponRounds {
		sum = sha256.Sum256(sum[:])
	}
	return sum
}
