package indexer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/endpoint"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/static/source"
	"github.com/probe/probe/internal/store"
)

// Source says where a job finds a binary's source.
type Source struct {
	api.Source
	// Configured means that it comes from the daemon's configuration, and not from a caller.
	Configured bool
}

// Job brings the stored index of one build up to date.
type Job struct {
	Build static.Build
	// Stored is the store's record of the build, as it was last read.
	Stored store.BuildRecord

	// OwnKnown is told the build's own code whenever an index is made or read.
	OwnKnown func(ownCode string)
	// RoutesKnown, if not nil, is told the build's routes once, as soon as they are known.
	RoutesKnown func([]endpoint.Route, discovery.Handlers)

	indexer *Indexer
	bin     *dwarf.Binary
	user    access.User // who reads the source
	options source.Options
	index   *static.Index // nil until it is needed
}

// NewJob prepares to index a binary that is to be stored as service, or under its own
// name if that is empty.
func (x *Indexer) NewJob(bin *dwarf.Binary, src Source, service string) (_ *Job, err error) {
	j := &Job{indexer: x, bin: bin, user: x.User, OwnKnown: func(string) {}}
	if x.Daemon {
		// A daemon knows a build by its content. Its users share one store, where a
		// borrowed build ID would let one read or replace another's index.
		if err := bin.Guard(func() error { bin.BuildID = bin.ContentID(); return nil }); err != nil {
			return nil, err
		}
	}
	j.Build = static.Describe(bin)
	if x.Daemon && !src.Configured {
		// Loading source runs programs that the source chooses.
		configured := x.configuredSource(cmp.Or(service, filepath.Base(j.Build.Path)), j.Build.Path)
		if src.Dir != "" && src.Dir != configured {
			return nil, advice.Invalid.Errorf("the daemon loads only the source that serve.watch names in its configuration; "+
				"leave out %v, or use a local store with %v", advice.Source, advice.DB)
		}
		src.None = src.None || configured == ""
		if !src.None {
			src.Dir = configured
		}
	}
	if x.Daemon && !src.None {
		if j.user, err = access.OwnerOf(src.Dir); err != nil {
			return nil, fmt.Errorf("cannot use %q as source: %w", src.Dir, err)
		}
	}
	j.options = source.Options{SourceDir: src.Dir, NoSource: src.None, User: j.user.Credential, Home: j.user.Home}
	return j, nil
}

// configuredSource returns the source that the daemon may load for a service.
func (x *Indexer) configuredSource(service, executable string) string {
	for _, w := range x.Config.Serve.Watch {
		if w.Service == service || w.Service == "" && (w.Target == service || w.Target == executable) {
			return w.Source
		}
	}
	return ""
}

// CheckGivenSource refuses a mistyped directory, which indexing would find only
// behind a measurement.
func (j *Job) CheckGivenSource() error {
	if dir := j.options.SourceDir; dir != "" {
		if _, found := source.Find(j.bin, j.options); !found {
			return fmt.Errorf("cannot use %q as source; give --source a readable directory of the program's Go module", dir)
		}
	}
	return nil
}

func (j *Job) readStored(ctx context.Context) error {
	err := j.indexer.Store.Read(ctx, func(tx store.Reader) (err error) {
		j.Stored, _, err = tx.Build(j.Build.ID)
		return err
	})
	if errors.Is(err, store.ErrEmpty) || errors.Is(err, store.ErrBusy) { // the binary can tell the same
		return nil
	}
	return err
}

func (j *Job) upToDate() bool { return j.Stored.Indexed && !j.wantsSource() }

// wantsSource reports whether there is source that the stored index lacks, or has
// in an older state.
func (j *Job) wantsSource() bool {
	dir, found := source.Find(j.bin, j.options)
	if !found {
		return j.options.SourceDir != "" // which must get its error
	}
	stale := dir != j.Stored.SourceDir
	_ = j.user.Do(func() error {
		stale = stale || source.Stamp(dir) != j.Stored.SourceStamp
		return nil
	})
	return stale
}

// MachineIndex returns the index without source, from the store if it is there.
func (j *Job) MachineIndex(ctx context.Context) (index *static.Index, err error) {
	defer func() {
		if err == nil {
			j.OwnKnown(index.Build.OwnCode)
		}
	}()
	if err := j.readStored(ctx); err != nil {
		return nil, err
	}
	if !j.Stored.Indexed {
		j.index, err = static.FromMachineCode(j.bin)
		return j.index, err
	}
	err = j.indexer.Store.Read(ctx, func(tx store.Reader) (err error) {
		index, err = tx.Graph(j.Build.ID)
		return err
	})
	return index, err
}

