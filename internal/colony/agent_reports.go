package colony

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"syscall"
	"time"

	"github.com/probe/probe/internal/ingest"
	"github.com/probe/probe/internal/server"
)

// A batch may wait for the colony's store, and a build's functions for longer.
const batchTimeout, functionsTimeout = 30 * time.Second, 2 * time.Minute

// localBuild is one that this host has measured.
type localBuild struct {
	service string
	due     bool // it is to be offered to the colony
	refused bool
}

func (a *Agent) offer(b serviceBuild) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.builds[b.BuildID] == nil {
		a.builds[b.BuildID] = &localBuild{}
	}
	// Of several services that run one build, the token may cover only some.
	a.builds[b.BuildID].service, a.builds[b.BuildID].due = b.Service, true
}

// Indexed implements flush.Colony.
func (a *Agent) Indexed(buildID string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if b := a.builds[buildID]; b != nil {
		b.due = true
		signal(a.queued)
	}
}

// sendReports empties the backlog, oldest first, until ctx ends.
func (a *Agent) sendReports(ctx context.Context) {
	var retry backoff
	for most := maxBatchFlushes; ctx.Err() == nil; {
		offerErr := a.offerBuilds(ctx)
		entries, frames, err := a.backlog.oldest(most)
		switch {
		case isShortage(err):
			retry.wait(ctx)
			continue
		case err != nil:
			a.backlog.remove(entries, false)
			a.drop(entries, err.Error())
			continue
		case entries == nil && offerErr == nil:
			select {
			case <-a.queued:
			case <-ctx.Done():
			}
			continue
		case entries == nil:
			err = offerErr
		default:
			err = a.sendBatch(ctx, entries, frames)
		}
		switch {
		case ctx.Err() != nil:
		case err == nil:
			most, retry = min(2*most, maxBatchFlushes), backoff{}
			a.logState(nil)
		case isFinal(err) && len(entries) > 1:
			most = 1 // to find the one that is at fault
		case isFinal(err):
			a.backlog.remove(entries, false)
			a.drop(entries, "the colony refused it: "+err.Error())
		default:
			// A slow link or a proxy may never pass a batch of this size.
			most = max(most/2, 1)
			a.logState(err)
			retry.wait(ctx)
		}
	}
}

// isFinal reports whether the colony has refused a request for what is in it. A wrong
// token or clock is not that: it may be put right, and the reports wait.
func isFinal(err error) bool {
	status := server.StatusOf(err)
	return status == http.StatusBadRequest || status == http.StatusRequestEntityTooLarge
}

// isShortage reports whether a file could not be read for a reason that passes.
func isShortage(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.ENOMEM)
}

// logState logs the changes in how the colony answers.
func (a *Agent) logState(err error) {
	lastProblem := ""
	if err != nil {
		lastProblem = fmt.Sprint(server.StatusOf(err))
	}
	a.mu.Lock()
	changed := lastProblem != a.lastProblem || err == nil && !a.reached
	a.lastProblem, a.reached = lastProblem, err == nil
	a.mu.Unlock()
	switch {
	case changed && err == nil:
		a.opts.Log("reporting to the colony at %s", a.opts.Client)
		signal(a.changed) // the poll may not have told of the whole gap
	case changed:
		a.opts.Log("keeping reports for the colony, and trying again: %v", err)
	}
}

func (a *Agent) sendBatch(ctx context.Context, entries []entry, frames []byte) error {
	ctx, cancel := context.WithTimeout(ctx, batchTimeout)
	defer cancel()
	var reply batchReply
	if err := a.send(ctx, reportMeasurements, frames, &reply); err != nil {
		return err
	}
	// A colony refuses an empty batch, so this reply is something else's.
	if len(reply.Receipts) == 0 {
		return fmt.Errorf("%s gave no receipts; check that it is a colony", a.opts.Client)
	}
	if len(reply.Receipts) != len(entries) {
		return server.Refusal(http.StatusBadRequest, "it found %d flushes in %d files", len(reply.Receipts), len(entries))
	}
	a.backlog.mu.Lock()
	gap, losing := a.backlog.state.Gap, a.backlog.state.Losing
	a.backlog.mu.Unlock()
	refused := false
	for i, r := range reply.Receipts {
		if r.Status == ingest.Refused {
			refused = true
			a.drop(entries[i:i+1], "the colony refused it: "+r.Error)
		}
	}
	a.backlog.remove(entries, !refused)
	if losing && !refused && gap.Flushes > 1 {
		a.opts.Log("dropped in all %s", describe(gap))
	}
	for _, b := range reply.Unindexed {
		a.offer(b)
	}
	return nil
}

// offerBuilds sends the functions of those builds that the colony wants.
func (a *Agent) offerBuilds(ctx context.Context) (failures error) {
	var due []serviceBuild
	a.mu.Lock()
	for id, b := range a.builds {
		if b.due && !b.refused {
			b.due, due = false, append(due, serviceBuild{b.service, id})
		}
	}
	a.mu.Unlock()
	for _, b := range due {
		err := a.offerBuild(ctx, b)
		// The build's flushes meet the same denial, and tell of it. Once one of them is
		// taken, its receipt asks for the functions.
		if err == nil || server.StatusOf(err) == http.StatusForbidden {
			continue
		}
		if isFinal(err) {
			a.opts.Log("the colony refused the functions of %s: %v", b.Service, err)
		} else {
			failures = errors.Join(failures, err)
		}
		a.mu.Lock()
		a.builds[b.BuildID].due, a.builds[b.BuildID].refused = true, isFinal(err)
		a.mu.Unlock()
	}
	return failures
}

// offerBuild asks whether the colony wants a build's functions, and sends them if so. A build
// that is not indexed yet is offered again when Indexed is called. One that another agent is
// sending is offered again if that fails, because a receipt then asks for it.
func (a *Agent) offerBuild(ctx context.Context, b serviceBuild) error {
	for _, whole := range []bool{false, true} {
		timeout := grace
		if whole {
			timeout = functionsTimeout
		}
		report, err := a.host.Functions(ctx, b.Service, b.BuildID, whole)
		if report == nil {
			return err
		}
		var receipt ingest.FunctionsReceipt
		waiting, cancel := context.WithTimeout(ctx, timeout)
		err = a.post(waiting, reportFunctions, report, &receipt)
		cancel()
		if whole && err == nil {
			a.opts.Log("reported %s (build %.12s): %d functions registered, %d updated", b.Service, b.BuildID, receipt.Registered, receipt.Updated)
		}
		if err != nil || !receipt.Wanted {
			return err
		}
	}
	return nil
}

// awaitDelivery waits until the colony has all that the backlog now holds.
func (a *Agent) awaitDelivery(ctx context.Context) {
	_, through := a.backlog.span()
	for tick := time.Tick(10 * time.Millisecond); ctx.Err() == nil; <-tick {
		if oldest, _ := a.backlog.span(); oldest >= through {
			return
		}
	}
}
