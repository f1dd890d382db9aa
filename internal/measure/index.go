package measure

import (
	"context"
	"errors"
	"runtime/debug"
	"sync"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/endpoint"
	"github.com/probe/probe/internal/indexer"
	"github.com/probe/probe/internal/panics"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

// backgroundIndex indexes the target's build while it is measured, and then embeds its functions.
type backgroundIndex struct {
	job *indexer.Job
	// machine is the index without source. It is read only if a user names a function.
	machine *static.Index

	// routed is closed once requests can be named. handlers is set by then.
	routed   chan struct{}
	handlers discovery.Handlers

	stop, stopEmbedding context.CancelFunc
	// done is nil until the start, and closed once notes and err are set.
	done  chan struct{}
	notes api.Notes
	err   error
}

// start begins the work, which outlives ctx. requests may be nil.
func (b *backgroundIndex) start(ctx context.Context, x *indexer.Indexer, m store.Measurement, requests *requestCounter) {
	ctx, b.stop = context.WithCancel(context.WithoutCancel(ctx))
	embedding, stopEmbedding := context.WithCancel(ctx)
	b.done, b.stopEmbedding = make(chan struct{}), stopEmbedding
	routed := sync.OnceFunc(func() { close(b.routed) })
	if requests == nil {
		routed()
	} else {
		b.job.RoutesKnown = func(routes []endpoint.Route, handlers discovery.Handlers) {
			b.handlers = handlers
			requests.monitor.SetRoutes(routes)
			routed()
		}
	}
	go func() {
		defer close(b.done)
		defer routed()
		b.err = panics.Catch(func() error {
			err := b.update(store.Impatient(ctx), m)
			if err == nil && ctx.Err() == nil {
				x.Embed(embedding, m.BuildID, &b.notes)
			}
			return err
		})
		if ctx.Err() != nil && errors.Is(b.err, context.Canceled) {
			b.err = nil
		}
	}()
}

func (b *backgroundIndex) update(ctx context.Context, m store.Measurement) error {
	job := b.job
	if job.Stored.Indexed {
		if err := job.Recall(ctx, m.Service, m.From); errors.Is(err, store.ErrBusy) {
			job.Stored = store.BuildRecord{} // the binary can tell the same
		} else if err != nil {
			return err
		}
	}
	if !job.Stored.Indexed {
		defer debug.FreeOSMemory()
	}
	if err := job.Update(ctx, &b.notes); err != nil || ctx.Err() != nil {
		return err
	}
	// Another measurement may have done the indexing.
	if err := job.Recall(ctx, m.Service, m.From); !errors.Is(err, store.ErrBusy) {
		return err
	}
	return nil
}

// await waits for the index. The end of ctx skips the source.
func (b *backgroundIndex) await(ctx context.Context, observer api.Observer) {
	defer context.AfterFunc(ctx, b.stop)()
	b.stopEmbedding() // which can take minutes, and the report does not need
	if !isClosed(b.done) {
		observer.TellIndexing()
	}
	<-b.done
}

// abandon ends the work, if it was started.
func (b *backgroundIndex) abandon() {
	if b.done != nil {
		b.stop()
		<-b.done
	}
}
