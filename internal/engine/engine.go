// Package engine has each of probe's operations once, as a method with a
// request and a reply type. The command line is a thin adapter over it.
//
// Replies are the JSON that users see. A figure that was not measured is nil.
package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/endpoint"
	"github.com/probe/probe/internal/search"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/store/duckdb"
)

// Options configure an Engine.
type Options struct {
	// User is the one with whose rights files are opened.
	User   access.User
	Config config.Config
	// StorePath is the store's file.
	StorePath string
	// Daemon means that the store is shared among users.
	Daemon bool
	// Database, if not nil, is used instead of the file. StorePath then only names it.
	Database store.Database
	// Fleet is a colony's agents, and Colony an agent's colony. Either may be nil.
	Fleet  Fleet
	Colony Colony
}

// Engine works on one store for one caller. It is safe for concurrent use.
type Engine struct {
	*shared
	policy *access.Policy // nil outside a daemon, where everything is allowed
	caller access.Caller
}

// shared is what all callers of one process have in common.
type shared struct {
	user      access.User
	config    config.Config
	store     store.Database
	storePath string
	daemon    bool
	host      string
	started   time.Time
	fleet     Fleet
	colony    Colony
	intake    intake
	spans     spanIntake
	totals    totals
	writes    sharedWrite
	unwatched unwatched

	lifetime     context.Context
	end          context.CancelCauseFunc
	sessionSlots *semaphore.Weighted
	searchCache  cache[*search.Index]
	lastSearched atomic.Pointer[searchSubject]
	nameCache    cache[[]static.Function]
	zoomCache    zoomCache

	mu        sync.Mutex
	sessions  []*session
	live      []*measurement
	indexing  map[string]chan struct{} // by build ID; closed when that is done
	refreshed map[string]time.Time     // by agent, of those that were told to report just now
	lastPID   map[string]int           // by service, of the process that was last indexed for a query
}

// New returns an engine. It does not touch the store.
func New(opts Options) *Engine {
	s := &shared{
		user: opts.User, config: opts.Config, storePath: opts.StorePath, daemon: opts.Daemon,
		store: opts.Database, fleet: opts.Fleet, colony: opts.Colony,
		sessionSlots: semaphore.NewWeighted(maxActiveSessions), indexing: map[string]chan struct{}{}, lastPID: map[string]int{},
	}
	if s.store == nil {
		s.store = duckdb.New(duckdb.Options{Path: s.storePath, As: s.user.Do, ContributionWindow: time.Duration(s.config.Discovery().CallGraph.ContributionWindow)})
	}
	if s.host = s.config.Serve.HostName; s.host == "" {
		s.host, _ = os.Hostname()
	}
	s.refreshed, s.intake.leases, s.started = map[string]time.Time{}, map[string]time.Time{}, time.Now()
	s.spans.tally, s.spans.records = endpoint.NewSpans(s.spanStep()), map[string]*spanRecord{}
	s.lifetime, s.end = context.WithCancelCause(context.Background())
	return &Engine{shared: s}
}

// Host returns the name that measurements give this host.
func (e *Engine) Host() string { return e.host }

func (e *Engine) own(build static.Build) discovery.Own {
	if len(e.config.OwnPackages) > 0 {
		return e.config.OwnPackages
	}
	return build.OwnPaths()
}

// RequestError is a request that is wrong in itself, whatever is stored or running.
type RequestError struct{ error }

// BadRequest returns a RequestError.
func BadRequest(format string, args ...any) error { return RequestError{fmt.Errorf(format, args...)} }

// WithoutPath returns the cause of an error whose message names the path already.
func WithoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// Notes is part of every reply.
type Notes struct {
	Warnings []string `json:"warnings,omitempty"`
	// Failed means that a step after the measuring failed, such as storing it. The reply
	// is given all the same, because it may be the only copy. A warning has the cause.
	Failed bool `json:"failed,omitempty"`
}

// Fail notes the failure of a step that the reply does not depend on.
func (n *Notes) Fail(err error) {
	n.warn("%v", err)
	n.Failed = true
}

func (n *Notes) clone() Notes { return Notes{slices.Clone(n.Warnings), n.Failed} }

func (n *Notes) warn(format string, args ...any) {
	n.Warnings = append(n.Warnings, dwarf.Abbreviate(fmt.Sprintf(format, args...)))
}

// Notices returns the reply's warnings.
func (n *Notes) Notices() []string { return n.Warnings }

// HasFailed returns Failed.
func (n *Notes) HasFailed() bool { return n.Failed }

// Period says what a reply's measurements are of.
type Period struct {
	BuildID string    `json:"build_id"`
	From    time.Time `json:"from,omitzero"`
	To      time.Time `json:"to,omitzero"`
}
