// Package inventory keeps count of what is in stock.
package inventory

import (
	"context"
	"fmt"
	"sync"
	"time"
)

const (
	fullShelf = 10_000
	// ledgerDelay stands for a write to disk.
	ledgerDelay = 2 * time.Millisecond
)

// Warehouse holds the stock of every product behind one lock.
type Warehouse struct {
	mu    sync.Mutex
	stock map[string]int
}

// NewWarehouse returns a warehouse with a full shelf of each product.
func NewWarehouse(products []string) *Warehouse {
	w := &Warehouse{stock: map[string]int{}}
	for _, id := range products {
		w.stock[id] = fullShelf
	}
	return w
}

// Reserve takes all of the items off the shelves, or none if one is sold out.
func (w *Warehouse) Reserve(items map[string]int) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for id, quantity := range items {
		if w.stock[id] < quantity {
			return fmt.Errorf("%s is out of stock", id)
		}
	}
	for id, quantity := range items {
		w.stock[id] -= quantity
	}
	w.syncLedger()
	return nil
}

// Release puts back the items of an order that fell through.
func (w *Warehouse) Release(items map[string]int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for id, quantity := range items {
		w.stock[id] += quantity
	}
	w.syncLedger()
}

// syncLedger makes a change durable. It runs under the lock, so other orders
// queue behind it.
func (w *Warehouse) syncLedger() { time.Sleep(ledgerDelay) }

// RestockEvery fills the shelves at each interval until ctx ends.
func (w *Warehouse) RestockEvery(ctx context.Context, interval time.Duration) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			w.refill()
		case <-ctx.Done():
			return
		}
	}
}

// refill tops up every shelf.
func (w *Warehouse) refill() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for id := range w.stock {
		w.stock[id] = fullShelf
	}
}
