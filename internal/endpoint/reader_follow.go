package endpoint

import (
	"cmp"
	"slices"

	"github.com/cilium/ebpf"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/callgraph"
)

// The probes and the scanner can both know of a request. A followed request is shared when the
// kernel's table keeps its record, so that a window which happens to see its end gives the exact
// time and outcome. Whichever of the two sees the end first reports it.

// Shared requests must be checked before each window, so only the youngest maxShared stay shared.
const maxShared = 256

// endedRequest is a followed request that the scanner found to be over.
type endedRequest struct {
	*followedRequest
	known, returned bool // whether its outcome is known, and its handler returned
}

// followedAs returns a request if the scanner follows it, or has only just stopped.
func (r *reader) followedAs(id requestID) *followedRequest {
	if sg := r.scanner.followed[id.goroutine]; sg != nil && sg.record.Start == id.start {
		return sg.followedRequest
	}
	return r.ending[id].followedRequest
}

// shareWithProbes adds a long request to the kernel's table. If the table has it already, it copies
// that record into found.
func (r *reader) shareWithProbes(found *record) bool {
	var probed record
	if r.program.InFlight.Lookup(found.Goid, &probed) == nil && probed.Start != 0 {
		*found = probed
		return true
	}
	return r.program.InFlight.Update(found.Goid, found, ebpf.UpdateNoExist) == nil
}

// limitShared takes the oldest followed requests out of the kernel's table.
func (r *reader) limitShared() {
	var shared []*followedRequest
	for _, sg := range r.scanner.followed {
		if sg.shared {
			shared = append(shared, sg.followedRequest)
		}
	}
	slices.SortFunc(shared, func(a, b *followedRequest) int { return cmp.Compare(b.record.Start, a.record.Start) })
	for _, f := range shared[min(len(shared), maxShared):] {
		r.unshare(f)
	}
}

// unshare takes a request out of the kernel's table, with what the probes have added to it.
func (r *reader) unshare(f *followedRequest) {
	var probed record
	if f.shared && r.program.InFlight.Lookup(f.record.Goid, &probed) == nil && probed.Start == f.record.Start && r.program.InFlight.Delete(probed.Goid) == nil {
		probed.End, probed.Text, probed.PatternLen = f.record.End, f.record.Text, f.record.PatternLen
		f.record = probed
	}
	f.shared = false
}

// noteEnd reads what is left of the outcome of a request that the scanner saw end.
func (r *reader) noteEnd(f *followedRequest, died bool) {
	r.unshare(f)
	known, returned := r.scanner.decoder.readOutcome(&f.record, f.writer)
	// If the goroutine lives on, its handler returned, even if the server has not yet recorded that.
	returned = returned || !died
	// If it died of a panic that no probe saw, that may have been a failure or only a hang-up.
	known = known && returned || f.record.Panics > 0 && died || has(&f.record, bpf.RequestsFlagFLAG_GRPC) && has(&f.record, bpf.RequestsFlagFLAG_HAS_STATUS)
	r.ending[idOf(&f.record)] = endedRequest{f, known, returned}
}

// endFollowed counts a request that the probes saw end, if it is a followed one.
func (r *reader) endFollowed(ended *record, o outcome) bool {
	f := r.followedAs(idOf(ended))
	if f == nil {
		return false
	}
	if _, over := r.ending[idOf(ended)]; !over {
		r.scanner.release(ended.Goid)
	}
	delete(r.ending, idOf(ended))
	if has(ended, bpf.RequestsFlagFLAG_GRPC) && !has(ended, bpf.RequestsFlagFLAG_HAS_STATUS) && !o.failed {
		o.status = callgraph.Unseen // it was sent before the window
	}
	r.aggregator.addFrom(ended, o, f.source())
	return true
}

// withScanner runs one of the scanner's methods, and counts the requests that it saw end.
func (r *reader) withScanner(read func() error) error {
	err := r.image.Guard(read)
	if err := r.readEvents(); err != nil {
		return err
	}
	for _, e := range r.ending {
		o := outcomeOf(&e.record, r.panics.take(&e.record), e.returned)
		if !e.known && !o.failed {
			o = outcome{end: o.end, status: callgraph.Unseen}
		}
		r.aggregator.addFrom(&e.record, o, e.source())
	}
	clear(r.ending)
	return err
}

// checkAll brings every followed request up to date.
func (r *reader) checkAll() error {
	return r.withScanner(func() error { return r.scanner.check(func(*followedRequest) bool { return true }) })
}

// prepareWindow ends the shared requests that are over. Otherwise the probes could mistake the end
// of a goroutine's later request for theirs.
func (r *reader) prepareWindow() error {
	r.limitShared()
	return r.withScanner(func() error { return r.scanner.check(func(f *followedRequest) bool { return f.shared }) })
}

// adopt has the scanner follow some requests in flight, and returns those that it cannot.
func (r *reader) adopt(open []record) (left []record, err error) {
	r.await(open)
	defer r.await(nil)
	err = r.withScanner(func() (err error) { left, err = r.scanner.adopt(open); return err })
	left = slices.DeleteFunc(left, func(o record) bool { return !r.awaited[idOf(&o)] })
	r.limitShared()
	return left, err
}

// dropAll gives up every request in flight.
func (r *reader) dropAll() error {
	for goroutine := range r.scanner.followed {
		r.scanner.release(goroutine)
	}
	r.scanner.pause()
	open, err := r.sweep(false)
	r.drop(open)
	return err
}

// addInFlight gives the aggregator every request that has not ended.
func (r *reader) addInFlight(probed bool) error {
	open, err := r.sweep(probed)
	if err != nil {
		return err
	}
	for i := range open {
		r.aggregator.add(&open[i], outcome{end: inFlight})
	}
	for _, sg := range r.scanner.followed {
		r.aggregator.addFrom(&sg.record, outcome{end: inFlight}, sg.source())
	}
	return nil
}
