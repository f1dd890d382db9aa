package endpoint

import (
	"maps"
	"slices"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
)

const (
	// A request is long once this many passes have seen it. Its start is then known to within a
	// sixth of its duration, and better the longer it lasts.
	longPasses = 4
	// scanBatch is how many goroutines or stacks are read into one buffer.
	scanBatch = 2048
	// maxUnwinds bounds the stacks that a pass unwinds to learn the server's frames. A place where
	// that found nothing is tried again after retryUnwinds passes.
	maxUnwinds, retryUnwinds = 32, 64
)

// serverGoroutine is a goroutine that a server's package started, as it was last read.
type serverGoroutine struct {
	addr        process.Addr
	g           goruntime.G
	frames      *serverFrames
	fingerprint uint64 // of its request; 0 if it is in none, or that is not known
	moved       int64  // about when g last changed; 0 if no change has been seen
	pass        int    // the last pass that saw it alive

	// These describe its current request.
	start  int64 // the value of moved when the request was first seen
	passes int
	*followedRequest
}

// scanner reads the server's goroutines from memory, at no cost to the target, while requests are
// being sampled. It finds every long request, so that a slow endpoint is counted in full beside a
// busy one. It also follows the few requests that outlast a window to their end, so that the probes
// need not stay in place for them.
type scanner struct {
	image   *process.Image
	layout  *goruntime.Layout
	finder  frameFinder
	decoder requestDecoder
	// found is called for a long request. It may replace the record with the probes' own, and
	// reports whether the kernel's table has the request. ended is called when a followed request is
	// over, with died set if its goroutine has ended too.
	found func(*record) bool
	ended func(r *followedRequest, died bool)

	gs         []process.Addr
	goroutines map[uint64]*serverGoroutine // by goroutine id
	followed   map[uint64]*serverGoroutine // those that have a followedRequest
	passes     int
	lastPass   int64 // 0 after a pause
	nextCheck  int64

	batch   process.Batch
	changed []changedGoroutine
}

// changedGoroutine is one that may have run since it was last read, so its stack must be read.
type changedGoroutine struct {
	*serverGoroutine
	now goruntime.G
}

func newScanner(s *servers, layout *goruntime.Layout) *scanner {
	return &scanner{
		image: s.image, layout: layout, finder: newFrameFinder(s.image), decoder: newRequestDecoder(s),
		goroutines: map[uint64]*serverGoroutine{}, followed: map[uint64]*serverGoroutine{},
	}
}

// pause forgets all but the followed requests.
func (sc *scanner) pause() {
	sc.goroutines, sc.lastPass, sc.batch = maps.Clone(sc.followed), 0, process.Batch{}
}

// pass reads every goroutine.
func (sc *scanner) pass() error {
	more, err := sc.layout.NewGs(sc.image, len(sc.gs))
	if err != nil {
		return err
	}
	sc.gs = append(sc.gs, more...)
	sc.passes++
	if sc.passes%retryUnwinds == 0 {
		clear(sc.finder.tried)
	}
	now := bpf.Now()
	var between int64
	if sc.lastPass != 0 {
		between = sc.lastPass + (now-sc.lastPass)/2
	}
	sc.lastPass, sc.changed = now, sc.changed[:0]
	err = sc.readGs(sc.gs, func(addr process.Addr, g goruntime.G) {
		sg := sc.goroutineOf(addr, &g)
		if sg == nil {
			return
		}
		sg.pass = sc.passes
		if g != sg.g || g.Status == goruntime.Running {
			sg.moved = between
		}
		sc.noteG(sg, g, now)
	})
	if err != nil {
		return err
	}
	if err := sc.readStacks(now); err != nil {
		return err
	}
	maySearch := true // only once in a pass, since it takes about a millisecond
	for id, sg := range sc.goroutines {
		if sg.pass != sc.passes {
			sc.end(sg, now, true)
			delete(sc.goroutines, id)
			continue
		}
		sg.passes++
		if sg.fingerprint != 0 && sg.passes == longPasses {
			searched := sc.takeLong(sg, maySearch)
			maySearch = maySearch && !searched
		}
	}
	return nil
}

// goroutineOf returns the record of a live goroutine of a server's, which it adds if that is new.
// It returns nil for any other goroutine.
func (sc *scanner) goroutineOf(addr process.Addr, g *goruntime.G) *serverGoroutine {
	if g.Status == goruntime.Dead {
		return nil
	}
	if sc.goroutines[g.ID] == nil {
		if frames := sc.finder.of(g); frames != nil {
			sc.goroutines[g.ID] = &serverGoroutine{addr: addr, frames: frames}
		}
	}
	return sc.goroutines[g.ID]
}

