// Package fault is the switch that makes one part of the service misbehave.
package fault

import "sync/atomic"

// ID names a fault. It is a number, so that no literal in a guilty function
// gives it away to a search.
type ID int32

// The faults.
const (
	None ID = iota
	Dependency
	LockHolder
	LockQueue
	CPULoop
	NPlusOne
	WaitGroup
	ErrGroup
	Channels
	RarePath
	Deadlock
	FailingCallee
	WrappedError
	Panic
	Pool
	Syscall
	SmallRegression
	Middleware
	Background
)

var active atomic.Int32

// Set switches a fault on, and any other off.
func Set(id ID) { active.Store(int32(id)) }

// On reports whether a fault is switched on.
func On(id ID) bool { return active.Load() == int32(id) }

// Pick returns faulty while a fault is on, and healthy otherwise.
func Pick[T any](id ID, healthy, faulty T) T {
	if On(id) {
		return faulty
	}
	return healthy
}
