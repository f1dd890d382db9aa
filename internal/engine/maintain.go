package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/probe/probe/internal/store"
)

type logger = func(format string, args ...any)

// Maintainer checks the configured watches. It returns the daemon's own work: to
// profile those services and apply retention, until its context ends.
func (e *Engine) Maintainer(log func(format string, args ...any)) (func(context.Context), error) {
	var followers []*follower
	for _, w := range e.config.Serve.Watch {
		f, err := e.newFollower(w, log)
		if err != nil {
			return nil, fmt.Errorf("cannot watch %s: %w", w.Target, err)
		}
		followers = append(followers, f)
	}
	return func(ctx context.Context) { e.maintain(ctx, followers, log) }, nil
}

func (e *Engine) maintain(ctx context.Context, followers []*follower, log logger) {
	var running sync.WaitGroup
	defer running.Wait()
	for _, f := range followers {
		running.Go(func() { f.follow(ctx) })
	}
	if e.config.Search().UsesVectors() {
		running.Go(func() {
			repeat(ctx, time.Duration(e.config.Search().Embeddings.RefreshInterval), func() { e.embedAll(ctx, log) })
		})
	}
	repeat(ctx, e.store.RetainInterval(), func() {
		err := e.store.Write(ctx, func(tx store.Writer) error { return tx.Retain(time.Now(), e.retention()) })
		if err != nil && ctx.Err() == nil {
			log("applying retention: %v", err)
		}
	})
}

func (e *Engine) retention() time.Duration {
	return time.Duration(e.config.Discovery().FunctionRegistry.RetentionDays) * 24 * time.Hour
}

// repeat calls fn now, and at intervals until ctx ends.
func repeat(ctx context.Context, interval time.Duration, fn func()) {
	for tick := time.Tick(interval); ctx.Err() == nil; {
		fn()
		select {
		case <-tick:
		case <-ctx.Done():
		}
	}
}

// embedAll gives vectors to the functions of each service that lack them.
func (e *Engine) embedAll(ctx context.Context, log logger) {
	var services []store.Service
	err := e.store.Read(ctx, func(tx store.Reader) (err error) { services, err = tx.Services(); return err })
	if err != nil && !errors.Is(err, store.ErrEmpty) && ctx.Err() == nil {
		log("looking for functions without a vector: %v", err)
	}
	for _, s := range services {
		if s.Functions == 0 {
			continue
		}
		if _, warnings := e.embed(ctx, s.Build.ID); len(warnings) > 0 && ctx.Err() == nil {
			log("%s: %s", s.Name, warnings[0])
		}
	}
}

// watchedServices returns the services that are being profiled continuously, here
// or by an agent.
func (e *Engine) watchedServices() (names []string) {
	for _, in := range e.Watched() {
		names = append(names, in.Service)
	}
	if e.fleet != nil {
		names = append(names, e.fleet.Services()...)
	}
	return distinct(names)
}

// configuredSource returns the source that the daemon may load for a service.
func (e *Engine) configuredSource(service, executable string) string {
	for _, w := range e.config.Serve.Watch {
		if w.Service == service || w.Service == "" && (w.Target == service || w.Target == executable) {
			return w.Source
		}
	}
	return ""
}