func (sc *scanner) readGs(addrs []process.Addr, each func(process.Addr, goruntime.G)) error {
	for some := range slices.Chunk(addrs, scanBatch) {
		sc.batch.Reset()
		for _, addr := range some {
			sc.batch.Add(addr, sc.layout.GBytes())
		}
		if err := sc.batch.Read(sc.image.Process); err != nil {
			return err
		}
		for i, addr := range some {
			if bytes := sc.batch.Bytes(i); bytes != nil {
				each(addr, sc.layout.DecodeG(bytes))
			}
		}
	}
	return nil
}

// noteG takes a fresh copy of a goroutine's g, and queues its stack to be read if need be. A
// goroutine that has not run is still in the same request.
func (sc *scanner) noteG(sg *serverGoroutine, g goruntime.G, now int64) {
	if g != sg.g || g.Status == goruntime.Running || sg.followedRequest != nil && sg.fingerprint == 0 {
		sc.changed = append(sc.changed, changedGoroutine{sg, g})
	} else if sg.followedRequest != nil {
		sg.alive = now
	}
}

// readStacks finds out which requests the changed goroutines are in.
func (sc *scanner) readStacks(now int64) error {
	unwinds := 0
	for _, ch := range sc.changed {
		if unwinds < maxUnwinds && ch.fingerprint == 0 && sc.finder.learn(ch.frames, &ch.now) {
			unwinds++
		}
	}
	for some := range slices.Chunk(sc.changed, scanBatch) {
		if err := sc.compare(some, now); err != nil {
			return err
		}
	}
	return nil
}

// compare fingerprints the stacks of some goroutines, and ends the requests that they have left.
func (sc *scanner) compare(changed []changedGoroutine, now int64) error {
	sc.batch.Reset()
	for _, ch := range changed {
		sc.batch.Add(ch.now.StackHi-process.Addr(ch.frames.depth), ch.frames.depth)
	}
	if err := sc.batch.Read(sc.image.Process); err != nil {
		return err
	}
	for i, ch := range changed {
		sg, end := ch.serverGoroutine, sc.batch.Bytes(i)
		fingerprint := sc.finder.fingerprint(sg.frames, &ch.now, end, ch.now.StackHi)
		same := fingerprint == sg.fingerprint
		if !same && ch.now.StackHi != sg.g.StackHi {
			same = sc.finder.fingerprint(sg.frames, &ch.now, end, sg.g.StackHi) == sg.fingerprint
		}
		switch {
		case sg.followedRequest != nil && sg.fingerprint == 0:
			same = true // this is the first look
		case !same && sg.followedRequest != nil && sc.stackMoved(sg.addr, &ch.now):
			continue
		}
		if !same {
			sc.end(sg, now, false)
			sg.start, sg.passes = sg.moved, 0
		} else if sg.followedRequest != nil && sg.fingerprint != 0 && sc.decoder.isHijacked(&sg.record) {
			sc.end(sg, now, false) // its handler goes on, but the request is over
		} else if sg.followedRequest != nil {
			sg.alive = now
		}
		sg.g, sg.fingerprint = ch.now, fingerprint
	}
	return nil
}

// stackMoved reports whether the runtime has moved a goroutine's stack since g was read. The bytes
// that were read may then be those of the discarded stack.
func (sc *scanner) stackMoved(addr process.Addr, g *goruntime.G) bool {
	bytes := make([]byte, sc.layout.GBytes())
	if sc.image.Process.Read(addr, bytes) != nil {
		return false
	}
	now := sc.layout.DecodeG(bytes)
	return now.ID == g.ID && now.Status != goruntime.Dead && now.StackHi != g.StackHi
}

// takeLong follows a request that has proved long, and reports whether it had to search the stack
// for it. A request that the scanner could not have found by itself is not marked long, even if a
// window saw it: it must keep its weight, to stand for the others like it.
func (sc *scanner) takeLong(sg *serverGoroutine, search bool) (searched bool) {
	if sg.followedRequest == nil && sg.start == 0 {
		return false // it was running before the scanner began
	}
	r, searched := sc.decoder.find(sg.frames, &sg.g, search)
	if r == nil {
		if !search {
			sg.passes-- // so that the next pass tries again
		}
		return searched
	}
	if sg.followedRequest == nil {
		r.G, r.Goid, r.Start = uint64(sg.addr), sg.g.ID, uint64(sg.start)
		shared := sc.found(r)
		sc.follow(sg, r, sc.lastPass, shared)
	}
	sg.long = true
	return searched
}
