package export

import (
	"errors"
	"slices"
	"strconv"

	"github.com/zeebo/xxh3"

	"github.com/probe/probe/internal/callgraph"
)

// Tree is a flame graph as the web page and the HTML format take it.
type Tree struct {
	Kind    string       `json:"kind"` // of its samples: wall or cpu
	Symbols []TreeSymbol `json:"symbols"`
	Boxes   []TreeBox    `json:"boxes"` // each parent before its children, the widest first
	// Earlier means that the boxes are of the old side, and their Old is of the new one.
	Earlier bool `json:"earlier,omitempty"`
}

// TreeSymbol is what some boxes stand for.
type TreeSymbol struct {
	Kind  string `json:"kind"` // root, function, reason, or omitted for callees that were cut
	Name  string `json:"name"`
	Label string `json:"label"`
	File  string `json:"file_path,omitempty"`
	Line  int    `json:"line_number,omitempty"`
	Own   bool   `json:"own,omitempty"` // it is the service's own code
}

// TreeBox is a path from the root. Its times include all that is below it.
type TreeBox struct {
	// ID is a hash of the path's names, and so is the same in any window or build.
	ID      string `json:"id"`
	Depth   int    `json:"depth"`
	Symbol  int    `json:"symbol"`
	Nanos   int64  `json:"ns"`
	Waiting int64  `json:"waiting_ns"`
	Samples int64  `json:"samples"`
	Old     *int64 `json:"old_ns,omitempty"` // in a differential graph only
}

// TreeOptions say which part of a profile goes into a Tree.
type TreeOptions struct {
	Kind callgraph.Kind
	// Baseline and Own are as in Options.
	Baseline *callgraph.Profile
	Own      func(callgraph.Frame) bool
	// Zoom is the ID of a box. If the profile has that, the tree holds only the way
	// to it and what is below it.
	Zoom   string
	Frames int // the most to keep below the zoomed box
}

// NewTree returns the widest frames of a profile.
func NewTree(p *callgraph.Profile, opts TreeOptions) (Tree, error) {
	t := Tree{Kind: opts.Kind.String(), Symbols: []TreeSymbol{}, Boxes: []TreeBox{}}
	wanted := func(s *callgraph.Sample) bool { return s.Kind == opts.Kind && s.Nanos.Total() > 0 }
	var old *callgraph.Profile
	p = p.Filter(wanted)
	if opts.Baseline != nil {
		old = opts.Baseline.Filter(wanted)
	}
	if overflows(p.Samples) || old != nil && overflows(old.Samples) {
		return t, errors.New("the samples add up to more than 292 years; choose a shorter period")
	} else if len(p.Samples) == 0 {
		return t, nil
	}

	inside, outside, depth := splitAt(p, opts.Zoom)
	f := flattener{tree: &t, symbols: map[*symbol]int{}, boxes: map[pathID]int{}, own: map[string]bool{}, differential: old != nil}
	for i, frame := range p.Frames {
		if opts.Own != nil && opts.Own(frame) {
			f.own[functionName(&p.Frames[i])] = true
		}
	}
	f.add(buildTree(inside, opts.Frames+depth), 0)
	f.addSamples(outside, func(b *TreeBox, s *callgraph.Sample) {
		b.Nanos += s.Nanos.Total()
		b.Samples += s.Count
		if s.State != callgraph.Running {
			b.Waiting += s.Nanos.Total()
		}
	})
	if old != nil {
		f.addSamples(old, func(b *TreeBox, s *callgraph.Sample) { *b.Old += s.Nanos.Total() })
	}
	return t, nil
}

// pathID is the ID of a box. The root's is 0.
type pathID uint64

func (id pathID) String() string { return strconv.FormatUint(uint64(id), 36) }

// child mixes in the hash of a name, so that the order of names counts. The multiplier
// is 2^64 divided by the golden ratio.
func (id pathID) child(name uint64) pathID {
	mixed := (uint64(id) ^ name) * 0x9e3779b97f4a7c15
	return pathID(mixed ^ mixed>>29)
}

func nameHash(kind boxKind, name string) uint64 {
	if kind == omittedBox {
		name = "" // which counts the callees, and so varies
	}
	return xxh3.HashStringSeed(name, uint64(kind))
}

// paths returns a function that lists the IDs of a sample's boxes, from the
// root's child on. Each list lasts until the next is asked for.
func paths(p *callgraph.Profile) func(*callgraph.Sample) []pathID {
	names := make([]uint64, len(p.Frames))
	for i := range p.Frames {
		names[i] = nameHash(functionBox, functionName(&p.Frames[i]))
	}
	var ids []pathID
	return func(s *callgraph.Sample) []pathID {
		var id pathID
		ids = ids[:0]
		for _, frame := range p.Stacks[s.Stack] {
			id = id.child(names[frame])
			ids = append(ids, id)
		}
		if reason := waitReason(s); reason != "" {
			ids = append(ids, id.child(nameHash(reasonBox, reason)))
		}
		return ids
	}
}

// splitAt divides samples by whether they pass through a box, and returns that
// box's depth. If none does, the box is the root.
func splitAt(p *callgraph.Profile, zoom string) (inside, outside *callgraph.Profile, depth int) {
	outside = &callgraph.Profile{Frames: p.Frames, Stacks: p.Stacks}
	id, err := strconv.ParseUint(zoom, 36, 64)
	if err != nil {
		return p, outside, 0
	}
	pathOf := paths(p)
	inside = p.Filter(func(s *callgraph.Sample) bool {
		at := slices.Index(pathOf(s), pathID(id))
		depth = max(depth, at+1)
		if at < 0 {
			outside.Samples = append(outside.Samples, *s)
		}
		return at >= 0
	})
	if depth == 0 {
		return p, &callgraph.Profile{}, 0
	}
	return inside, outside, depth
}

// flattener turns boxes into a Tree.
type flattener struct {
	tree         *Tree
	symbols      map[*symbol]int
	boxes        map[pathID]int
	own          map[string]bool
	differential bool
}

func (f *flattener) add(b *box, id pathID) {
	if _, known := f.symbols[b.symbol]; !known {
		kind := map[boxKind]string{functionBox: "function", reasonBox: "reason", omittedBox: "omitted"}[b.kind]
		if b.depth == 0 {
			kind = "root"
		}
		f.symbols[b.symbol] = len(f.tree.Symbols)
		f.tree.Symbols = append(f.tree.Symbols, TreeSymbol{kind, b.name, truncate(boxLabel(b), maxText), truncate(b.file, maxText), b.line, kind == "function" && f.own[b.name]})
	}
	flat := TreeBox{ID: id.String(), Depth: b.depth, Symbol: f.symbols[b.symbol], Nanos: b.nanos, Waiting: b.waiting, Samples: b.count}
	// Which callees were cut on the old side is not known, so they have no old time.
	if f.differential && b.kind != omittedBox {
		flat.Old = new(int64)
	}
	f.boxes[id] = len(f.tree.Boxes)
	f.tree.Boxes = append(f.tree.Boxes, flat)
	for _, child := range b.children {
		f.add(child, id.child(nameHash(child.kind, child.name)))
	}
}

// addSamples calls add for each sample and each box of the tree that it passes through.
func (f *flattener) addSamples(p *callgraph.Profile, add func(*TreeBox, *callgraph.Sample)) {
	pathOf := paths(p)
	for i := range p.Samples {
		s := &p.Samples[i]
		add(&f.tree.Boxes[0], s)
		for _, id := range pathOf(s) {
			at, drawn := f.boxes[id]
			if !drawn {
				break
			}
			add(&f.tree.Boxes[at], s)
		}
	}
}
