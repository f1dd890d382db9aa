package uprobe

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"unsafe"

	"github.com/cilium/ebpf/ringbuf"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/goruntime"
)

// MaxFailures is how many failures a session keeps. Later ones are lost.
const MaxFailures = 100_000

// failureRingBytes holds some 16,000 failures that user space has yet to read.
const failureRingBytes = 4 << 20

// Failure is one call that returned an error.
type Failure struct {
	Function int // an index of Start's functions
	// Parent is the id of the goroutine that started Goroutine. It is 0 before
	// Go 1.21, whose runtime does not record it.
	Goroutine, Parent uint64
	Start, End        int64 // nanoseconds of CLOCK_MONOTONIC
	Error             goruntime.Error
}

// ReturnsError reports for each function whether a session with Failures could
// time it and read its error. The first function can take seconds in a large
// binary, so ask about all at once.
func ReturnsError(bin *dwarf.Binary, functions ...*dwarf.Func) []bool {
	signatures := goruntime.NewSignatures(bin)
	readable := make([]bool, len(functions))
	for i, fn := range functions {
		if fn.Flags&dwarf.FuncNative != 0 || refusal(bin, fn) != nil {
			continue
		}
		if slot, ok := signatures.ErrorResult(fn); ok {
			_, err := planSites(bin, fn, needs{error: &slot})
			readable[i] = err == nil
		}
	}
	return readable
}

// failureLog is what has been taken from the kernel's ring of failures.
type failureLog struct {
	ring *ringbuf.Reader // nil without Options.Failures

	mu sync.Mutex
	// Describing an error can take long, so supervise leaves that to Failures.
	undescribed []*bpf.TimerFailure
	taken       int64
}

// drain empties the ring. It takes only what is there already, so that a
// target that keeps failing cannot keep supervise from checking the budget.
func (l *failureLog) drain() error {
	if l.ring == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	const size, header = int(unsafe.Sizeof(bpf.TimerFailure{})), 8
	var record ringbuf.Record
	for range l.ring.AvailableBytes() / (size + header) {
		err := l.ring.ReadInto(&record)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			// This ends the reader's last pass over the ring; the next read begins another.
			err = l.ring.ReadInto(&record)
		}
		if err != nil {
			return fmt.Errorf("reading failed calls: %w", err)
		}
		l.taken++
		if l.taken <= MaxFailures {
			failure := new(bpf.TimerFailure)
			copy(unsafe.Slice((*byte)(unsafe.Pointer(failure)), size), record.RawSample)
			l.undescribed = append(l.undescribed, failure)
		}
	}
	return nil
}

// Failures returns the timed calls that have returned an error so far, in order
// of End, and how many more found no room. It works until Close.
func (s *Session) Failures() (failures []Failure, lost int64, err error) {
	if !s.opts.Failures {
		return nil, 0, errors.New("the session was started without Options.Failures")
	}
	log := &s.failureLog
	var refused uint64
	if err := errors.Join(log.drain(), s.objects.LostFailures.Get(&refused)); err != nil {
		return nil, 0, err
	}
	s.reading.Lock()
	defer s.reading.Unlock()
	log.mu.Lock()
	fresh, lost := log.undescribed, int64(refused)+max(log.taken-MaxFailures, 0)
	log.undescribed = nil
	log.mu.Unlock()

	err = s.image.Guard(func() error {
		for _, f := range fresh {
			s.failures = append(s.failures, Failure{
				Function: int(f.Function), Goroutine: f.Goid, Parent: f.Parent,
				Start: int64(f.Start), End: int64(f.End), Error: s.describeError(&f.Error),
			})
		}
		return nil
	})
	// Processors can reach the ring in another order than they read the clock.
	slices.SortStableFunc(s.failures, func(a, b Failure) int { return cmp.Compare(a.End, b.End) })
	return slices.Clone(s.failures), lost, err
}
