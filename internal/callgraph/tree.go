package callgraph

import (
	"cmp"
	"slices"
)

// Node is a function on one path of calls, with the time spent in it there.
type Node struct {
	Frame Frame // one of the function's
	Usage
	Self     Usage
	Children []*Node // most time first
}

// Tree returns the calls below a function, path by path, or nil if no stack
// holds it. Recursion is folded, so that no path names a function twice.
func (p *Profile) Tree(function string) *Node {
	matches := p.matching(func(name string) bool { return name == function })
	var root *Node
	var path []*Frame
	for i := range p.Samples {
		s := &p.Samples[i]
		stack := p.Stacks[s.Stack]
		first := slices.IndexFunc(stack, func(frame int32) bool { return matches[frame] })
		if first < 0 {
			continue
		}
		path = path[:0]
		for _, id := range stack[first:] {
			frame := &p.Frames[id]
			if again := slices.IndexFunc(path, func(f *Frame) bool { return f.Function == frame.Function }); again >= 0 {
				path = path[:again]
			}
			path = append(path, frame)
		}
		if root == nil {
			root = &Node{Frame: *path[0]}
		}
		node := root
		node.Add(s)
		for _, frame := range path[1:] {
			node = node.child(frame)
			node.Add(s)
		}
		node.Self.Add(s)
	}
	if root != nil {
		root.sort()
	}
	return root
}

func (n *Node) child(frame *Frame) *Node {
	for _, c := range n.Children {
		if c.Frame.Function == frame.Function {
			return c
		}
	}
	c := &Node{Frame: *frame}
	n.Children = append(n.Children, c)
	return c
}

func (n *Node) sort() {
	slices.SortFunc(n.Children, func(a, b *Node) int {
		return cmp.Or(
			cmp.Compare(b.Wall.Duration(), a.Wall.Duration()),
			cmp.Compare(b.CPU.Duration(), a.CPU.Duration()),
			cmp.Compare(a.Frame.Function, b.Frame.Function))
	})
	for _, c := range n.Children {
		c.sort()
	}
}
