package export

import (
	"cmp"
	"container/heap"
	"fmt"
	"slices"

	"github.com/probe/probe/internal/callgraph"
)

// maxFrames bounds the frames in a flame graph, and so its size and the
// browser's work. Each may have one more box below it, for omitted callees.
const maxFrames = 5000

// boxKind says what a box in a flame graph stands for.
type boxKind uint8

const (
	functionBox boxKind = iota
	reasonBox           // the wait reason that ends a stack
	omittedBox          // the callees that did not fit in maxFrames
)

// symbol is what a box shows. Frames with the same name share one.
type symbol struct {
	kind boxKind
	name string
	file string
	line int // of the declaration; 0 if unknown
}

// box is a node of the call tree.
type box struct {
	*symbol
	depth          int
	nanos, waiting int64
	count          int64 // observations behind nanos
	before         int64 // nanoseconds in a baseline
	earlier        bool  // that baseline is the later of the two
	children       []*box

	paths    []*stackPath // those that pass through the box, until it is expanded
	expanded bool
}

// stackPath is a sample as the call tree sees it.
type stackPath struct {
	frames       []int32
	reason       *symbol // nil if running
	nanos, count int64
}

func (b *box) add(p *stackPath) {
	b.paths = append(b.paths, p)
	b.nanos += p.nanos
	b.count += p.count
	if p.reason != nil {
		b.waiting += p.nanos
	}
}

// buildTree returns the call tree of p, cut to its widest frames. It grows the
// tree widest box first, so the part that is cut is never built.
func buildTree(p *callgraph.Profile, limit int) *box {
	symbols := frameSymbols(p.Frames)
	root := rootBox(p)
	queue := &widestFirst{root}
	for ; limit > 0 && queue.Len() > 0; limit-- {
		b := heap.Pop(queue).(*box)
		b.expand(symbols)
		for _, child := range b.children {
			heap.Push(queue, child)
		}
	}
	root.finish()
	return root
}

// frameSymbols returns the symbol of each frame.
func frameSymbols(frames []callgraph.Frame) []*symbol {
	symbols := make([]*symbol, len(frames))
	byName := map[string]*symbol{}
	for i := range frames {
		f := &frames[i]
		if byName[f.Function] == nil {
			byName[f.Function] = &symbol{name: functionName(f), file: printable(f.File), line: cmp.Or(f.StartLine, f.Line)}
		}
		symbols[i] = byName[f.Function]
	}
	return symbols
}

// rootBox returns a box that holds every sample.
func rootBox(p *callgraph.Profile) *box {
	root := &box{symbol: &symbol{name: "all"}}
	reasons := map[string]*symbol{}
	for i := range p.Samples {
		s := &p.Samples[i]
		reason := waitReason(s)
		if reason != "" && reasons[reason] == nil {
			reasons[reason] = &symbol{kind: reasonBox, name: reason}
		}
		root.add(&stackPath{frames: p.Stacks[s.Stack], reason: reasons[reason], nanos: s.Nanos.Total(), count: s.Count})
	}
	return root
}

// expand marks b for drawing, and divides its paths among its children.
func (b *box) expand(symbols []*symbol) {
	children := map[*symbol]*box{}
	for _, p := range b.paths {
		var next *symbol
		switch {
		case b.depth < len(p.frames):
			next = symbols[p.frames[b.depth]]
		case b.depth == len(p.frames) && p.reason != nil:
			next = p.reason
		default:
			continue
		}
		child := children[next]
		if child == nil {
			child = &box{symbol: next, depth: b.depth + 1}
			children[next] = child
			b.children = append(b.children, child)
		}
		child.add(p)
	}
	b.paths, b.expanded = nil, true
}

// finish orders the children widest first, and merges those that were not expanded
// into one box. Otherwise their time would look like the parent's own.
func (b *box) finish() {
	var kept []*box
	rest := box{depth: b.depth + 1}
	for _, child := range b.children {
		if child.expanded {
			child.finish()
			kept = append(kept, child)
			continue
		}
		rest.nanos += child.nanos
		rest.waiting += child.waiting
		rest.count += child.count
	}
	slices.SortFunc(kept, func(x, y *box) int {
		return cmp.Or(cmp.Compare(y.nanos, x.nanos), cmp.Compare(x.name, y.name))
	})
	if omitted := len(b.children) - len(kept); omitted > 0 {
		rest.symbol = &symbol{kind: omittedBox, name: fmt.Sprintf("[%d more]", omitted)}
		kept = append(kept, new(rest))
	}
	b.children = kept
}

// widestFirst is a heap of boxes.
type widestFirst []*box

func (q widestFirst) Len() int           { return len(q) }
func (q widestFirst) Less(i, j int) bool { return q[i].nanos > q[j].nanos }
func (q widestFirst) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *widestFirst) Push(b any)        { *q = append(*q, b.(*box)) }

func (q *widestFirst) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
