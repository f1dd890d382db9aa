// Package query answers the operations that only read the store. Each has one file, which
// registers it.
package query

import (
	"context"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/concurrent"
	"github.com/probe/probe/internal/fleet"
	"github.com/probe/probe/internal/ingest"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/target"
	"github.com/probe/probe/internal/view"
)

// Queries answers from one store.
type Queries struct {
	Views  *view.Source
	Store  store.Database
	Fleet  *fleet.Fleet
	Finder *target.Finder
	Spans  *ingest.Spans

	// zoom holds the samples of the last flame graph, because reading them takes far longer
	// than cutting a tree. A zoom finds them by asking for exactly the period of that graph.
	zoom concurrent.Cache[flameKey, *flameSamples]
}

var registered []func(*Queries) api.Handler

// register makes a method the handler of an operation.
func register[Request, Reply any](op api.Operation[Request, Reply], method func(*Queries, context.Context, access.Permit, Request) (*Reply, error)) {
	registered = append(registered, func(q *Queries) api.Handler {
		return op.HandledBy(func(ctx context.Context, permit access.Permit, req Request) (*Reply, error) {
			return method(q, ctx, permit, req)
		})
	})
}

// selecting is a request that embeds an api.Selection.
type selecting interface{ Selected() api.Selection }

// registerView is register for a query that needs only a fresh view of what its request selects.
func registerView[Request selecting, Reply any](op api.Operation[Request, Reply], fill func(*view.View, Request, *Reply) error) {
	register(op, func(q *Queries, ctx context.Context, permit access.Permit, req Request) (*Reply, error) {
		reply := new(Reply)
		notes := any(reply).(api.Noted).Noted()
		return reply, q.Views.ReadFresh(ctx, permit, req.Selected(), notes, func(v *view.View) error { return fill(v, req, reply) })
	})
}

// Handlers returns those of all the queries.
func (q *Queries) Handlers() (handlers []api.Handler) {
	for _, bind := range registered {
		handlers = append(handlers, bind(q))
	}
	return handlers
}
