// Package endpoint measures the HTTP and gRPC requests that a service answers. A Monitor does so
// with uprobes on the servers of a live Go process. Spans does so from OpenTelemetry's spans, which
// also show the calls between services.
//
// A Monitor counts every request while its budget allows. Under heavier load it places the probes
// only for short random windows (window.go), and estimates the requests in the gaps between them
// (estimate.go). Meanwhile a scanner (scanner.go) finds long requests by reading goroutines.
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
	"github.com/probe/probe/internal/panics"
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
	// Store names the place where the requests will be kept. Monitors of one process that
	// give the same name divide its requests among them, in Period.Unclaimed.
	Store string

	singleLinks bool // as on a kernel without uprobe_multi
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
	stopping atomic.Bool
	done     chan struct{} // closed once every probe is gone

	// Only the goroutine that runs watch uses these.
	window   window
	nextPass int64 // of the scanner
	passCost time.Duration
	swept    time.Time

	mu         sync.Mutex
	reader     *reader
	aggregator *aggregator
	timeline   *timeline // the aggregator's
	meter      *activityMeter
	removed    bool // the probes have been taken away, and watch has yet to start again
	released   bool
	warnings   []string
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
	m := &Monitor{image: image, done: make(chan struct{}), aggregator: newAggregator(), warnings: found.warnings}
	m.aggregator.namer.readProgram(image.Binary)
	m.timeline, m.meter, m.window.program = &m.aggregator.estimator.timeline, newActivityMeter(image.Process), &m.program
	defer func() {
		if err != nil {
			m.window.leave()
			m.release()
		}
	}()
	if err := image.Guard(func() error { m.reader = newReader(found, opts.Layout, &m.program, m.aggregator); return nil }); err != nil {
		return nil, err
	}
	if err := m.program.load(found, opts); err != nil {
		return nil, err
	}
	m.window.allowance, err = uprobe.NewAllowance(image.Process, opts.Budget, !opts.Asked)
	if errors.Is(err, uprobe.ErrTooManyAllowances) {
		return nil, err
	} else if err != nil {
		m.warn(fmt.Sprintf("the budget cannot take other sessions on this process into account: %v", err))
	}
	if opts.Store != "" {
		if m.aggregator.estimator.claims, err = openClaims(image.Process, opts.Store); err != nil {
			m.warn(fmt.Sprintf("requests that another measurement of this process counts too are stored twice: %v", err))
		}
	}
	if err := m.window.attach(); err != nil {
		return nil, err
	}
	m.window.countAll()
	m.aggregator.estimator.start(m.meter.read())
	go m.watch()
	return m, nil
}

// SetRoutes gives the routes that static analysis found. They also name the
// requests that have been seen since the last Flush.
func (m *Monitor) SetRoutes(routes []Route) {
	parsed := parseRoutes(routes)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.aggregator.namer.setRoutes(parsed)
}

// Period is the requests that have ended since the last one, and those in flight.
type Period struct {
	Traffic *callgraph.Traffic
	// Unclaimed is the part of Traffic that no other monitor has taken for the same store.
	Unclaimed *callgraph.Traffic
	Log       *Log
}

// Flush ends a period. It also works after Stop, and after the process has ended.
func (m *Monitor) Flush() (*Period, error) {
	m.aggregator.namer.prepare() // which can take too long to hold the lock for
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.released {
		return nil, fmt.Errorf("reading requests: %w", os.ErrClosed)
	}
	if err := m.gather(); err != nil {
		return nil, err
	}
	estimator := &m.aggregator.estimator
	traffic, log, whole := m.aggregator.take(estimator.edge.at)
	p := &Period{Traffic: traffic, Unclaimed: new(estimator.unclaimed), Log: log}
	estimator.unclaimed, traffic.Lost = callgraph.Traffic{}, m.reader.takeLost()
	p.Unclaimed.Lost = traffic.Lost
	if traffic.Lost*100 > int64(len(log.requests)) {
		m.warn("over one request in a hundred could not be read, or had no end that probe could see; those are missing from the counts")
	}
	if !whole {
		m.warn(fmt.Sprintf("samples are tied to only the first %d requests of a period", maxLogged))
	}
	return p, nil
}

// gather gives the aggregator all that it needs to end a period now.
func (m *Monitor) gather() error {
	running := !m.aggregator.estimator.ended
	if running {
		m.noteRemoval()
		m.timeline.split(m.meter.read())
	}
	if running && !m.removed {
		if err := m.reader.checkAll(); err != nil && !errors.Is(err, process.ErrGone) {
			return err
		}
	}
	return m.reader.addInFlight(running && !m.removed)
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
		m.release()
	}
}

func (m *Monitor) release() {
	m.released = true
	m.program.close()
	m.meter.close()
	m.aggregator.estimator.claims.close()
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
		if err = panics.Catch(func() (err error) { wait, err = m.step(); return err }); err != nil {
			break
		}
		m.program.wakeups.SetDeadline(time.Now().Add(wait))
		err = m.program.wakeups.ReadInto(&record)
		if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, ringbuf.ErrFlushed) {
			err = nil
		}
	}

	m.mu.Lock()
	err = cmp.Or(err, m.restart())
	if m.window.isOpen() {
		m.shut()
	} else {
		m.timeline.split(m.meter.read())
	}
	m.aggregator.estimator.ended = true
	// Abandoned requests can be recognised only while the probes at the ends are still in place.
	_, sweepErr := m.reader.sweep(true)
	err = errors.Join(err, sweepErr, m.reader.checkAll())
	if err != nil && !errors.Is(err, process.ErrGone) {
		m.warn(fmt.Sprintf("requests are no longer measured: %v", err))
	}
	m.mu.Unlock()
	m.window.leave()
}
