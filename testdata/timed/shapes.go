package main

import (
	"sync/atomic"
	"time"
)

// Each of these workloads calls one shape of function n times, and answers with
// how long that took.
func init() {
	for name, call := range map[string]func(int){
		"endsInBranch": func(i int) { sink += endsInBranch(i) },
		"checksError":  func(i int) { _, failure = checksError(i) },
		"endsInCall":   endsInCall,
		"endsInLoop":   func(i int) { sink += endsInLoop(i) },
		"defers":       defers,
		"manyReturns":  func(i int) { sink += manyReturns(i) },
		"frameless":    func(i int) { sink += frameless(i) },
		"loadsPointer": func(i int) { sink += loadsPointer(&sink) },
	} {
		call := call
		workloads[name] = func(n int) {
			start := time.Now()
			for i := 0; i < n; i++ {
				call(i)
			}
			answer.Durations = []int64{int64(time.Since(start))}
		}
	}
	workloads["hot"] = func(int) {
		go func() {
			for i := 0; ; i++ {
				if endsInCall(i); i%1000 == 0 {
					atomic.AddInt64(&hotCalls, 1000)
				}
			}
		}()
	}
	workloads["hotCalls"] = func(int) { answer.Counts["calls"] = atomic.LoadInt64(&hotCalls) }
}

var (
	sink     int
	failure  error
	hotCalls int64
)

//go:noinline
func frameless(i int) int { return i*3 + 1 }

//go:noinline
func loadsPointer(p *int) int { return *p + 1 }

//go:noinline
func endsInBranch(i int) int {
	if frameless(i) > 1<<40 {
		return 0
	}
	return i
}

//go:noinline
func succeeds(i int) error { return failure }

//go:noinline
func checksError(i int) (int, error) {
	if err := succeeds(i); err != nil {
		return 0, err
	}
	return i, nil
}

//go:noinline
func endsInCall(i int) { frameless(i) }

//go:noinline
func endsInLoop(i int) (sum int) {
	for j := 0; j < 3; j++ {
		sum += frameless(i + j)
	}
	return sum
}

//go:noinline
func defers(i int) {
	defer frameless(i)
	sink++
}

//go:noinline
func manyReturns(i int) int {
	switch frameless(i) % 4 {
	case 0:
		return 10
	case 1:
		return i
	case 2:
		return -i
	}
	return 0
}
