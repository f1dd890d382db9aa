package endpoint

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/ringbuf"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
)

// record is a request as the kernel holds it, in flight or in an event.
type record = bpf.RequestsRequest

func has(r *record, flag bpf.RequestsFlag) bool { return r.Flags&uint32(flag) != 0 }

// requestID tells apart the requests that one goroutine handles in turn.
type requestID struct{ goroutine, start uint64 }

func idOf(r *record) requestID { return requestID{r.Goid, r.Start} }

// reader moves requests from the kernel to the aggregator.
type reader struct {
	image      *process.Image
	layout     *goruntime.Layout
	program    *program
	aggregator *aggregator
	panics     panicTracker
	scanner    *scanner
	// ending holds the requests that the scanner saw end, until it is sure that no probe did.
	ending map[requestID]endedRequest

	event   ringbuf.Record
	ended   record
	awaited map[requestID]bool // during a sweep, the requests whose event has not come
	keys    []uint64
	values  []record
	batch   process.Batch

	endings            int // how many requests the probes have seen end
	lost, lostInKernel int64
}

func newReader(s *servers, layout *goruntime.Layout, p *program, agg *aggregator) *reader {
	const batchSize = 128
	r := &reader{
		image: s.image, layout: layout, program: p, aggregator: agg, panics: newPanicTracker(s.image),
		scanner: newScanner(s, layout), ending: map[requestID]endedRequest{},
		keys: make([]uint64, batchSize), values: make([]record, batchSize),
	}
	r.scanner.found, r.scanner.ended = r.shareWithProbes, r.noteEnd
	return r
}

// decode copies an event into its struct. encoding/binary would allocate.
func decode[T record | bpf.RequestsPanic](into *T, event []byte) {
	copy(unsafe.Slice((*byte)(unsafe.Pointer(into)), unsafe.Sizeof(*into)), event)
}

// readEvents empties the kernel's buffer.
func (r *reader) readEvents() error {
	for {
		if err := r.program.events.ReadInto(&r.event); errors.Is(err, os.ErrDeadlineExceeded) {
			return nil
		} else if err != nil {
			return fmt.Errorf("reading requests: %w", err)
		}
		if binary.NativeEndian.Uint32(r.event.RawSample)&uint32(bpf.RequestsFlagFLAG_PANIC_EVENT) != 0 {
			r.panics.add(r.event.RawSample)
			continue
		}
		decode(&r.ended, r.event.RawSample)
		delete(r.awaited, idOf(&r.ended))
		r.endings++
		o := outcomeOf(&r.ended, r.panics.take(&r.ended), true)
		if !r.endFollowed(&r.ended, o) {
			r.aggregator.add(&r.ended, o)
		}
	}
}

// sweep reads all events, and returns the requests in flight that the scanner does not follow. If
// the probes at the ends are in place, it first ends the requests whose goroutine has died without
// passing one.
func (r *reader) sweep(probed bool) ([]record, error) {
	began := uint64(bpf.Now())
	open, err := r.inFlight()
	if err != nil {
		return nil, err
	}
	open = slices.DeleteFunc(open, func(o record) bool { return r.followedAs(idOf(&o)) != nil })
	r.await(open)
	defer r.await(nil)
	var abandoned []record
	if probed {
		abandoned = r.removeAbandoned(open)
	}
	if err := r.readEvents(); err != nil {
		return nil, err
	}
	for i := range abandoned {
		a := &abandoned[i]
		delete(r.awaited, idOf(a))
		if p := r.panics.take(a); p.kind != noPanic {
			r.aggregator.add(a, outcomeOf(a, p, false))
		} else {
			r.lost++ // nothing marked its end
		}
	}
	maps.DeleteFunc(r.panics.pending, func(id requestID, _ requestPanic) bool {
		return id.start < began && !r.awaited[id] && r.followedAs(id) == nil
	})
	return slices.DeleteFunc(open, func(o record) bool { return !r.awaited[idOf(&o)] }), nil
}

// await sets the requests that readEvents is to tick off.
func (r *reader) await(open []record) {
	r.awaited = make(map[requestID]bool, len(open))
	for i := range open {
		r.awaited[idOf(&open[i])] = true
	}
}

func (r *reader) inFlight() (open []record, _ error) {
	for cursor := new(ebpf.MapBatchCursor); ; {
		n, err := r.program.InFlight.BatchLookup(cursor, r.keys, r.values, nil)
		for i := range n {
			if r.values[i].Start != 0 {
				open = append(open, r.values[i])
			}
		}
		if errors.Is(err, ebpf.ErrKeyNotExist) {
			return open, nil
		}
		if err != nil {
			return nil, fmt.Errorf("reading the requests in flight: %w", err)
		}
	}
}

// removeAbandoned takes the requests that will never end out of the kernel's table. If the process
// has gone, those are the ones that panicked, and the rest stay in flight.
func (r *reader) removeAbandoned(open []record) (abandoned []record) {
	r.batch.Reset()
	for i := range open {
		r.batch.Add(process.Addr(open[i].G), r.layout.GBytes())
	}
	err := r.batch.Read(r.image.Process)
	for i := range open {
		dead := errors.Is(err, process.ErrGone) && open[i].Panics > 0
		if err == nil && r.batch.Bytes(i) != nil {
			g := r.layout.DecodeG(r.batch.Bytes(i))
			dead = g.Status == goruntime.Dead || g.ID != open[i].Goid
		}
		// If it ended in the usual way since it was listed, its record is gone.
		var last record
		if dead && r.program.InFlight.Lookup(open[i].Goid, &last) == nil && r.program.InFlight.Delete(last.Goid) == nil {
			abandoned = append(abandoned, last)
		}
	}
	return abandoned
}

// drop gives up requests whose ends are no longer probed, and cannot be followed.
func (r *reader) drop(open []record) {
	for i := range open {
		if r.program.InFlight.Delete(open[i].Goid) == nil {
			r.lost++
		}
	}
}

func (r *reader) takeLost() int64 {
	inKernel := get(r.program.Lost)
	lost := r.lost + inKernel - r.lostInKernel
	r.lost, r.lostInKernel = 0, inKernel
	return lost
}
