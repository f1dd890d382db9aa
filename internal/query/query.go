// Package query answers the operations that only read the store. Each has one file, which
// registers it.
package query

import (
	"context"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/config"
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
	Config config.Config
	Fleet  *fleet.Fleet
	Finder *target.Finder
	Spans  *ingest.Spans

	zoom zoomCache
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

// Handlers returns those of all the queries.
func (q *Queries) Handlers() (handlers []api.Handler) {
	for _, bind := range registered {
		handlers = append(handlers, bind(q))
	}
	return handlers
}
