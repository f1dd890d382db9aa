package engine

import (
	"context"
	"errors"
	"path/filepath"
	"runtime/debug"
	"slices"
	"time"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/search"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

// Source says where a binary's source is.
type Source struct {
	// Dir defaults to the paths that the binary records.
	Dir string `json:"dir,omitempty"`
	// None leaves source out.
	None bool `json:"none,omitempty"`
}

// IndexRequest asks for the static data of a binary.
type IndexRequest struct {
	Path    string `json:"path"`
	Service string `json:"service"` // defaults to the file's name
	Source  Source `json:"source,omitzero"`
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
	// Embedded counts the texts that were sent to the embeddings server.
	Embedded int `json:"embedded,omitempty"`
	// Switched means that the service's newest build was another.
	Switched bool `json:"switched,omitempty"`
	// SourceStamp changes with the source that was analysed.
	SourceStamp string `json:"source_stamp,omitempty"`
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
	reply := &IndexReply{BuildID: x.build.ID, GoVersion: x.build.GoVersion, Functions: x.stored.Functions}
	build, put := x.stored.Build, func(*store.Tx) error { return nil }
	if reply.Unchanged = x.stored.Indexed && !x.wantsSource(); !reply.Unchanged {
		index, err := static.Analyze(ctx, bin, x.options)
		if err != nil {
			return nil, err
		}
		build, put, reply.Functions, reply.Warnings = index.Build, putter(index), len(index.Functions), index.Warnings
	}
	reply.SourceDir, reply.SourceStamp = build.SourceDir, build.SourceStamp
	err = e.store.Write(ctx, func(tx *store.Tx) (err error) {
		if err := put(tx); err != nil {
			return err
		}
		reply.ServiceName, reply.Switched, err = register(tx, req.Service, x.build)
		return err
	})
	if err != nil {
		return nil, err
	}
	var warnings []string
	reply.Embedded, warnings = e.embed(ctx, x.build.ID)
	reply.Warnings = append(reply.Warnings, warnings...)
	return reply, nil
}

// putter makes an index's search index now, so that the store is not held
// meanwhile, and returns the transaction that stores both.
func putter(index *static.Index) func(*store.Tx) error {
	// Each step's garbage is given back before the next one's comes on top of it.
	debug.FreeOSMemory()
	searchIndex := search.Build(index)
	debug.FreeOSMemory()
	return func(tx *store.Tx) error {
		if err := tx.PutIndex(index); err != nil {
			return err
		}
		return tx.PutSearchIndex(index.Build.ID, searchIndex)
	}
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

// register records that a service runs a build. It returns the service's name,
// and whether it ran another before. By default the name is the executable's,
// qualified if another program has it.
func register(tx *store.Tx, name string, build static.Build) (_ string, switched bool, err error) {
	services, err := tx.Services()
	if err != nil {
		return "", false, err
	}
	if name == "" {
		name = filepath.Base(build.Path)
		if slices.ContainsFunc(services, func(s store.Service) bool {
			return s.Name == name && program(s.Build) != "" && program(build) != "" && program(s.Build) != program(build)
		}) {
			name += "@" + program(build)
		}
	}
	switched = slices.ContainsFunc(services, func(s store.Service) bool { return s.Name == name && s.Build.ID != build.ID })
	return name, switched, tx.PutService(name, build, time.Now())
}

// program names what a build is a build of, as far as it says.
func program(b static.Build) string {
	if b.MainPackage == "" || b.MainPackage == "command-line-arguments" {
		return b.OwnPrefix
	}
	return b.MainPackage
}
