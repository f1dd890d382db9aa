package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/endpoint"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/static/source"
	"github.com/probe/probe/internal/store"
)

// indexer brings the stored index of one build up to date.
type indexer struct {
	engine  *Engine
	bin     *dwarf.Binary
	build   static.Build
	user    access.User // who reads the source
	options source.Options
	stored  store.BuildRecord
	index   *static.Index // nil until it is needed
	// routesKnown, if not nil, is told the build's routes as soon as they are known.
	routesKnown func([]endpoint.Route)
	// handlers has those routes, from just before routesKnown is called.
	handlers discovery.Handlers
	// ownKnown is told the build's own code when an index is made or read.
	ownKnown func(ownCode string)
}

// newIndexer prepares to index a binary that is to be stored as service, or under
// its own name if that is empty.
func (e *Engine) newIndexer(bin *dwarf.Binary, src Source, service string) (*indexer, error) {
	if err := e.secureIdentity(bin); err != nil {
		return nil, err
	}
	x := &indexer{engine: e, bin: bin, build: static.Describe(bin), ownKnown: func(string) {}}
	user := e.user
	if e.daemon && !src.configured {
		// Loading source runs programs that the source chooses.
		configured := e.configuredSource(cmp.Or(service, filepath.Base(x.build.Path)), x.build.Path)
		if src.Dir != "" && src.Dir != configured {
			return nil, BadRequest("the daemon loads only the source that serve.watch names in its configuration; leave out --source, or use a local store with --db")
		}
		if src.None = src.None || configured == ""; !src.None {
			src.Dir = configured
		}
	}
	if e.daemon && !src.None {
		var err error
		if user, err = access.OwnerOf(src.Dir); err != nil {
			return nil, fmt.Errorf("cannot use %q as source: %w", src.Dir, err)
		}
	}
	x.user = user
	x.options = source.Options{SourceDir: src.Dir, NoSource: src.None, User: user.Credential, Home: user.Home}
	return x, nil
}

func (x *indexer) readStored(ctx context.Context) error {
	err := x.engine.store.Read(ctx, func(tx store.Reader) (err error) {
		x.stored, _, err = tx.Build(x.build.ID)
		return err
	})
	if errors.Is(err, store.ErrEmpty) || x.engine.canSpool(err) { // the binary can tell the same
		return nil
	}
	return err
}

// wantsSource reports whether there is source that the stored index lacks, or has
// in an older state.
func (x *indexer) wantsSource() bool {
	dir, found := source.Find(x.bin, x.options)
	if !found {
		return x.options.SourceDir != "" // which must get its error
	}
	stale := dir != x.stored.SourceDir
	_ = x.user.Do(func() error {
		stale = stale || source.Stamp(dir) != x.stored.SourceStamp
		return nil
	})
	return stale
}

// machineIndex returns the index without source, from the store if it is there.
func (x *indexer) machineIndex(ctx context.Context) (index *static.Index, err error) {
	defer func() {
		if err == nil {
			x.ownKnown(index.Build.OwnCode)
		}
	}()
	if err := x.readStored(ctx); err != nil {
		return nil, err
	}
	if !x.stored.Indexed {
		x.index, err = static.FromMachineCode(x.bin)
		return x.index, err
	}
	err = x.engine.store.Read(ctx, func(tx store.Reader) (err error) {
		index, err = tx.Graph(x.build.ID)
		return err
	})
	return index, err
}

// update stores what is missing, and returns warnings. What machine code gives
// is stored first, so that queries work early and the end of ctx costs only
// what source would have added.
func (x *indexer) update(ctx context.Context) (_ []string, err error) {
	if x.stored.Indexed && !x.wantsSource() {
		return nil, nil
	}
	release, err := x.engine.takeTurn(ctx, x.build.ID)
	if err != nil {
		return nil, nil // the one whose turn it is completes it
	}
	defer release()
	if err := x.readStored(context.WithoutCancel(ctx)); err != nil || x.stored.Indexed && !x.wantsSource() {
		return nil, err
	}
	if x.index == nil {
		if x.index, err = static.FromMachineCode(x.bin); err != nil {
			return nil, err
		}
	}
	index := x.index
	x.index = nil
	x.ownKnown(index.Build.OwnCode)
	x.announce(index.Functions, index.Routes)
	put := func() error {
		err := x.engine.storeIndex(context.WithoutCancel(ctx), index)
		if colony := x.engine.colony; colony != nil && err == nil {
			colony.Indexed(x.build.ID)
		}
		return err
	}
	if !x.stored.Indexed {
		if err := put(); err != nil {
			return nil, err
		}
	}
	switch err := source.Add(ctx, index, x.bin, x.options); {
	case ctx.Err() != nil && err != nil:
		return append(index.Warnings, "source analysis was interrupted; `probe index "+quoted(x.build.Path)+"` completes it"), nil
	case err != nil:
		return nil, err
	case index.Build.SourceDir == "":
		return index.Warnings, nil
	}
	return index.Warnings, put()
}

// announce calls routesKnown, the first time.
func (x *indexer) announce(functions []static.Function, routes []static.Route) {
	if x.routesKnown == nil {
		return
	}
	named := make([]endpoint.Route, len(routes))
	for i, r := range routes {
		named[i] = endpoint.Route{Method: r.Method, Pattern: r.Pattern, Handler: functions[r.Handler].Name}
	}
	x.handlers = discovery.NewHandlers(functions, routes)
	x.routesKnown(named)
	x.routesKnown = nil
}

// announceStored is announce for a build that is indexed already.
func (x *indexer) announceStored(ctx context.Context) error {
	if x.routesKnown == nil {
		return nil
	}
	return x.engine.store.Read(ctx, func(tx store.Reader) error {
		var functions []static.Function
		routes, err := tx.Routes(x.build.ID)
		var build store.BuildRecord
		if err == nil && len(routes) > 0 {
			build, _, err = tx.Build(x.build.ID)
		}
		if err == nil && len(routes) > 0 {
			// All the processes of a watch ask at once.
			functions, err = x.engine.nameCache.get(build, func() ([]static.Function, error) { return tx.Functions(build.ID) })
		}
		if err == nil && (len(routes) > 0 || x.stored.Indexed) {
			x.announce(functions, routes)
		}
		return err
	})
}

// checkGivenSource refuses a mistyped directory, which indexing would find only
// behind a measurement.
func (x *indexer) checkGivenSource() error {
	if dir := x.options.SourceDir; dir != "" {
		if _, found := source.Find(x.bin, x.options); !found {
			return fmt.Errorf("cannot use %q as source; give --source a readable directory of the program's Go module", dir)
		}
	}
	return nil
}
