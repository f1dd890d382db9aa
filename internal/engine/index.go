package engine

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"time"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

// Source says where a binary's source is.
type Source struct {
	// Dir defaults to the paths that the binary records.
	Dir string
	// None leaves source out.
	None bool
}

// IndexRequest asks for the static data of a binary.
type IndexRequest struct {
	Path    string
	Service string // defaults to the file's name
	Source  Source
}

// IndexReply says what is stored of a binary.
type IndexReply struct {
	ServiceName string `json:"service_name"`
	BuildID     string `json:"build_id"`
	GoVersion   string `json:"go_version,omitempty"`
	Functions   int    `json:"functions"`
	SourceDir   string `json:"source_dir,omitempty"`
	// Unchanged means that the build was stored already.
	Unchanged bool `json:"unchanged"`
	Notes
}

// Index stores the functions and static edges of a binary. It needs no privileges.
func (e *Engine) Index(ctx context.Context, req IndexRequest) (*IndexReply, error) {
	if err := errors.Join(checkServiceName(req.Service), req.Source.check()); err != nil {
		return nil, err
	}
	path, err := filepath.Abs(req.Path)
	if err != nil {
		return nil, err
	}
	var bin *dwarf.Binary
	if err := e.user.Do(func() (err error) { bin, err = dwarf.Open(path); return err }); err != nil {
		return nil, err
	}
	defer bin.Close()

	x := e.newIndexer(bin, req.Source)
	if err := x.readStored(ctx); err != nil {
		return nil, err
	}
	reply := &IndexReply{BuildID: x.build.ID, GoVersion: x.build.GoVersion, Functions: x.stored.Functions, SourceDir: x.stored.SourceDir}
	if reply.Unchanged = x.stored.Indexed && !x.wantsSource(); !reply.Unchanged {
		if x.index, err = static.Analyze(ctx, bin, x.options); err != nil {
			return nil, err
		}
		reply.Functions, reply.SourceDir, reply.Warnings = len(x.index.Functions), x.index.Build.SourceDir, x.index.Warnings
	}
	return reply, e.store.Write(ctx, func(tx *store.Tx) (err error) {
		if !reply.Unchanged {
			if err := tx.PutIndex(x.index); err != nil {
				return err
			}
		}
		reply.ServiceName, err = register(tx, req.Service, x.build)
		return err
	})
}

func (s Source) check() error {
	if s.Dir != "" && s.None {
		return BadRequest("--source and --no-source contradict each other; give one")
	}
	return nil
}

func checkServiceName(name string) error {
	const maxLength = 256
	if len(name) > maxLength {
		return BadRequest("a service's name has at most %d bytes, not %d", maxLength, len(name))
	}
	return nil
}

// register records that a service runs a build, and returns the service's name.
// By default that is the executable's, qualified if another program has it.
func register(tx *store.Tx, name string, build static.Build) (string, error) {
	if name == "" {
		services, err := tx.Services()
		if err != nil {
			return "", err
		}
		name = filepath.Base(build.Path)
		if slices.ContainsFunc(services, func(s store.Service) bool {
			return s.Name == name && program(s.Build) != "" && program(build) != "" && program(s.Build) != program(build)
		}) {
			name += "@" + program(build)
		}
	}
	return name, tx.PutService(name, build, time.Now())
}

// program names what a build is a build of, as far as it says.
func program(b static.Build) string {
	if b.MainPackage == "" || b.MainPackage == "command-line-arguments" {
		return b.OwnPrefix
	}
	return b.MainPackage
}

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

// wantsSource reports whether there is source that the stored index lacks.
func (x *indexer) wantsSource() bool {
	dir, found := static.FindSource(x.bin, x.options)
	// Source that was given and is not found must get its error.
	return found && dir != x.stored.SourceDir || !found && x.options.SourceDir != ""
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
	index := &static.Index{Build: x.stored.Build}
	return index, x.engine.store.Read(ctx, func(tx *store.Tx) (err error) {
		if index.Functions, err = tx.Functions(x.build.ID); err == nil {
			index.Edges, err = tx.Edges(x.build.ID)
		}
		return err
	})
}

// update stores what is missing, and returns warnings. What machine code gives
// is stored first, so that queries work early and the end of ctx costs only
// what source would have added.
func (x *indexer) update(ctx context.Context) (_ []string, err error) {
	withSource := x.wantsSource()
	if x.stored.Indexed && !withSource {
		return nil, nil
	}
	if x.index == nil {
		if x.index, err = static.FromMachineCode(x.bin); err != nil {
			return nil, err
		}
	}
	index := x.index
	x.index = nil
	put := func() error {
		return x.engine.store.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error { return tx.PutIndex(index) })
	}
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
