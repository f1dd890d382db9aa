package query

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/export"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/view"
)

func init() { register(api.GetFlameGraph, (*Queries).flameGraph) }

const (
	defaultFrames, maxFrames = 4000, 20_000
	diffType                 = "diff"
)

func (q *Queries) flameGraph(ctx context.Context, permit access.Permit, req api.FlameRequest) (*api.FlameReply, error) {
	switch {
	case req.Type != "" && req.Type != callgraph.Wall.String() && req.Type != callgraph.CPU.String() && req.Type != diffType:
		return nil, advice.Invalid.Errorf("the type of a flame graph is wall, cpu or diff, not %.80q", req.Type)
	case req.Type != diffType && req.Old+req.New != "":
		return nil, advice.Invalid.Errorf("old and new are the sides of a diff; give the type diff with them")
	case req.Frames < 0 || req.Frames > maxFrames:
		return nil, advice.Invalid.Errorf("ask for 1 to %d frames, not %d", maxFrames, req.Frames)
	}
	reply := &api.FlameReply{}
	var samples *flameSamples
	var key flameKey
	var own discovery.Own
	var known bool
	err := q.Views.ReadFresh(ctx, permit, req.Selection, &reply.Notes, func(v *view.View) (err error) {
		reply.ServiceName, own, key = v.Service, v.Own, keyOf(req, v, req.Since, req.Until)
		samples, known = q.zoom.Get(key)
		if known {
			reply.Period = v.Period(samples.now.From, samples.now.To)
			return nil
		}
		samples, err = readFlameSamples(reply, v, req)
		key = keyOf(req, v, reply.From, reply.To)
		return err
	})
	if err != nil {
		return nil, err
	}
	if !known {
		samples.choose(req, own)
		if req.Type != diffType && !reply.From.IsZero() {
			q.zoom.Put(key, samples, zoomFor)
		}
	}
	reply.IdleFolded = samples.idleFolded
	reply.Tree, err = export.NewTree(samples.now, export.TreeOptions{
		Kind: samples.kind, Baseline: samples.old, Own: own.Frame, Zoom: req.Zoom, Frames: cmp.Or(req.Frames, defaultFrames),
	})
	return reply, err
}

func readFlameSamples(r *api.FlameReply, v *view.View, req api.FlameRequest) (s *flameSamples, err error) {
	s = &flameSamples{}
	if req.Type == diffType {
		s.old, s.now, err = readSides(r, v, req)
	} else {
		s.now, err = readWindow(r, v, req)
	}
	if err != nil || req.Focus == "" {
		return s, err
	}
	focus, err := v.Focus(s.now, req.Focus)
	if err != nil {
		return nil, err
	}
	s.now = s.now.Focus(focus)
	if s.old != nil {
		s.old = s.old.Focus(focus)
	}
	return s, nil
}

// choose settles the kind of sample, and leaves out the idle ones.
func (s *flameSamples) choose(req api.FlameRequest, own discovery.Own) {
	s.kind = report.KindOf(req.Type, s.now)
	if req.Type != callgraph.CPU.String() && len(s.now.Samples) == 0 {
		s.kind = callgraph.Wall
	}
	if s.kind == callgraph.Wall && s.old == nil && !req.Idle && req.Endpoint+req.Focus == "" {
		if busy := discovery.WithoutIdle(s.now, own); busy.Has(callgraph.Wall) {
			s.now, s.idleFolded = busy, true
		}
	}
}

func readWindow(r *api.FlameReply, v *view.View, req api.FlameRequest) (*callgraph.Profile, error) {
	scope, err := v.Scope()
	if err != nil {
		return nil, err
	}
	p, err := v.Profile(scope)
	if err != nil {
		return nil, err
	}
	r.Period = v.Period(p.From, p.To)
	if req.Endpoint == "" {
		return p, nil
	}
	periods, err := v.Traffic(scope)
	if err != nil {
		return nil, err
	}
	s := report.MergeTraffic(periods)
	e := s.Endpoint(req.Endpoint)
	if e == nil {
		return nil, fmt.Errorf("no request to %.200q was counted in that time; choose another endpoint or window", req.Endpoint)
	}
	return discovery.Requests(p, v.Own, e.Name, s.SoleHandler(e.Name, e.Handler)), nil
}

// readSides also moves v to the new side's build.
func readSides(r *api.FlameReply, v *view.View, req api.FlameRequest) (old, now *callgraph.Profile, err error) {
	c, err := compare(v, req.Old, req.New)
	if err != nil {
		return nil, nil, err
	}
	v.Build, r.Period, r.Old = c.now.Build, c.now.Period(), new(c.old.Period())
	c.units = slices.DeleteFunc(c.units, func(u comparedUnit) bool { return req.Endpoint != "" && u.per != req.Endpoint })
	return c.profiles()
}

// zoomFor is how long the samples of the last flame graph are kept after their last use.
const zoomFor = time.Minute

// flameKey says which samples a flame graph is of.
type flameKey struct {
	service, build, host  string
	from, to              int64 // in microseconds, as the store has them
	kind, endpoint, focus string
	idle                  bool
}

func keyOf(req api.FlameRequest, v *view.View, from, to time.Time) flameKey {
	return flameKey{v.Service, v.Build.ID, v.Host, from.UnixMicro(), to.UnixMicro(), req.Type, req.Endpoint, req.Focus, req.Idle}
}

// flameSamples are what a flame graph is drawn from.
type flameSamples struct {
	now, old   *callgraph.Profile
	kind       callgraph.Kind
	idleFolded bool
}
