package dataflow

import "github.com/probe/probe/internal/dwarf"

// A node is a word that the program holds somewhere. Node 0 is none.
type node int32

type nodeKind uint8

const (
	rootNode     nodeKind = iota // a function or a call site: the parent of parameters and results
	paramNode                    // offset is the register's place in the ABI, or contextParam
	resultNode                   // likewise
	fieldNode                    // the word at an offset from its parent
	elementNode                  // likewise, and at an unknown index
	interiorNode                 // a pointer: its parent plus an offset
	constantNode                 // offset is an address
	globalNode                   // offset is the address of a word
	objectNode                   // a pointer to new memory
	assertedNode                 // an itab made at run time; offset is the interface's descriptor
	joinNode                     // any of the words that flow into it
)

// contextParam stands for the register through which a closure finds its variables.
const contextParam = argumentRegisters

type vertex struct {
	parent, child, sibling node
	offset                 int32
	in, out                int32 // the first of its arcs in each direction; only live ones go out
	typ                    typeID
	kind                   nodeKind
	// live is set once the word is known to be used. Registers that only happen
	// to be set at a call or a return stay dead, and so cannot mislead.
	live        bool
	polymorphic bool
	seen        bool // by the search in progress
}

// An arc says that a word is copied.
type arc struct {
	from, to        node
	nextIn, nextOut int32
}

// A list grows without copying, which would double the peak of the heap.
type list[T any] struct {
	chunks []*[chunkSize]T
	len    int32
}

const chunkSize = 1 << 12

func (l *list[T]) at(i int32) *T { return &l.chunks[uint32(i)/chunkSize][uint32(i)%chunkSize] }

func (l *list[T]) add(item T) int32 {
	if l.len%chunkSize == 0 {
		l.chunks = append(l.chunks, new([chunkSize]T))
	}
	*l.at(l.len) = item
	l.len++
	return l.len - 1
}

type graph struct {
	vertices           list[vertex]
	arcs               list[arc]
	constants, globals map[int32]node
	newArcs            []int32 // the live arcs along which no type has been propagated yet
	worklist           []node
}

func newGraph(functions int) graph {
	g := graph{constants: map[int32]node{}, globals: map[int32]node{}}
	g.arcs.add(arc{})
	for range 1 + functions {
		g.vertices.add(vertex{})
	}
	return g
}

func rootOf(function int32) node { return node(function + 1) }

func (g *graph) at(n node) *vertex { return g.vertices.at(int32(n)) }

func (g *graph) add(v vertex) node { return node(g.vertices.add(v)) }

func (v *vertex) address() dwarf.Addr { return dwarf.Addr(v.offset) }

// maxSiblings bounds the search for a child. Past it a word can have two nodes.
const maxSiblings = 128

// find returns a child of a node, or 0.
func (g *graph) find(parent node, kind nodeKind, offset int32) node {
	n := g.at(parent).child
	for i := 0; n != 0 && i < maxSiblings; i++ {
		v := g.at(n)
		if v.offset == offset && v.kind == kind {
			return n
		}
		n = v.sibling
	}
	return 0
}

// child returns a child of a node, which it adds if it is new.
func (g *graph) child(parent node, kind nodeKind, offset int32) node {
	if parent == 0 {
		return 0
	}
	n := g.find(parent, kind, offset)
	if n == 0 {
		p := g.at(parent)
		n = g.add(vertex{parent: parent, sibling: p.child, kind: kind, offset: offset})
		p.child = n
	}
	return n
}

// addressed returns the constantNode or globalNode of an address.
func (g *graph) addressed(kind nodeKind, a dwarf.Addr) node {
	if a >= 1<<31 {
		return 0
	}
	known := g.constants
	if kind == globalNode {
		known = g.globals
	}
	n := known[int32(a)]
	if n == 0 {
		n = g.add(vertex{kind: kind, offset: int32(a)})
		known[int32(a)] = n
	}
	return n
}

// connect records that a word is copied.
func (g *graph) connect(from, to node) {
	if from == 0 || to == 0 || from == to {
		return
	}
	v := g.at(to)
	if v.in != 0 && g.arcs.at(v.in).from == from {
		return
	}
	v.in = g.arcs.add(arc{from: from, to: to, nextIn: v.in})
	if v.live {
		g.activate(v.in)
		g.markLive(from)
	}
}

func (g *graph) activate(i int32) {
	a := g.arcs.at(i)
	from := g.at(a.from)
	a.nextOut, from.out = from.out, i
	if g.newArcs != nil {
		g.newArcs = append(g.newArcs, i)
	}
}

// markLive makes a node live, with all that flows into it, and returns it.
func (g *graph) markLive(n node) node {
	if n == 0 || g.at(n).live {
		return n
	}
	g.at(n).live = true
	for g.worklist = append(g.worklist, n); len(g.worklist) > 0; {
		last := len(g.worklist) - 1
		i := g.at(g.worklist[last]).in
		for g.worklist = g.worklist[:last]; i != 0; i = g.arcs.at(i).nextIn {
			g.activate(i)
			if from := g.arcs.at(i).from; !g.at(from).live {
				g.at(from).live = true
				g.worklist = append(g.worklist, from)
			}
		}
	}
	return n
}
