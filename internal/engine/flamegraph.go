package engine

import (
	"cmp"
	"context"
	"fmt"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/export"
)

const (
	defaultFrames, maxFrames = 4000, 20_000
	diffType                 = "diff"
)

// FlameRequest asks for the widest part of a call tree.
type FlameRequest struct {
	Selection
	Type string `json:"type"` // wall, cpu or diff; defaults to wall where that was measured
	// Old and New are the sides of a diff, which take the place of the selection's
	// build and window.
	Old string `json:"old,omitempty"`
	New string `json:"new,omitempty"`
	// Endpoint keeps only that endpoint's requests, and Focus the stacks that hold a function.
	Endpoint string `json:"endpoint,omitempty"`
	Focus    string `json:"focus,omitempty"`
	Idle     bool   `json:"idle,omitempty"` // keeps idle goroutines
	// Zoom is the ID of a box. All of Frames then goes to what lies below that.
	Zoom   string `json:"zoom,omitempty"`
	Frames int    `json:"frames,omitempty"`
}

// FlameReply has no boxes if no sample matches.
type FlameReply struct {
	ServiceName string `json:"service_name"`
	Period
	Old        *Period `json:"old,omitempty"`
	IdleFolded bool    `json:"idle_folded,omitempty"`
	export.Tree
	Notes
}

// FlameGraph returns a call tree of stored samples.
func (e *Engine) FlameGraph(ctx context.Context, req FlameRequest) (*FlameReply, error) {
	switch {
	case req.Type != "" && req.Type != callgraph.Wall.String() && req.Type != callgraph.CPU.String() && req.Type != diffType:
		return nil, BadRequest("the type of a flame graph is wall, cpu or diff, not %.80q", req.Type)
	case req.Type != diffType && req.Old+req.New != "":
		return nil, BadRequest("old and new are the sides of a diff; give the type diff with them")
	case req.Frames < 0 || req.Frames > maxFrames:
		return nil, BadRequest("ask for 1 to %d frames, not %d", maxFrames, req.Frames)
	}
	reply := &FlameReply{}
	var samples *flameSamples
	var key flameKey
	var own discovery.Own
	var known bool
	err := e.readFresh(ctx, req.Selection, &reply.Notes, func(v *view) (err error) {
		reply.ServiceName, own, key = v.service, v.own, req.key(v, req.Since, req.Until)
		if samples = e.zoomCache.get(key); samples != nil {
			reply.Period, known = Period{v.build.ID, samples.now.From, samples.now.To}, true
			return nil
		}
		samples, err = reply.read(v, req)
		key = req.key(v, reply.From, reply.To)
		return err
	})
	if err != nil {
		return nil, err
	}
	if !known {
		samples.choose(req, own)
	}
	if req.Type != diffType && !reply.From.IsZero() {
		e.zoomCache.put(key, samples)
	}
	reply.IdleFolded = samples.idleFolded
	reply.Tree, err = export.NewTree(samples.now, export.TreeOptions{
		Kind: samples.kind, Baseline: samples.old, Own: own.Frame, Zoom: req.Zoom, Frames: cmp.Or(req.Frames, defaultFrames),
	})
	return reply, err
}

func (r *FlameReply) read(v *view, req FlameRequest) (s *flameSamples, err error) {
	if s = (&flameSamples{}); req.Type == diffType {
		s.old, s.now, err = r.readSides(v, req)
	} else {
		s.now, err = r.readWindow(v, req)
	}
	if err != nil || req.Focus == "" {
		return s, err
	}
	focus, err := v.focus(s.now, req.Focus)
	if err != nil {
		return nil, err
	}
	if s.now = s.now.Focus(focus); s.old != nil {
		s.old = s.old.Focus(focus)
	}
	return s, nil
}

// choose settles the kind of sample, and leaves out the idle ones.
func (s *flameSamples) choose(req FlameRequest, own discovery.Own) {
	if s.kind = discovery.SampleKind(s.now); req.Type == callgraph.CPU.String() {
		s.kind = callgraph.CPU
	} else if req.Type == callgraph.Wall.String() || len(s.now.Samples) == 0 {
		s.kind = callgraph.Wall
	}
	if s.kind == callgraph.Wall && s.old == nil && !req.Idle && req.Endpoint+req.Focus == "" {
		if busy := discovery.WithoutIdle(s.now, own); busy.Has(callgraph.Wall) {
			s.now, s.idleFolded = busy, true
		}
	}
}

func (r *FlameReply) readWindow(v *view, req FlameRequest) (*callgraph.Profile, error) {
	scope, err := v.scope()
	if err != nil {
		return nil, err
	}
	p, err := v.Profile(scope)
	if err != nil {
		return nil, err
	}
	if r.Period = (Period{v.build.ID, p.From, p.To}); req.Endpoint == "" {
		return p, nil
	}
	periods, err := v.Traffic(scope)
	if err != nil {
		return nil, err
	}
	s := merge(periods)
	e := s.Endpoint(req.Endpoint)
	if e == nil {
		return nil, fmt.Errorf("no request to %.200q was counted in that time; choose another endpoint or window", req.Endpoint)
	}
	return discovery.Requests(p, v.own, e.Name, s.soleHandler(e.Name, e.Handler)), nil
}

// readSides also moves v to the new side's build.
func (r *FlameReply) readSides(v *view, req FlameRequest) (old, now *callgraph.Profile, err error) {
	c, err := v.compare(req.Old, req.New)
	if err != nil {
		return nil, nil, err
	}
	v.build, r.Period, r.Old = c.now.build, c.now.period(), new(c.old.period())
	var units []comparedUnit
	for _, u := range c.units {
		if req.Endpoint == "" || u.per == req.Endpoint {
			units = append(units, u)
		}
	}
	c.units = units
	return c.profiles()
}
