// Package engine wires probe's parts together, and is the api.Backend that carries out
// operations in this process. It gives each call its caller's permit, and sends it to the
// package that does the work.
package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/doctor"
	"github.com/probe/probe/internal/fleet"
	"github.com/probe/probe/internal/flush"
	"github.com/probe/probe/internal/indexer"
	"github.com/probe/probe/internal/ingest"
	"github.com/probe/probe/internal/investigate"
	"github.com/probe/probe/internal/measure"
	"github.com/probe/probe/internal/query"
	"github.com/probe/probe/internal/session"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/store/duckdb"
	"github.com/probe/probe/internal/target"
	"github.com/probe/probe/internal/view"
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
	// Agents is a colony's agents, and Colony an agent's colony. Either may be nil.
	Agents fleet.Agents
	Colony flush.Colony
}

// Engine works on one store for one caller. It is safe for concurrent use.
type Engine struct {
	*parts
	permit access.Permit
}

// parts are shared by all the callers of one process.
type parts struct {
	// Reports takes what agents send, and Spans what OpenTelemetry does.
	Reports *ingest.Reports
	Spans   *ingest.Spans

	config   config.Config
	store    store.Database
	finder   *target.Finder
	indexer  *indexer.Indexer
	totals   *flush.Totals
	runner   *measure.Runner
	sessions *session.Table
	fleet    *fleet.Fleet
	views    *view.Source
	handlers map[string]api.Handler
	shutDown context.CancelCauseFunc
}

// New returns an engine that allows everything. It does not touch the store.
func New(opts Options) *Engine {
	settings, db, host := opts.Config, opts.Database, opts.Config.Serve.HostName
	if db == nil {
		window := time.Duration(settings.Discovery().CallGraph.ContributionWindow)
		db = duckdb.New(duckdb.Options{Path: opts.StorePath, As: opts.User.Do, ContributionWindow: window})
	}
	if host == "" {
		host, _ = os.Hostname()
	}
	lifetime, shutDown := context.WithCancelCause(context.Background())
	p := &parts{config: settings, store: db, totals: new(flush.Totals), sessions: session.NewTable(lifetime), shutDown: shutDown}
	watchlist, writer := new(target.Watchlist), flush.NewWriter(db, opts.Colony)

	p.finder = &target.Finder{Store: db, Host: host, Watchlist: watchlist}
	p.indexer = &indexer.Indexer{
		Store: db, Config: settings, User: opts.User, Daemon: opts.Daemon, Colony: opts.Colony, Finder: p.finder,
	}
	p.runner = &measure.Runner{
		Store: db, StorePath: opts.StorePath, Config: settings, Finder: p.finder, Indexer: p.indexer, Writer: writer, Totals: p.totals,
	}
	p.fleet = &fleet.Fleet{
		Agents: opts.Agents, Host: host, Watchlist: watchlist, Indexer: p.indexer, Lifetime: lifetime, Started: time.Now(),
		Local: &fleet.Worker{Runner: p.runner, Sessions: p.sessions, Watchlist: watchlist},
	}
	p.Reports = ingest.NewReports(lifetime, p.indexer, p.totals, p.retention())
	p.Spans = ingest.NewSpans(db, p.fleet, writer, p.totals, time.Duration(settings.Serve.FlushInterval))
	p.views = &view.Source{StorePath: opts.StorePath, Config: settings, Indexer: p.indexer, Fleet: p.fleet, Refresh: p.refresh}
	queries := &query.Queries{Views: p.views, Store: db, Fleet: p.fleet, Finder: p.finder, Spans: p.Spans}

	m := measurer{p}
	p.handlers = map[string]api.Handler{}
	for _, h := range append(slices.Concat(queries.Handlers(), p.sessions.Handlers()),
		api.Investigate.HandledBy((&investigate.Investigator{Views: p.views, Measurer: m}).Ask),
		api.IndexBinary.HandledBy(p.indexer.Index),
		api.AttachProcess.HandledBy(m.attach),
		api.TraceFunctions.HandledBy(m.trace),
		api.TraceRequestPath.HandledBy(m.requestPath),
		api.StartSession.HandledBy(m.startSession),
		api.CheckHost.HandledBy(doctor.Doctor{Store: db, StorePath: opts.StorePath, Home: opts.User.Home}.Check),
	) {
		p.handlers[h.Name] = h
	}
	return &Engine{p, access.Unrestricted}
}

// For returns the engine as one of a daemon's callers may use it.
func (e *Engine) For(permit access.Permit) *Engine { return &Engine{e.parts, permit} }

// Call implements api.Backend.
func (e *Engine) Call(ctx context.Context, name string, request, reply any) error {
	h, known := e.handlers[name]
	if !known {
		return fmt.Errorf("there is no operation %q", name)
	}
	if h.NeedsDiscovery && !bool(e.config.Discovery().Enabled) {
		return errors.New("function discovery is turned off; set colony.discovery.enabled in the configuration")
	}
	if err := h.Run(ctx, e.permit.For(h.Right), request, reply); err != nil {
		return bpf.ExplainFileLimit(err)
	}
	reply.(api.Noted).Noted().ListSteps(h.Subject(reply).Service)
	return nil
}

// SQL runs a read-only query with the rights of the engine's user. DuckDB is no sandbox, so
// a server must never offer this to its clients.
func (e *Engine) SQL(ctx context.Context, text string) (*api.SQLReply, error) {
	const maxRows = 1_000_000
	table, err := e.store.Query(ctx, text, maxRows)
	if err != nil {
		return nil, e.views.ExplainEmpty(err)
	}
	return &api.SQLReply{Columns: table.Columns, Rows: append([][]any{}, table.Rows...), Omitted: table.Omitted}, nil
}

// CheckReady finds out early whether a process could be measured, and the result stored.
func (e *Engine) CheckReady(ctx context.Context) error {
	if err := bpf.CheckPrivileges(); err != nil {
		return err
	}
	// What finds the store busy goes to its spool.
	if err := e.store.Write(store.Impatient(ctx), func(store.Writer) error { return nil }); !errors.Is(err, store.ErrBusy) {
		return err
	}
	return nil
}

// Close ends the debug sessions and stores their results.
func (e *Engine) Close() {
	e.shutDown(measure.StopReason("probe is shutting down"))
	e.sessions.Wait()
}

// refresh stores what is being measured of a service, here and on its agents.
func (p *parts) refresh(ctx context.Context, permit access.Permit, service, host string) {
	p.fleet.Refresh(ctx, permit, service, host, false)
	p.refreshLocal(ctx, permit, service)
}

func (p *parts) refreshLocal(ctx context.Context, permit access.Permit, service string) {
	p.Spans.Refresh(ctx)
	p.runner.Refresh(ctx, permit, service)
}
