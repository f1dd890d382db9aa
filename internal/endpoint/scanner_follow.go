package endpoint

import (
	"math"
	"time"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
)

const (
	// A followed request is checked each time that its age has grown by this fraction. That puts its
	// duration within half of the fraction.
	checkEvery = 1.0 / 8
	// Checks are at least this far apart for each followed request, which bounds their cost.
	checkSpacing = 25 * time.Microsecond
)

// followedRequest is a request whose end the scanner waits for.
type followedRequest struct {
	record record
	writer writerIdentity
	long   bool
	shared bool  // the kernel's table has it too
	alive  int64 // the last time at which it is known to have been running
}

func (r *followedRequest) source() source {
	if r.long {
		return fromScan
	}
	return fromFollowing
}

// due returns when the request should next be checked.
func (r *followedRequest) due() int64 {
	return r.alive + max(int64(checkEvery*float64(r.alive-int64(r.record.Start))), int64(time.Millisecond))
}

func (sc *scanner) follow(sg *serverGoroutine, r *record, alive int64, shared bool) {
	sg.followedRequest = &followedRequest{record: *r, alive: alive, shared: shared}
	sc.nextCheck = min(sc.nextCheck, alive+int64(time.Millisecond))
	sg.writer = sc.decoder.identify(r)
	sc.decoder.readPattern(&sg.record)
	sc.followed[r.Goid] = sg
}

// adopt follows requests that the probes saw begin. The caller must then read the probes' events, in
// case one ended before its stack was read. It returns the requests that cannot be followed yet,
// because no parked goroutine has shown what the server's frames look like.
func (sc *scanner) adopt(open []record) (left []record, _ error) {
	now := bpf.Now()
	addrs, byAddr := make([]process.Addr, len(open)), map[process.Addr]*record{}
	for i := range open {
		addrs[i] = process.Addr(open[i].G)
		byAddr[addrs[i]] = &open[i]
	}
	sc.changed = sc.changed[:0]
	err := sc.readGs(addrs, func(addr process.Addr, g goruntime.G) {
		r := byAddr[addr]
		if g.ID != r.Goid {
			return
		}
		sg := sc.goroutineOf(addr, &g)
		if sg == nil {
			return
		}
		sc.end(sg, int64(r.Start), false)
		if int64(r.Start) > sc.lastPass || sg.fingerprint == 0 {
			sg.passes = 0 // those passes saw another request
		}
		sg.fingerprint = 0
		sc.follow(sg, r, now, true)
		sc.noteG(sg, g, now)
	})
	if err == nil {
		err = sc.readStacks(now)
	}
	for i := range open {
		if sg := sc.followed[open[i].Goid]; sg == nil || sg.fingerprint == 0 {
			sc.release(open[i].Goid)
			left = append(left, open[i])
		}
	}
	return left, err
}

// checkDue checks the followed requests that are due, or soon will be, and sets nextCheck.
func (sc *scanner) checkDue() error {
	now := bpf.Now()
	err := sc.check(func(r *followedRequest) bool { return r.alive+(r.due()-r.alive)/2 <= now })
	sc.nextCheck = math.MaxInt64
	for _, sg := range sc.followed {
		sc.nextCheck = min(sc.nextCheck, sg.due())
	}
	sc.nextCheck = max(sc.nextCheck, now+int64(len(sc.followed))*int64(checkSpacing))
	return err
}

// check reads the wanted followed requests, and ends those that are over.
func (sc *scanner) check(wanted func(*followedRequest) bool) error {
	now := bpf.Now()
	var addrs []process.Addr
	byAddr := map[process.Addr]*serverGoroutine{}
	for _, sg := range sc.followed {
		if wanted(sg.followedRequest) {
			addrs, byAddr[sg.addr] = append(addrs, sg.addr), sg
		}
	}
	sc.changed = sc.changed[:0]
	err := sc.readGs(addrs, func(addr process.Addr, g goruntime.G) {
		if sg := byAddr[addr]; g.ID == sg.record.Goid && g.Status != goruntime.Dead {
			delete(byAddr, addr)
			sg.moved = sg.alive + (now-sg.alive)/2
			sc.noteG(sg, g, now)
		}
	})
	if err == nil {
		err = sc.readStacks(now)
	}
	if err != nil {
		return err
	}
	for _, sg := range byAddr {
		delete(sc.goroutines, sg.record.Goid)
		sc.end(sg, now, true)
	}
	return nil
}

// end reports that a goroutine's followed request, if any, was over by some time. The end is put
// halfway between that and when it was last seen running.
func (sc *scanner) end(sg *serverGoroutine, by int64, died bool) {
	if r := sg.followedRequest; r != nil {
		sc.release(r.record.Goid)
		r.record.End = uint64(r.alive + max(by-r.alive, 0)/2)
		sc.ended(r, died)
	}
}

// release stops following a goroutine's request.
func (sc *scanner) release(goroutine uint64) {
	if sg := sc.followed[goroutine]; sg != nil {
		delete(sc.followed, goroutine)
		sg.followedRequest, sg.passes = nil, longPasses
	}
}
