// Package account keeps what belongs to a customer.
package account

import (
	"sync"
	"time"

	"example.com/faults/fault"
)

// Loyalty awards points.
type Loyalty struct {
	journal journal
	stats   sync.Mutex
	awards  int
}

type journal struct {
	mu    sync.Mutex
	total int
}

// Earn awards points, and returns the total.
func (l *Loyalty) Earn(points int) int {
	l.lockAndCount()
	return l.credit(points * multiplier())
}

func (l *Loyalty) lockAndCount() {
	l.stats.Lock()
	defer l.stats.Unlock()
	l.awards++
}

func multiplier() int {
	time.Sleep(45 * time.Millisecond)
	return 2
}

func (l *Loyalty) credit(points int) int { return l.journal.add(max(points, 0)) }

func (j *journal) add(points int) int {
	j.mu.Lock()
	defer j.mu.Unlock()
	if fault.On(fault.LockQueue) {
		time.Sleep(20 * time.Millisecond)
	}
	j.total += points
	return j.total
}
