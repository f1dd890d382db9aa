package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/colony"
	"github.com/probe/probe/internal/engine"
	"github.com/probe/probe/internal/mcp"
	"github.com/probe/probe/internal/metrics"
	"github.com/probe/probe/internal/server"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/store/clickhouse"
	"github.com/probe/probe/internal/web"
)

// daemon is the parts of `probe serve`.
type daemon struct {
	settings daemonSettings
	policy   *access.Policy

	engine    *engine.Engine
	maintain  func(context.Context)
	audit     *access.Audit
	storeName string
	storeErr  error         // why ClickHouse cannot be used yet
	agent     *colony.Agent // if the daemon reports to a colony
	hub       *colony.Hub   // if it is one
}

// open makes the parts, and refuses what would fail at every call.
func (d *daemon) open(ctx context.Context) (err error) {
	s := &d.settings
	opts := engine.Options{User: s.store.user, Config: s.Config, StorePath: s.store.path, Daemon: true}
	if s.Store.ClickHouse != "" {
		db, err := s.clickHouse()
		if err != nil {
			return err
		}
		opts.Database, opts.StorePath = db, db.String()
	}
	switch {
	case s.Colony.URL != "":
		if d.agent, err = s.newAgent(d.record); err != nil {
			return err
		}
		opts.Colony = d.agent
	case d.policy.Grants(access.Report):
		d.hub = colony.NewHub()
		opts.Agents = d.hub
	}
	d.engine, d.storeName = engine.New(opts), opts.StorePath
	// A database server may well come up after this one.
	if _, err := api.ListServices.On(store.Impatient(ctx), d.engine, api.ServicesRequest{}); errors.Is(err, clickhouse.ErrUnavailable) {
		d.storeErr = err
	} else if err != nil && !errors.Is(err, store.ErrBusy) { // what is measured meanwhile is spooled
		return err
	}
	if d.maintain, err = d.engine.Maintainer(logLine); err != nil {
		return err
	}
	d.audit, err = access.OpenAudit(s.audit.path, s.audit.user)
	return advise(s.audit.user, err)
}

func (d *daemon) record(c access.Caller, r access.Record) {
	if err := d.audit.Write(c, r); err != nil {
		logLine("%v", err)
	}
}

func (d *daemon) server() *server.Server {
	opts := server.Options{
		Config: d.settings.Config, Policy: d.policy, Audit: d.audit, Log: logLine,
		Engine: func(c access.Caller) api.Backend { return d.engine.For(d.policy.Permit(c)) },
		Metrics: func(c access.Caller) http.Handler {
			return metrics.Handler(metrics.Sources{Totals: d.engine.For(d.policy.Permit(c)).Totals, Spans: d.engine.Spans, Agent: d.agent, Hub: d.hub})
		},
		MCP:  mcp.NewHTTP(server.BackendOf, mcp.Options{Version: version()}),
		Page: web.Files(),
	}
	if d.settings.Store.ClickHouse == "" {
		opts.StorePath = d.storeName
	}
	if d.hub != nil {
		opts.Agents = d.hub.Routes(d.engine.Reports, d.policy, logLine)
	}
	return server.New(opts)
}

// run serves until ctx ends or a part fails. Each part stops before the one that it
// feeds, so that all that was accepted is stored, and all that is stored is reported.
func (d *daemon) run(ctx context.Context, listeners []net.Listener, receivers []spanReceiver) (err error) {
	// background runs fn until the function that it returns is called.
	background := func(fn func(context.Context)) (stop func()) {
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		var running sync.WaitGroup
		running.Go(func() { fn(ctx) })
		return func() { cancel(); running.Wait() }
	}
	if d.agent != nil {
		defer background(func(ctx context.Context) { d.agent.Run(ctx, d.engine) })()
	}
	defer d.engine.Close()
	if receivers != nil {
		var lost error
		stop := background(func(ctx context.Context) { lost = d.engine.Spans.Keep(ctx, logLine) })
		defer func() {
			stop()
			if lost != nil {
				err = errors.Join(err, fmt.Errorf("the last spans are lost: %w", lost))
			}
		}()
	}
	group, serving := errgroup.WithContext(ctx)
	group.Go(func() error { return d.server().Serve(serving, listeners...) })
	group.Go(func() error { d.maintain(serving); return nil })
	for _, r := range receivers {
		group.Go(func() error { return r.run(serving, d.engine.Spans, d.policy) })
	}
	return group.Wait()
}
