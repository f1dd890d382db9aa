package engine

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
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
	// AllTables asks for Parquet of every table, in Files, and not of the samples alone.
	AllTables bool `json:"all_tables,omitempty"`
}

// Output is an exported profile. The engine writes no file: a client that has
// saved Content replaces it with the name of its File.
type Output struct {
	Content []byte            `json:"content,omitempty"`
	Files   map[string][]byte `json:"files,omitempty"` // by name, for a directory
	File    string            `json:"file,omitempty"`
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
	reply, format := &ExportReply{Format: req.Format}, export.Format(req.Format)
	var write func() error // once the store is free again
	cleanUp := func() {}
	defer func() { cleanUp() }()
	err := e.readFresh(ctx, req.Selection, &reply.Notes, func(v *view) error {
		scope, err := v.scope()
		if err != nil {
			return err
		}
		whole, err := v.Profile(scope)
		if err != nil {
			return err
		}
		switch {
		case len(whole.Samples) > 0 || !format.OfProfile():
		case !v.since.IsZero():
			return fmt.Errorf("no samples of %s are stored for that time; give an earlier --since, or run `sudo probe attach PID`", v.service)
		default:
			return fmt.Errorf("no samples of %s are stored for build %.12s; run `sudo probe attach PID` first", v.service, v.build.ID)
		}
		x := exported{ExportRequest: req, reply: reply, kind: req.kind(whole), profile: whole}
		if req.Focus != "" {
			if x.focus, err = v.focus(whole, req.Focus); err != nil {
				return err
			}
			if x.profile = whole.Focus(x.focus); len(x.profile.Samples) == 0 && format.OfProfile() {
				return fmt.Errorf("no stored sample holds %s; measure while it runs, or leave out --focus", req.Focus)
			}
		}
		reply.ServiceName, reply.Period, reply.Type = v.service, Period{v.build.ID, whole.From, whole.To}, x.kind.String()
		switch build := v.build.Build; format {
		case export.Parquet:
			extract, err := x.extract(v, scope)
			from := e.store
			if !from.IsFile() && err == nil {
				from, cleanUp, err = v.copyOut(ctx, scope, whole)
			}
			write = func() error { return x.writeTables(ctx, from, extract) }
			return err
		case export.Dot, export.JSON:
			g, err := v.graph()
			write = func() error { return x.writeGraph(newCallGraph(g, e.own(build), x.kind)) }
			return err
		default:
			write = func() error { return e.writeProfile(req, reply, build, x.profile) }
			return nil
		}
	})
	if err != nil {
		return nil, err
	}
	return reply, write()
}

// exported is what an export has chosen.
type exported struct {
	ExportRequest
	reply   *ExportReply
	kind    callgraph.Kind
	focus   func(string) bool // nil without one
	profile *callgraph.Profile
}

func (req *ExportRequest) kind(p *callgraph.Profile) callgraph.Kind {
	switch req.Type {
	case callgraph.CPU.String():
		return callgraph.CPU
	case callgraph.Wall.String():
		return callgraph.Wall
	}
	return discovery.SampleKind(p)
}

func (x *exported) writeGraph(g *callGraph) error {
	var functions map[string]bool
	focus, drawn := x.focus, x.Format == string(export.Dot)
	switch {
	case focus == nil:
		if focus = func(string) bool { return false }; drawn {
			functions = g.busiest()
		}
	case drawn:
		functions = g.neighbourhood(focus, maxDrawn)
	default:
		functions = g.neighbourhood(focus, math.MaxInt)
		for name := range x.profile.Sums(x.kind) {
			functions[name] = true
		}
	}
	out := g.describe(functions, focus)
	out.ServiceName, out.BuildID, out.From, out.To = x.reply.ServiceName, x.reply.BuildID, x.reply.From, x.reply.To
	var total callgraph.Usage
	for i := range x.profile.Samples {
		total.Add(&x.profile.Samples[i])
	}
	if sampled := total.Of(x.kind); sampled.Count > 0 {
		out.TotalMs = exactMillis(sampled)
	}
	var content bytes.Buffer
	err := export.WriteGraph(&content, out, export.Format(x.Format))
	x.reply.Content = content.Bytes()
	return err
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

// focus returns what accepts the names of a function that a user typed.
func (v *view) focus(p *callgraph.Profile, function string) (func(string) bool, error) {
	functions, err := v.functions()
	if err != nil {
		return nil, err
	}
	functions, match, _, err := resolve(functions, p, v.own, function)
	return matcher(functions, match), err
}

func (e *Engine) writeProfile(req ExportRequest, reply *ExportReply, build static.Build, p *callgraph.Profile) error {
	opts := export.Options{Format: export.Format(req.Format), Kind: req.kind(p), Executable: build.Path, Own: e.own(build).Frame}
	opts.Title = fmt.Sprintf("%s: %s time", reply.ServiceName, opts.Kind)
	opts.Subtitle = fmt.Sprintf("%v from %s", p.Measured.Round(100*time.Millisecond), p.From.Local().Format(time.DateTime))
	if opts.Format.IsFlameGraph() && opts.Kind == callgraph.Wall && !req.Idle && req.Focus == "" {
		if busy := discovery.WithoutIdle(p, e.own(build)); busy.Has(callgraph.Wall) {
			p, opts.Subtitle = busy, opts.Subtitle+", without idle goroutines"
		}
	}
	if p.Thinned {
		reply.warn("there are too many distinct stacks to list, so rare ones stand for others like them; the totals are exact, and `--format parquet` has every stack")
	}
	var content bytes.Buffer
	err := export.Write(&content, p, opts)
	reply.Period, reply.Format, reply.Type, reply.Content = Period{build.ID, p.From, p.To}, req.Format, opts.Kind.String(), content.Bytes()
	return err
}
