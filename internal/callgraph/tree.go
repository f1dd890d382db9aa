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
//
// Calls with less than the fraction least of the function's time, by both
// samplers, are left out. Most calls of a large profile are that small.
func (p *Profile) Tree(function string, least float64) *Node {
	walks := p.walks(function)
	if len(walks) == 0 {
		return nil
	}
	root := p.node(walks)
	g := treeBuilder{p, least * float64(root.Wall.Duration()), least * float64(root.CPU.Duration())}
	g.grow(root, walks)
	return root
}

// walk is a sample, and the frames of its stack that are not yet in the tree.
type walk struct {
	sample *Sample
	frames []int32
}

// walks returns the samples that hold a function, each from that function on
// and with its recursion folded.
func (p *Profile) walks(function string) []walk {
	// A function is identified by the index of one of its frames.
	byName, functionOf := map[string]int32{}, make([]int32, len(p.Frames))
	for i := range p.Frames {
		byName[p.Frames[i].Function] = int32(i)
	}
	for i := range p.Frames {
		functionOf[i] = byName[p.Frames[i].Function]
	}
	root, ok := byName[function]
	if !ok {
		return nil
	}
	var walks []walk
	depth := make([]int, len(p.Frames)) // at which each function was last put on a path
	for i := range p.Samples {
		stack := p.Stacks[p.Samples[i].Stack]
		first := slices.IndexFunc(stack, func(frame int32) bool { return functionOf[frame] == root })
		if first < 0 {
			continue
		}
		path := make([]int32, 0, len(stack)-first)
		for _, frame := range stack[first:] {
			f := functionOf[frame]
			if at := depth[f]; at < len(path) && functionOf[path[at]] == f {
				path = path[:at]
			}
			depth[f], path = len(path), append(path, frame)
		}
		walks = append(walks, walk{&p.Samples[i], path})
	}
	return walks
}

// node returns the node for walks that are at the same function.
func (p *Profile) node(walks []walk) *Node {
	n := &Node{Frame: p.Frames[walks[0].frames[0]]}
	for _, w := range walks {
		n.Add(w.sample)
		if len(w.frames) == 1 {
			n.Self.Add(w.sample)
		}
	}
	return n
}

type treeBuilder struct {
	profile             *Profile
	leastWall, leastCPU float64
}

// grow gives n its descendants. It reorders and advances walks.
func (g *treeBuilder) grow(n *Node, walks []walk) {
	walks = slices.DeleteFunc(walks, func(w walk) bool { return len(w.frames) == 1 })
	for i := range walks {
		walks[i].frames = walks[i].frames[1:]
	}
	name := func(w walk) string { return g.profile.Frames[w.frames[0]].Function }
	slices.SortFunc(walks, func(a, b walk) int { return cmp.Compare(name(a), name(b)) })
	for len(walks) > 0 {
		end := 1
		for end < len(walks) && name(walks[end]) == name(walks[0]) {
			end++
		}
		child := g.profile.node(walks[:end])
		if wall, cpu := float64(child.Wall.Duration()), float64(child.CPU.Duration()); wall > 0 && wall >= g.leastWall || cpu > 0 && cpu >= g.leastCPU {
			g.grow(child, walks[:end])
			n.Children = append(n.Children, child)
		}
		walks = walks[end:]
	}
	slices.SortStableFunc(n.Children, func(a, b *Node) int {
		return cmp.Or(cmp.Compare(b.Wall.Duration(), a.Wall.Duration()), cmp.Compare(b.CPU.Duration(), a.CPU.Duration()))
	})
}
