package report

import (
	"bytes"
	"fmt"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/export"
	"github.com/probe/probe/internal/static"
)

// KindOf returns the kind of sample that a request's type names, or else the best that p has.
func KindOf(typeName string, p *callgraph.Profile) callgraph.Kind {
	switch typeName {
	case callgraph.CPU.String():
		return callgraph.CPU
	case callgraph.Wall.String():
		return callgraph.Wall
	}
	return discovery.SampleKind(p)
}

// TotalOf adds up all the samples of a profile.
func TotalOf(p *callgraph.Profile) *callgraph.Usage {
	var total callgraph.Usage
	for i := range p.Samples {
		total.Add(&p.Samples[i])
	}
	return &total
}

// WriteProfile puts a profile into a reply, in the request's format.
func WriteProfile(req api.ExportRequest, reply *api.ExportReply, build static.Build, own discovery.Own, p *callgraph.Profile) error {
	opts := export.Options{Format: export.Format(req.Format), Kind: KindOf(req.Type, p), Executable: build.Path, Own: own.Frame}
	opts.Title = fmt.Sprintf("%s: %s time", reply.ServiceName, opts.Kind)
	opts.Subtitle = fmt.Sprintf("%v from %s", p.Measured.Round(100*time.Millisecond), p.From.Local().Format(time.DateTime))
	if opts.Format.IsFlameGraph() && opts.Kind == callgraph.Wall && !req.Idle && req.Focus == "" {
		if busy := discovery.WithoutIdle(p, own); busy.Has(callgraph.Wall) {
			p, opts.Subtitle = busy, opts.Subtitle+", without idle goroutines"
		}
	}
	if p.Thinned {
		reply.Warn("there are too many distinct stacks to list, so rare ones stand for others like them; the totals are exact, and `--format parquet` has every stack")
	}
	var content bytes.Buffer
	err := export.Write(&content, p, opts)
	reply.Period = api.Period{BuildID: build.ID, From: p.From, To: p.To}
	reply.Format, reply.Type, reply.Content = req.Format, opts.Kind.String(), content.Bytes()
	return err
}
