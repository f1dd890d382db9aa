package engine

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/export"
	"github.com/probe/probe/internal/static"
)

// ExportRequest asks for a stored profile in some format.
type ExportRequest struct {
	Selection
	Format string // defaults to what the file's extension says, or else svg
	Type   string // wall or cpu; defaults to wall where that was measured
	Focus  string // keeps only the stacks that hold this function
	// Idle keeps idle goroutines in a wall flame graph. Other formats always do.
	Idle bool
	// The profile goes to File, or to Output if that is empty.
	File   string
	Output io.Writer
}

// ExportReply says what was written.
type ExportReply struct {
	ServiceName string `json:"service_name"`
	Period
	Format string `json:"format"`
	Type   string `json:"type"`
	File   string `json:"file,omitempty"`
	Notes
}

// Export writes a stored profile.
func (e *Engine) Export(ctx context.Context, req ExportRequest) (*ExportReply, error) {
	if err := req.check(); err != nil {
		return nil, err
	}
	reply := &ExportReply{}
	var profile *callgraph.Profile
	var build static.Build
	err := e.read(ctx, req.Selection, &reply.Notes, func(v *view) error {
		scope, err := v.scope()
		if err != nil {
			return err
		}
		if profile, err = v.Profile(scope); err != nil {
			return err
		}
		switch {
		case len(profile.Samples) == 0 && !v.since.IsZero():
			return fmt.Errorf("no samples of %s are stored for that time; give an earlier --since, or run `sudo probe attach PID`", v.service)
		case len(profile.Samples) == 0:
			return fmt.Errorf("no samples of %s are stored for build %.12s; run `sudo probe attach PID` first", v.service, v.build.ID)
		}
		reply.ServiceName, build = v.service, v.build.Build
		if req.Focus != "" {
			profile, err = v.focus(profile, req.Focus)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return reply, e.writeProfile(req, reply, build, profile)
}

// check also settles the format.
func (req *ExportRequest) check() error {
	if req.Type != "" && req.Type != callgraph.Wall.String() && req.Type != callgraph.CPU.String() {
		return BadRequest("the type of a profile is wall or cpu, not %q", req.Type)
	}
	if req.Format == "" {
		format, ok := export.FormatFor(req.File)
		if !ok && filepath.Ext(req.File) != "" {
			return BadRequest("the name %q does not say which format to write; end it in .svg, .pprof or .folded", req.File)
		} else if !ok {
			format = export.SVG
		}
		req.Format = string(format)
	}
	format, err := export.ParseFormat(req.Format)
	if err != nil {
		return RequestError{err}
	}
	req.Format = string(format)
	return nil
}

func (v *view) focus(p *callgraph.Profile, function string) (*callgraph.Profile, error) {
	functions, err := v.functions()
	if err != nil {
		return nil, err
	}
	match, err := discovery.Resolve(functions, v.own.Package, function)
	if err != nil {
		return nil, err
	}
	if p = p.Focus(matcher(functions, match)); len(p.Samples) == 0 {
		return nil, fmt.Errorf("no stored sample holds %s; measure while it runs, or leave out --focus", match.Name)
	}
	return p, nil
}

func (e *Engine) writeProfile(req ExportRequest, reply *ExportReply, build static.Build, p *callgraph.Profile) error {
	opts := export.Options{Format: export.Format(req.Format), Kind: sampleKind(p), Executable: build.Path, BuildID: build.ID}
	switch req.Type {
	case callgraph.CPU.String():
		opts.Kind = callgraph.CPU
	case callgraph.Wall.String():
		opts.Kind = callgraph.Wall
	}
	opts.Title = fmt.Sprintf("%s: %s time", reply.ServiceName, opts.Kind)
	opts.Subtitle = fmt.Sprintf("%v from %s", p.Measured.Round(100*time.Millisecond), p.From.Local().Format(time.DateTime))
	if opts.Format == export.SVG && opts.Kind == callgraph.Wall && !req.Idle && req.Focus == "" {
		if busy := discovery.WithoutIdle(p, e.own(build)); busy.Has(callgraph.Wall) {
			p, opts.Subtitle = busy, opts.Subtitle+", without idle goroutines"
		}
	}
	reply.Period, reply.Format, reply.Type, reply.File = Period{build.ID, p.From, p.To}, req.Format, opts.Kind.String(), req.File

	if req.File == "" {
		out := bufio.NewWriter(req.Output)
		return errors.Join(export.Write(out, p, opts), out.Flush())
	}
	// The whole is made first, so that a failure leaves an existing file alone.
	var content bytes.Buffer
	if err := export.Write(&content, p, opts); err != nil {
		return err
	}
	return e.user.Do(func() error {
		if err := e.checkOutput(req.File); err != nil {
			return err
		}
		_, statErr := os.Lstat(req.File)
		if err := os.WriteFile(req.File, content.Bytes(), 0o666); err != nil {
			if errors.Is(statErr, fs.ErrNotExist) {
				_ = os.Remove(req.File)
			}
			return cannotWrite(req.File, err)
		}
		return nil
	})
}

// checkOutput reports why a file should not be written.
func (e *Engine) checkOutput(path string) error {
	file, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = unix.Access(filepath.Dir(path), unix.W_OK)
	case err == nil && file.IsDir():
		err = unix.EISDIR
	case err == nil:
		if stored, err := os.Stat(e.storePath); err == nil && os.SameFile(file, stored) {
			return BadRequest("%s is the store itself; write to another file", path)
		}
		err = unix.Access(path, unix.W_OK)
	}
	if err != nil {
		return cannotWrite(path, err)
	}
	return nil
}

func cannotWrite(path string, err error) error {
	return fmt.Errorf("cannot write %s: %w; give -o another path", path, withoutPath(err))
}

// withoutPath returns the cause of an error whose message names the path already.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
