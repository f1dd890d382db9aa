// Package indexer stores what binaries say of themselves: their functions and edges, a
// search index and vectors. It also decides which service a build is stored under.
package indexer

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime/debug"
	"sync"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/flush"
	"github.com/probe/probe/internal/search"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/static/source"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/target"
)

// Indexer keeps one store's indexes up to date.
type Indexer struct {
	Store  store.Database
	Config config.Config
	// User is the one with whose rights files are opened, outside a daemon.
	User access.User
	// Daemon means that the store is shared among users.
	Daemon bool
	Colony flush.Colony // nil unless this is an agent
	Finder *target.Finder
	Cache  Cache

	// indexing has, by build ID, a chan struct{} that is closed when the goroutine that
	// indexes that build is done.
	indexing sync.Map
}

// Own returns the import paths of a build's own code.
func Own(settings config.Config, build static.Build) discovery.Own {
	if len(settings.OwnPackages) > 0 {
		return settings.OwnPackages
	}
	return build.OwnPaths()
}

// Index carries out api.IndexBinary.
func (x *Indexer) Index(ctx context.Context, permit access.Permit, req api.IndexRequest) (*api.IndexReply, error) {
	path, err := filepath.Abs(req.Path)
	if err != nil {
		return nil, err
	}
	bin, err := x.openBinary(permit, path)
	if err != nil {
		return nil, err
	}
	defer bin.Close()
	job, err := x.NewJob(bin, Source{Source: req.Source}, req.Service)
	if err != nil {
		return nil, err
	}
	claim := Claim{name: req.Service, file: filepath.Base(path), build: job.Build, Owner: access.Nobody, permit: permit}
	if permit.Restricted() {
		claim.Owner = permit.Caller.UID
	}
	if !permit.Allows(claim.Usual(), claim.Owner) {
		return nil, permit.Refuse("store a binary")
	}
	if err := job.readStored(ctx); err != nil {
		return nil, err
	}
	reply := &api.IndexReply{BuildID: job.Build.ID, GoVersion: job.Build.GoVersion, Functions: job.Stored.Functions, Unchanged: job.upToDate()}
	build, put := job.Stored.Build, func(store.Writer) error { return nil }
	if reply.Unchanged {
		if claim.build.OwnCode, _, err = job.storedOwnCode(ctx); err != nil {
			return nil, err
		}
	} else {
		index, err := source.Analyze(ctx, bin, job.options)
		if err != nil {
			return nil, err
		}
		build, put, reply.Functions, reply.Warnings = index.Build, x.Prepare(index), len(index.Functions), index.Warnings
	}
	reply.SourceDir, reply.SourceStamp = build.SourceDir, build.SourceStamp
	err = x.Store.Write(ctx, func(tx store.Writer) (err error) {
		if err := put(tx); err != nil {
			return err
		}
		reply.ServiceName, reply.Switched, err = x.Register(tx, claim)
		return err
	})
	if err != nil {
		return nil, err
	}
	reply.Warnings = append(reply.Warnings, bin.Warnings()...)
	reply.Embedded = x.Embed(ctx, job.Build.ID, &reply.Notes)
	return reply, nil
}

// openBinary opens a file with the rights of the person who asked.
func (x *Indexer) openBinary(permit access.Permit, path string) (bin *dwarf.Binary, err error) {
	switch {
	case !permit.Restricted():
		err = x.User.Do(func() (err error) { bin, err = dwarf.Open(path); return err })
		return bin, err
	case permit.Caller.Files == nil:
		return nil, advice.Denied.Errorf("permission denied: the daemon opens no file for %s, who does not share its view of files; "+
			"use a local store with %v", permit.Caller.Name, advice.DB)
	}
	err = permit.Caller.Files.Do(func() error {
		file, err := access.OpenForCaller(path)
		if err == nil {
			bin, err = dwarf.New(file, path, dwarf.Options{Roots: []dwarf.Root{access.OpenForCaller}})
		}
		return err
	})
	return bin, err
}

// Prepare returns the transaction that stores an index with its search index. It makes
// the second one now, so that the store is not held meanwhile.
func (x *Indexer) Prepare(index *static.Index) func(store.Writer) error {
	if err := x.CheckSize(index); err != nil {
		return func(store.Writer) error { return err }
	}
	// Each step's garbage is given back before the next one's comes on top of it.
	debug.FreeOSMemory()
	searchIndex := search.Build(index)
	debug.FreeOSMemory()
	return func(tx store.Writer) error {
		if err := tx.PutIndex(index); err != nil {
			return err
		}
		return tx.PutSearchIndex(index.Build.ID, searchIndex)
	}
}

// CheckSize refuses an index with more functions than the configuration allows.
func (x *Indexer) CheckSize(index *static.Index) error {
	if most := int(x.Config.Discovery().FunctionRegistry.MaxFunctionsPerService); len(index.Functions) > most {
		return fmt.Errorf("%s has %d functions, and function_registry.max_functions_per_service is %d; raise it in the configuration",
			index.Build.Path, len(index.Functions), most)
	}
	return nil
}

// storeIndex stores an index, or spools it.
func (x *Indexer) storeIndex(ctx context.Context, index *static.Index) error {
	err := x.Store.Write(ctx, x.Prepare(index))
	if !errors.Is(err, store.ErrBusy) {
		return err
	}
	if err := x.CheckSize(index); err != nil {
		return err
	}
	return x.Store.Spool(store.Deferred{Index: index, SearchIndex: search.Build(index)})
}