// GuessOwn returns the build with what the binary's build information says of its own
// code. That serves until the build is indexed.
func (j *Job) GuessOwn() static.Build {
	guess := j.Build
	guess.OwnCode = (&static.Index{Build: guess}).FindOwnCode(static.LocalModules(j.bin))
	return guess
}

// Update stores what is missing. What machine code gives is stored first, so that queries
// work early, and the end of ctx costs only what source would have added.
func (j *Job) Update(ctx context.Context, notes *api.Notes) error {
	if j.upToDate() {
		return nil
	}
	unlock, err := j.indexer.lockBuild(ctx, j.Build.ID)
	if err != nil {
		return nil // the goroutine that holds the lock completes it
	}
	defer unlock()
	if err := j.readStored(context.WithoutCancel(ctx)); err != nil || j.upToDate() {
		return err
	}
	index := j.index
	j.index = nil
	if index == nil {
		if index, err = static.FromMachineCode(j.bin); err != nil {
			return err
		}
	}
	j.OwnKnown(index.Build.OwnCode)
	j.announce(index.Functions, index.Routes)
	put := func() error {
		err := j.indexer.storeIndex(context.WithoutCancel(ctx), index)
		if colony := j.indexer.Colony; colony != nil && err == nil {
			colony.Indexed(j.Build.ID)
		}
		return err
	}
	if !j.Stored.Indexed {
		if err := put(); err != nil {
			return err
		}
	}
	err = source.Add(ctx, index, j.bin, j.options)
	if err != nil && ctx.Err() == nil {
		return err
	}
	notes.Warnings = append(notes.Warnings, index.Warnings...)
	if err != nil {
		notes.Warn("source analysis was interrupted; %v completes it", advice.Index(j.Build.Path))
	} else if index.Build.SourceDir != "" {
		return put()
	}
	return nil
}

// announce calls RoutesKnown, the first time.
func (j *Job) announce(functions []static.Function, routes []static.Route) {
	if j.RoutesKnown == nil {
		return
	}
	named := make([]endpoint.Route, len(routes))
	for i, r := range routes {
		named[i] = endpoint.Route{Method: r.Method, Pattern: r.Pattern, Handler: functions[r.Handler].Name}
	}
	j.RoutesKnown(named, discovery.NewHandlers(functions, routes))
	j.RoutesKnown = nil
}

// Recall tells OwnKnown and RoutesKnown what a stored index has. service is the one that
// has run the build since some time.
func (j *Job) Recall(ctx context.Context, service string, since time.Time) error {
	return errors.Join(j.recallOwn(ctx, service, since), j.announceStored(ctx))
}

// recallOwn also completes the store's record of the build, if that lacks its own code.
func (j *Job) recallOwn(ctx context.Context, service string, since time.Time) error {
	ownCode, isNew, err := j.storedOwnCode(ctx)
	j.OwnKnown(ownCode)
	if !isNew {
		return err
	}
	build := j.Build
	j.Stored.OwnCode, build.OwnCode = ownCode, ownCode
	return j.indexer.Store.Write(ctx, func(tx store.Writer) error { return tx.PutService(service, build, since) })
}

// storedOwnCode returns the own code of the job's build as the store has it, or ""
// if that is not indexed. isNew means that the store lacked it.
func (j *Job) storedOwnCode(ctx context.Context) (ownCode string, isNew bool, err error) {
	if !j.Stored.Indexed || j.Stored.OwnCode != "" {
		return j.Stored.OwnCode, false, nil
	}
	err = j.indexer.Store.Read(ctx, func(tx store.Reader) error {
		index, err := tx.Graph(j.Build.ID)
		if err == nil {
			ownCode = index.FindOwnCode(static.LocalModules(j.bin))
		}
		return err
	})
	return ownCode, err == nil, err
}

// announceStored is announce for a build that is indexed already.
func (j *Job) announceStored(ctx context.Context) error {
	if j.RoutesKnown == nil {
		return nil
	}
	return j.indexer.Store.Read(ctx, func(tx store.Reader) error {
		build, _, err := tx.Build(j.Build.ID)
		if err != nil || !build.Indexed {
			return err
		}
		var functions []static.Function
		routes, err := tx.Routes(build.ID)
		if err == nil && len(routes) > 0 {
			// All the processes of a watch ask at once.
			functions, err = j.indexer.Cache.Functions(tx, build)
		}
		if err == nil {
			j.announce(functions, routes)
		}
		return err
	})
}
