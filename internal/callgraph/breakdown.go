package callgraph

import "slices"

// Breakdown divides one function's sampled time. Self and Callees sum to Total.
type Breakdown struct {
	Total, Self Usage
	Callees     map[string]*Neighbour
	// Callers divides Total by where the function was first entered from.
	Callers map[string]*Neighbour
}

// Neighbour is the time on the edge between a function and another.
type Neighbour struct {
	Usage
	Frame Frame // one of the other function's
}

// Breakdown returns the breakdown of the functions that match accepts, taken as
// one.
//
// A stack counts once however often the function is in it, and goes to the
// callee of the innermost call. So a recursive function's time is found under
// what finally spends it, and not under the function itself.
func (p *Profile) Breakdown(match func(function string) bool) *Breakdown {
	matches := p.matching(match)
	b := &Breakdown{Callees: map[string]*Neighbour{}, Callers: map[string]*Neighbour{}}
	add := func(to map[string]*Neighbour, frame Frame, s *Sample) {
		if to[frame.Function] == nil {
			to[frame.Function] = &Neighbour{Frame: frame}
		}
		to[frame.Function].Add(s)
	}
	for i := range p.Samples {
		s := &p.Samples[i]
		stack := p.Stacks[s.Stack]
		outermost := slices.IndexFunc(stack, func(frame int32) bool { return matches[frame] })
		if outermost < 0 {
			continue
		}
		innermost := len(stack) - 1
		for !matches[stack[innermost]] {
			innermost--
		}
		b.Total.Add(s)
		if innermost == len(stack)-1 {
			b.Self.Add(s)
		} else {
			add(b.Callees, p.Frames[stack[innermost+1]], s)
		}
		if outermost > 0 && p.Frames[stack[outermost-1]].Function != CutFrame {
			add(b.Callers, p.Frames[stack[outermost-1]], s)
		}
	}
	return b
}

// matching applies match to each of p.Frames.
func (p *Profile) matching(match func(function string) bool) []bool {
	matches := make([]bool, len(p.Frames))
	for i := range p.Frames {
		matches[i] = match(p.Frames[i].Function)
	}
	return matches
}

// Focus returns the samples whose stacks hold a function that match accepts.
func (p *Profile) Focus(match func(function string) bool) *Profile {
	matches := p.matching(match)
	return p.Filter(func(s *Sample) bool {
		return slices.ContainsFunc(p.Stacks[s.Stack], func(frame int32) bool { return matches[frame] })
	})
}
