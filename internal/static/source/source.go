// Package source adds to a static.Index what a Go program's source shows: more exact
// targets for indirect calls, doc comments, literals and tests. The source is the
// target's choice, so a child process reads it, with the user's rights and under
// limits of time and memory. Its replies are validated, then merged into the index.
package source

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/static"
)

// Options say which source is analysed, and by whom.
type Options struct {
	// SourceDir is a directory of the program's module or workspace. If it is
	// empty, source is looked for at the paths that the binary records.
	SourceDir string
	// NoSource leaves source out, even if it is given or could be found.
	NoSource bool
	// User runs the analysis of source. Nil is this process's user.
	User *syscall.Credential
	// Home is that user's home directory, where the go command finds its settings
	// and modules. If User is nil, it defaults to $HOME.
	Home string
}

// Analyze indexes a binary from its machine code and, if that is at hand, its source.
func Analyze(ctx context.Context, bin *dwarf.Binary, opts Options) (*static.Index, error) {
	x, err := static.FromMachineCode(bin)
	if err != nil {
		return nil, err
	}
	if err := Add(ctx, x, bin, opts); err != nil {
		return nil, err
	}
	return x, nil
}

// Add adds to x the edges, texts and tests that the source of bin shows, if it is a
// Go program and that is given or can be found. It fails only if ctx ends or
// opts.SourceDir cannot be used; any other trouble leaves a warning.
func Add(ctx context.Context, x *static.Index, bin *dwarf.Binary, opts Options) error {
	return add(ctx, x, bin, opts, maxFlowSource)
}

func add(ctx context.Context, x *static.Index, bin *dwarf.Binary, opts Options, flowLimit int) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	at, err := locate(bin, opts)
	switch {
	case errors.Is(err, errNoSource):
		return nil
	case errors.Is(err, errNotOwned):
		x.Warn("%v; if you trust it, name it with --source", err)
		return nil
	case err != nil:
		return unusable(opts.SourceDir, err)
	}

	settings := bin.Go.Settings
	req := request{Dir: at.root, Module: at.module, Pattern: x.Build.MainPackage, Tags: buildTags(settings), Own: x.Build.OwnPaths(), FlowLimit: flowLimit}
	req.GoVersion, _, _ = strings.Cut(x.Build.GoVersion, " ")
	for _, f := range x.Functions {
		if f.Flags&static.Native == 0 {
			req.Linked = append(req.Linked, dwarf.WithoutBrackets(f.Name))
		}
	}
	if !namesOnePackage(req.Pattern) {
		req.Pattern = "."
		if at.mainDir != "" {
			req.Dir = at.mainDir
		}
	}
	reply, err := runChild(ctx, req, childEnv(settings, at, opts), opts.User)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case reply == nil: // reported below, with the child's own failures
	case reply.Unusable != "" && opts.SourceDir != "":
		return unusable(opts.SourceDir, errors.New(printable(reply.Unusable)))
	case reply.Listing == nil || len(reply.Listing.Packages) == 0:
		err = errors.New(printable(reply.Unusable + reply.Problem))
	case err != nil:
		reply.Shortfall, err = "the analysis stopped early: "+err.Error(), nil
	}
	if err != nil {
		x.Warn("the source in %s was not analysed, so calls come from the binary alone: %v; --no-source skips this step", printable(at.root), err)
		return nil
	}

	x.Build.SourceDir, x.Build.SourceStamp = at.root, printable(reply.Stamp)
	if reply.Problem != "" {
		x.Warn("the source in %s does not compile here, so some calls may be missing: %s", printable(at.root), printable(reply.Problem))
	}
	if reply.Shortfall != "" {
		x.Warn("the source in %s was analysed in part, so indirect calls are less exact or tests are missing: %s", printable(at.root), printable(reply.Shortfall))
	}
	if stale := merge(x, reply); len(stale) > 0 {
		x.Warn("the source in %s does not match the binary, which was used alone for the functions that differ (%d, such as %s); rebuild, or give --source the revision that was built",
			printable(at.root), len(stale), printable(stale[0]))
	}
	return nil
}

func unusable(dir string, cause error) error {
	return fmt.Errorf("cannot use %q as source: %w; give --source a readable directory of the program's Go module", dir, cause)
}
