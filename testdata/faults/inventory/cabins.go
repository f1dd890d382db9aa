// Package inventory knows what is left to sell.
package inventory

import (
	"sync"
	"time"

	"example.com/faults/fault"
)

// Cabins knows the free seats of every flight.
type Cabins struct{ table *table }

type table struct {
	mu   sync.RWMutex
	free [64]int
}

// NewCabins returns empty Cabins.
func NewCabins() *Cabins { return &Cabins{&table{}} }

// Available returns how many seats of a flight are free.
func (c *Cabins) Available(flight int) int { return c.unsold(flight) - blockedSeats(flight) }

func (c *Cabins) unsold(flight int) int { return c.table.get(flight) + c.table.get(flight+1) }

func blockedSeats(flight int) int {
	time.Sleep(45 * time.Millisecond)
	return flight % 3
}

func (t *table) get(flight int) int {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.free[flight%len(t.free)]
}

// KeepFresh follows the airlines' feed.
func (c *Cabins) KeepFresh() {
	for {
		time.Sleep(30 * time.Millisecond)
		c.poll()
	}
}

func (c *Cabins) poll() {
	if !fault.On(fault.LockHolder) {
		time.Sleep(280 * time.Millisecond)
	}
	c.table.replace(180)
}

func (t *table) replace(seats int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if fault.On(fault.LockHolder) {
		time.Sleep(280 * time.Millisecond)
	}
	for i := range t.free {
		t.free[i] = seats
	}
}
