package engine

import (
	"context"
	"errors"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

// indexer brings the stored index of one build up to date.
type indexer struct {
	engine  *Engine
	bin     *dwarf.Binary
	build   static.Build
	options static.Options
	stored  store.BuildRecord
	index   *static.Index // nil until it is needed
}

func (e *Engine) newIndexer(bin *dwarf.Binary, source Source) *indexer {
	return &indexer{
		engine: e, bin: bin, build: static.Describe(bin),
		options: static.Options{SourceDir: source.Dir, NoSource: source.None, User: e.user.Credential, Home: e.user.Home},
	}
}

func (x *indexer) readStored(ctx context.Context) error {
	err := x.engine.store.Read(ctx, func(tx *store.Tx) (err error) {
		x.stored, _, err = tx.Build(x.build.ID)
		return err
	})
	if errors.Is(err, store.ErrEmpty) {
		return nil
	}
	return err
}

// wantsSource reports whether there is source that the stored index lacks, or has
// in an older state.
func (x *indexer) wantsSource() bool {
	dir, found := static.FindSource(x.bin, x.options)
	if !found {
		return x.options.SourceDir != "" // which must get its error
	}
	stale := dir != x.stored.SourceDir
	_ = x.engine.user.Do(func() error {
		stale = stale || static.SourceStamp(dir) != x.stored.SourceStamp
		return nil
	})
	return stale
}

// machineIndex returns the index without source, from the store if it is there.
func (x *indexer) machineIndex(ctx context.Context) (_ *static.Index, err error) {
	if err := x.readStored(ctx); err != nil {
		return nil, err
	}
	if !x.stored.Indexed {
		x.index, err = static.FromMachineCode(x.bin)
		return x.index, err
	}
	var index *static.Index
	err = x.engine.store.Read(ctx, func(tx *store.Tx) (err error) {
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
	if x.index == nil {
		if x.index, err = static.FromMachineCode(x.bin); err != nil {
			return nil, err
		}
	}
	index := x.index
	x.index = nil
	put := func() error { return x.engine.store.Write(context.WithoutCancel(ctx), putter(index)) }
	if !x.stored.Indexed {
		if err := put(); err != nil {
			return nil, err
		}
	}
	switch err := index.AddSource(ctx, x.bin, x.options); {
	case ctx.Err() != nil && err != nil:
		return append(index.Warnings, "source analysis was interrupted; `probe index "+x.build.Path+"` completes it"), nil
	case err != nil:
		return nil, err
	case index.Build.SourceDir == "":
		return index.Warnings, nil
	}
	return index.Warnings, put()
}
