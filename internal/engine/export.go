package engine

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/export"
	"github.com/probe/probe/internal/static"
)

// ExportRequest asks for a stored profile in some format.
type ExportRequest struct {
	Selection
	Format string `json:"format"`          // defaults to svg
	Type   string `json:"type"`            // wall or cpu; defaults to wall where that was measured
	Focus  string `json:"focus,omitempty"` // keeps only the stacks that hold this function
	// Idle keeps idle goroutines in a wall flame graph. Other formats always do.
	Idle bool `json:"idle,omitempty"`
}

// Output is an exported profile. The engine writes no file: a client that has
// saved Content replaces it with the name of its File.
type Output struct {
	Content []byte `json:"content,omitempty"`
	File    string `json:"file,omitempty"`
}

// ExportReply is a profile in some format.
type ExportReply struct {
	ServiceName string `json:"service_name"`
	Period
	Format string `json:"format"`
	Type   string `json:"type"`
	Output
	Notes
}

// Export returns a stored profile.
func (e *Engine) Export(ctx context.Context, req ExportRequest) (*ExportReply, error) {
	if err := req.check(); err != nil {
		return nil, err
	}
	reply := &ExportReply{}
	var profile *callgraph.Profile
	var build static.Build
	err := e.readFresh(ctx, req.Selection, &reply.Notes, func(v *view) error {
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
	format, err := export.ParseFormat(cmp.Or(req.Format, string(export.SVG)))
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
	functions, match, _, err := resolve(functions, p, v.own, function)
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
	var content bytes.Buffer
	err := export.Write(&content, p, opts)
	reply.Period, reply.Format, reply.Type, reply.Content = Period{build.ID, p.From, p.To}, req.Format, opts.Kind.String(), content.Bytes()
	return err
}
