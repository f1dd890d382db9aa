package callgraph

import (
	"hash/fnv"
	"slices"
)

// Outline is the part of a stack that matters to the shares of functions and their callees. However
// deep a recursion goes, its outline is short.
type Outline struct {
	// Steps has one depth, counted from 1, for each distinct pair of a function and its callee in
	// the stack, the leaf included. A depth is negated unless it is the function's innermost
	// occurrence. Steps is nil if no function occurs twice.
	Steps    []int32
	Likeness Likeness
}

// Likeness is a hash that is the same for stacks whose time goes to the same
// functions and callees. Its first 16 bits depend only on how a stack begins, and the
// next 16 on its leaf, so sorting by it brings similar stacks together.
type Likeness uint64

// With returns the likeness of a sample whose stack waits for another.
func (l Likeness) With(awaited Likeness) Likeness { return l ^ Likeness(mix(uint64(awaited))>>32) }

// Outliner outlines stacks that are made of one list of frames.
type Outliner struct {
	functionOf []int32 // by frame
	functions  []outlined
	stacks     int
}

type outlined struct {
	hash    uint64
	stack   int     // the last one that it was seen in
	callees []int32 // in that stack
}

// NewOutliner takes the number of frames, and a way to get the function of each.
func NewOutliner(frames int, function func(frame int) string) *Outliner {
	o, byName := &Outliner{functionOf: make([]int32, frames)}, map[string]int32{}
	for i := range frames {
		name := function(i)
		index, known := byName[name]
		if !known {
			hash := fnv.New64a()
			_, _ = hash.Write([]byte(name)) // a hash never fails
			index, byName[name] = int32(len(o.functions)), int32(len(o.functions))
			o.functions = append(o.functions, outlined{hash: hash.Sum64()})
		}
		o.functionOf[i] = index
	}
	return o
}

// Outliner returns one for the stacks of p.
func (p *Profile) Outliner() *Outliner {
	return NewOutliner(len(p.Frames), func(frame int) string { return p.Frames[frame].Function })
}

// Outline returns the outline of a stack, which is given outermost frame first.
func (o *Outliner) Outline(stack []int32) Outline {
	const entryFrames = 3
	o.stacks++
	var steps []int32
	var entry, leaf, calls, calleeHash uint64
	callee, recursive := int32(-1), false
	for depth, frame := range slices.Backward(stack) {
		index := o.functionOf[frame]
		f := &o.functions[index]
		if f.stack != o.stacks {
			f.stack, f.callees = o.stacks, append(f.callees[:0], callee)
			steps, calls = append(steps, int32(depth+1)), calls+mix(f.hash^mix(calleeHash))
		} else {
			recursive = true
			if !slices.Contains(f.callees, callee) {
				steps, f.callees = append(steps, -int32(depth+1)), append(f.callees, callee)
			}
		}
		if callee < 0 {
			leaf = mix(f.hash)
		}
		if depth < entryFrames {
			entry = mix(entry ^ f.hash)
		}
		callee, calleeHash = index, f.hash
	}
	if !recursive {
		steps = nil
	}
	return Outline{steps, Likeness(entry>>48<<48 | leaf>>48<<32 | calls>>32)}
}

// mix is the finaliser of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
