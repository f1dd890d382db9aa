// Package endpoint measures the HTTP and gRPC requests that a service answers. A
// Monitor does so with uprobes on the servers of a live Go process, and Spans from
// OpenTelemetry's spans, which also show the calls between services.
package endpoint

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cilium/ebpf/ringbuf"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/uprobe"
)

// ErrNoServer means that there is nothing to measure.
var ErrNoServer = errors.New("the program has no net/http or gRPC server")

// Options configure a Monitor.
type Options struct {
	// Layout is that of the target's Go runtime.
	Layout *goruntime.Layout
	// Budget is the fraction of a core that all probes may cost the target. Zero
	// means uprobe.DefaultBudget.
	Budget float64
	// Asked says that the user asked for requests. They then have the whole
	// budget, and not the quarter that unasked probes share.
	Asked bool

	singleLinks bool          // as on a kernel without uprobe_multi
	drainCost   time.Duration // in place of maxDrainCost
}

// Route is a request that a function handles.
type Route struct {
	Method, Pattern string // as in static.Route
	Handler         string // a linker name
}

// Monitor measures the requests of one process. Its methods are safe for
// concurrent use.
type Monitor struct {
	image    *process.Image
	program  program
	window   window // belongs to watch
	stopping atomic.Bool
	done     chan struct{} // closed once every probe is gone

	mu       sync.Mutex
	reader   reader
	tally    *tally
	from     time.Time
	stopped  time.Time // zero while it runs
	released bool
	warnings []string
}

// Start begins to measure. The image must stay open until Close.
func Start(image *process.Image, opts Options) (_ *Monitor, err error) {
	var found *servers
	if err := image.Guard(func() (err error) { found, err = findServers(image); return err }); err != nil {
		return nil, err
	}
	if opts.Layout == nil {
		return nil, fmt.Errorf("requests are not measured: %w", goruntime.ErrUnknownLayout)
	}
	m := &Monitor{image: image, done: make(chan struct{}), tally: newTally(), warnings: found.warnings}
	m.reader = newReader(image, opts.Layout, &m.program, m.tally)
	m.window.program, m.window.drainCost = &m.program, cmp.Or(opts.drainCost, maxDrainCost)
	defer func() {
		if err != nil {
			m.window.leave()
			m.program.close()
		}
	}()
	if err := m.program.load(found, opts); err != nil {
		return nil, err
	}
	if m.window.allowance, err = uprobe.NewAllowance(image.Process, opts.Budget, !opts.Asked); errors.Is(err, uprobe.ErrTooManyAllowances) {
		return nil, err
	} else if err != nil {
		m.warn(fmt.Sprintf("the budget cannot take other sessions on this process into account: %v", err))
	}
	if err := m.window.attach(); err != nil {
		return nil, err
	}
	m.from = time.Now()
	m.window.open()
	go m.watch()
	return m, nil
}

// SetRoutes gives the routes that static analysis found. They also name the
// requests that have been seen since the last Flush.
func (m *Monitor) SetRoutes(routes []Route) {
	parsed := parseRoutes(routes)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tally.names.setRoutes(parsed)
}

// Flush returns the requests that have ended since the last Flush, and those in
// flight. It also works after Stop, and after the process has ended.
func (m *Monitor) Flush() (*callgraph.Traffic, *Log, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.released {
		return nil, nil, fmt.Errorf("reading requests: %w", os.ErrClosed)
	}
	open, err := m.reader.sweep(m.stopped.IsZero())
	if err != nil {
		return nil, nil, err
	}
	to, measured := m.stopped, m.window.takeMeasured()
	if to.IsZero() {
		to = time.Now()
	}
	for i := range open {
		m.tally.add(&open[i], outcome{end: inFlight})
	}
	traffic, log, whole := m.tally.take(monotonic() - int64(time.Since(to)))
	traffic.From, traffic.To, traffic.Measured, traffic.Lost = m.from, to, min(measured, to.Sub(m.from)), m.reader.takeLost()
	m.from = to
	if !whole {
		m.warn(fmt.Sprintf("samples are tied to only the first %d requests of a period", maxLogged))
	}
	return traffic, log, nil
}

// Stop removes the probes. What they measured stays for Flush.
func (m *Monitor) Stop() {
	if !m.stopping.Swap(true) {
		_ = m.program.wakeups.Flush() // wakes watch
	}
	<-m.done
}

// Close stops the monitor and frees what the kernel holds for it.
func (m *Monitor) Close() {
	m.Stop()
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.released {
		m.released = true
		m.program.close()
	}
}

// Warnings says what is not measured, or only in part.
func (m *Monitor) Warnings() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.warnings)
}

func (m *Monitor) warn(text string) {
	if !slices.Contains(m.warnings, text) {
		m.warnings = append(m.warnings, text)
	}
}

// watch reads events and keeps to the budget, until it is stopped.
func (m *Monitor) watch() {
	defer close(m.done)
	var record ringbuf.Record
	var err error
	for err == nil && !m.stopping.Load() && m.image.Process.Alive() {
		var wait time.Duration
		if wait, err = m.step(); err != nil {
			break
		}
		m.program.wakeups.SetDeadline(time.Now().Add(wait))
		if err = m.program.wakeups.ReadInto(&record); errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, ringbuf.ErrFlushed) {
			err = nil
		}
	}

	m.mu.Lock()
	m.window.shut()
	m.stopped = time.Now()
	// Which requests were abandoned can be told only while their ends are still seen.
	_, sweepErr := m.reader.sweep(true)
	if err = errors.Join(err, sweepErr); err != nil && !errors.Is(err, process.ErrGone) {
		m.warn(fmt.Sprintf("requests are no longer measured: %v", err))
	}
	m.mu.Unlock()
	m.window.leave()
}

// step does what is due, and returns how long the next can wait. Probes come and
// go outside the lock, because that takes a grace period.
func (m *Monitor) step() (time.Duration, error) {
	w := &m.window
	shut := w.enforce()

	m.mu.Lock()
	if shut {
		m.warn("requests were too frequent for the probe budget, so they were measured in sampled windows")
	}
	var err error
	var open int
	if w.draining() || m.reader.sweepIsDue() {
		requests, sweepErr := m.reader.sweep(true)
		open, err = len(requests), sweepErr
	} else {
		err = m.reader.readEvents()
	}
	m.mu.Unlock()

	switch {
	case err != nil:
	case w.mayOpen():
		if err = w.attach(); err == nil {
			w.open()
		}
	case w.draining() && (open == 0 || w.drainIsOver()):
		w.detach()
		m.mu.Lock()
		var dropped int
		if dropped, err = m.reader.dropInFlight(); dropped > 0 {
			m.warn("some requests outlasted their window by more than the budget could wait for; they count as lost, so the slowest are missing")
		}
		m.mu.Unlock()
	}
	return w.nextStep(), err
}
