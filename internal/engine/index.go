package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime/debug"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/search"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/static/source"
	"github.com/probe/probe/internal/store"
)

// Source says where a binary's source is.
type Source struct {
	// Dir defaults to the paths that the binary records.
	Dir string `json:"dir,omitempty"`
	// None leaves source out.
	None bool `json:"none,omitempty"`

	configured bool // it is from the daemon's configuration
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
	bin, err := e.openBinary(path)
	if err != nil {
		return nil, err
	}
	defer bin.Close()

	x, err := e.newIndexer(bin, req.Source, req.Service)
	if err != nil {
		return nil, err
	}
	c := claim{name: req.Service, file: filepath.Base(path), build: x.build, owner: access.Nobody, right: access.Probe}
	if e.policy != nil {
		if c.owner = e.caller.UID; !e.allows(c.right, cmp.Or(c.name, c.file), c.owner) {
			return nil, e.denied("store a binary")
		}
	}
	if err := x.readStored(ctx); err != nil {
		return nil, err
	}
	reply := &IndexReply{BuildID: x.build.ID, GoVersion: x.build.GoVersion, Functions: x.stored.Functions}
	build, put := x.stored.Build, func(store.Writer) error { return nil }
	if reply.Unchanged = x.stored.Indexed && !x.wantsSource(); !reply.Unchanged {
		index, err := source.Analyze(ctx, bin, x.options)
		if err != nil {
			return nil, err
		}
		build, put, reply.Functions, reply.Warnings = index.Build, e.putter(index), len(index.Functions), index.Warnings
	}
	if reply.Unchanged {
		if c.build.OwnCode, _, err = x.storedOwnCode(ctx); err != nil {
			return nil, err
		}
	}
	reply.SourceDir, reply.SourceStamp = build.SourceDir, build.SourceStamp
	err = e.store.Write(ctx, func(tx store.Writer) (err error) {
		if err := put(tx); err != nil {
			return err
		}
		reply.ServiceName, reply.Switched, err = e.register(tx, c)
		return err
	})
	if err != nil {
		return nil, err
	}
	var warnings []string
	reply.Embedded, warnings = e.embed(ctx, x.build.ID)
	reply.Warnings = append(append(reply.Warnings, bin.Warnings()...), warnings...)
	return reply, nil
}

// putter makes an index's search index now, so that the store is not held
// meanwhile, and returns the transaction that stores both.
func (e *Engine) putter(index *static.Index) func(store.Writer) error {
	if err := e.checkSize(index); err != nil {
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

func (e *Engine) checkSize(index *static.Index) error {
	if most := int(e.config.Discovery().FunctionRegistry.MaxFunctionsPerService); len(index.Functions) > most {
		return fmt.Errorf("%s has %d functions, and function_registry.max_functions_per_service is %d; raise it in the configuration", index.Build.Path, len(index.Functions), most)
	}
	return nil
}

func (s Source) check() error {
	if s.Dir != "" && s.None {
		return BadRequest("--source and --no-source contradict each other; give one")
	}
	return nil
}
