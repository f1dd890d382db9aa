// Command framesgo prints the stack of a goroutine in awkward states, and what
// runtime.Callers makes of it, in the format of ../frames.
package main

/*
#include <stdint.h>
void enrol(uintptr_t);
void print_running(void);
int print_resting(char *, uintptr_t);
void print_truth(uintptr_t *, int);
void outer_c(void);
void inner_c(void);
void finish(void);
*/
import "C"

import (
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"time"
	"unsafe"
)

var (
	progress uint64
	rounds   int64 = 1 // of the leaf's loop; 0 stops the worker
)

// leaf has no frame, and no stack check at which it could be preempted.
//
//go:noinline
func leaf(counter *uint64, n int64) {
	for ; n > 0; n-- {
		*counter++
	}
}

// On arm64, the prologue of a frame of over 240 bytes is another.
//
//go:noinline
func large(counter *uint64, n int64) byte {
	var room [300]byte
	room[n%300] = 1
	leaf(counter, n)
	return room[progress%300]
}

//go:noinline
func small(counter *uint64, n int64) { large(counter, n) }

//go:noinline
func spin(counter *uint64) {
	for n := int64(1); n > 0; n = atomic.LoadInt64(&rounds) {
		small(counter, n)
	}
}

// record prints the stack of its own goroutine.
//
//go:noinline
func record(scene string) []uintptr {
	pcs := make([]uintptr, 64)
	pcs = pcs[:runtime.Callers(2, pcs)]
	C.print_resting(C.CString(scene), C.uintptr_t(uintptr(unsafe.Pointer(&progress))))
	C.print_truth((*C.uintptr_t)(unsafe.Pointer(&pcs[0])), C.int(len(pcs)))
	return pcs
}

//export calledBack
func calledBack() {
	record("callback")
	C.inner_c()
}

//go:noinline
func grow(depth int) byte {
	var room [1024]byte
	if depth > 0 {
		room[depth] = grow(depth - 1)
	}
	return room[progress%1024]
}

func work(started, done chan struct{}) {
	runtime.LockOSThread()
	grow(32) // so that the stack moves no more
	defer close(done)
	defer func() {
		_ = recover()
		record("panic")
		C.outer_c()
	}()
	var local byte
	C.enrol(C.uintptr_t(uintptr(unsafe.Pointer(&local))))
	close(started)
	// The second time, the leaf faults under the same callers.
	for _, counter := range []*uint64{&progress, nil} {
		spin(counter)
	}
}

func main() {
	debug.SetGCPercent(-1)
	runtime.GOMAXPROCS(1)
	started, done := make(chan struct{}), make(chan struct{})
	go work(started, done)
	<-started
	C.print_running()
	// With one processor, the worker has been preempted whenever this runs: mostly
	// at a stack check if the leaf is brief, and else by a signal.
	for _, n := range []int64{1, 1 << 22} {
		atomic.StoreInt64(&rounds, n)
		for left := 12; left > 0; left -= int(C.print_resting(C.CString("preempted"), C.uintptr_t(uintptr(unsafe.Pointer(&progress))))) {
			time.Sleep(time.Millisecond)
		}
	}
	atomic.StoreInt64(&rounds, 0)
	<-done
	C.finish()
}
