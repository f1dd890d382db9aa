package colony

import (
	"context"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/fleet"
	"github.com/probe/probe/internal/ingest"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/server"
	"github.com/probe/probe/internal/store"
)

const (
	// An agent waits from the first to the second of these between tries.
	firstPause, longestPause = 250 * time.Millisecond, 8 * time.Second
	// shutdownWait bounds what the colony adds to the time that a daemon takes to stop.
	shutdownWait = 5 * time.Second
)

// AgentOptions configure an Agent.
type AgentOptions struct {
	Client *server.Client
	// Backlog is a directory, which User opens, and BacklogBytes the most to keep there.
	Backlog      string
	User         access.User
	BacklogBytes int64
	// Audit records the colony's tasks.
	Audit func(access.Caller, access.Record)
	Log   func(format string, args ...any)
}

// Host is the engine of an agent's host.
type Host interface {
	Host() string
	Watched() []fleet.Instance
	Functions(ctx context.Context, service, buildID string, whole bool) (*ingest.FunctionsReport, error)
	Perform(ctx context.Context, task fleet.Task, began func(*report.Outcome)) (*report.Outcome, error)
}

// Agent is a daemon's end of its connection to a colony. It is a flush.Colony.
type Agent struct {
	opts    AgentOptions
	backlog *backlog
	host    Host
	send    func(ctx context.Context, route string, body []byte, reply any) error
	// queued and changed wake the sending of reports and the polling for tasks.
	queued, changed chan struct{}

	mu          sync.Mutex
	builds      map[string]*localBuild  // by ID
	lastProblem string                  // what the log last said is wrong with the colony
	reached     bool                    // the last report was answered
	tasks       map[string]*runningTask // by ID
}

// NewAgent opens the backlog. The agent takes reports at once, and sends them in Run.
func NewAgent(opts AgentOptions) (*Agent, error) {
	b, err := openBacklog(opts.Backlog, opts.User, opts.BacklogBytes)
	if err != nil {
		return nil, err
	}
	return &Agent{
		opts: opts, backlog: b, send: opts.Client.Report, queued: make(chan struct{}, 1), changed: make(chan struct{}, 1),
		builds: map[string]*localBuild{}, tasks: map[string]*runningTask{},
	}, nil
}

// Run reports and takes tasks until ctx ends, which should be after the host's last
// flush. Then it sends what it quickly can, and tells the colony that it has gone.
func (a *Agent) Run(ctx context.Context, host Host) {
	a.host = host
	sending, stopSending := context.WithCancel(context.WithoutCancel(ctx))
	var sender sync.WaitGroup
	sender.Go(func() { a.sendReports(sending) })
	last := a.pollTasks(ctx)

	leaving, cancel := context.WithTimeout(sending, shutdownWait)
	defer cancel()
	if a.Stats().Reached {
		a.awaitDelivery(leaving)
	}
	stopSending()
	sender.Wait()
	if waiting := a.Stats().Flushes; waiting > 0 {
		a.opts.Log("%d reports wait in %s for the next start", waiting, a.opts.Backlog)
	}
	if a.Stats().Reached {
		leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		last.Sequence, last.Leaving = last.Sequence+1, true
		_ = a.post(leaving, awaitTasks, last, &orders{}) // or else it is missed for a while
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Report implements flush.Colony.
func (a *Agent) Report(f *store.Flush) {
	if f.Sequence == 1 && f.Measurement.Kind != store.Spans {
		a.offer(serviceBuild{f.Measurement.Service, f.Build.ID})
	}
	e := entry{from: f.Measurement.To.Unix(), to: f.Measurement.To.Unix()}
	for _, p := range f.Periods {
		if p.HasProfile() {
			e.from = min(e.from, p.Profile.From.Unix())
		} else if p.HasTraffic() {
			e.from = min(e.from, p.Traffic.From.Unix())
		}
	}
	frame, size, err := pack(f)
	var pushedOut []entry
	e.plain = int64(size)
	if err == nil {
		pushedOut, err = a.backlog.add(frame, e)
	}
	if pushedOut != nil {
		a.drop(pushedOut, "the backlog is full; raise colony.backlog_mb to keep more")
	}
	if err != nil {
		a.drop([]entry{e}, err.Error())
	}
	signal(a.queued)
	signal(a.changed)
}

// drop records that entries are lost. In a run of losses it logs the first, and then each
// time that their number passes a power of two.
func (a *Agent) drop(entries []entry, why string) {
	gap, began := a.backlog.recordLoss(entries)
	if before := gap.Flushes - int64(len(entries)); began || bits.Len64(uint64(gap.Flushes)) > bits.Len64(uint64(before)) {
		a.opts.Log("dropped %s: %s", describe(gap), why)
	}
	signal(a.changed)
}

func describe(gap fleet.Gap) string {
	return fmt.Sprintf("%d of the reports for the colony, from %s to %s", gap.Flushes, gap.From.Format(time.RFC3339), gap.To.Format(time.RFC3339))
}

func (a *Agent) post(ctx context.Context, route string, request, reply any) error {
	frame, _, err := pack(request)
	if err != nil {
		return err
	}
	return a.send(ctx, route, frame, reply)
}

// backoff waits ever longer between tries, and not in step with other agents.
type backoff struct{ last time.Duration }

func (p *backoff) wait(ctx context.Context) {
	p.last = min(max(2*p.last, firstPause), longestPause)
	select {
	case <-ctx.Done():
	case <-time.After(p.last/2 + rand.N(p.last)):
	}
}

// AgentStats is an agent's health.
type AgentStats struct {
	// Flushes and Bytes wait in the backlog, and Dropped have been lost since the start.
	Flushes, Bytes, Dropped int64
	// Reached means that the colony answered the last report.
	Reached bool
	Gap     fleet.Gap
}

// Stats returns the agent's health.
func (a *Agent) Stats() AgentStats {
	a.mu.Lock()
	reached := a.reached
	a.mu.Unlock()
	b := a.backlog
	b.mu.Lock()
	defer b.mu.Unlock()
	return AgentStats{Flushes: int64(len(b.entries)), Bytes: b.bytes, Dropped: b.dropped, Reached: reached, Gap: b.state.Gap}
}
