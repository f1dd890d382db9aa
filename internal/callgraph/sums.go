package callgraph

// Sum is the sampled time of one function, and of its calls.
type Sum struct {
	Frame       Frame // one of the function's
	Total, Self Amount
	Callees     map[string]*Amount
	counted     int // one more than the index of the last sample, so that recursion counts once
}

// Sums is Breakdown for every function at once, for one kind of sample.
func (p *Profile) Sums(kind Kind) map[string]*Sum {
	sums, ofFrame := map[string]*Sum{}, make([]*Sum, len(p.Frames))
	for i := range p.Samples {
		s := &p.Samples[i]
		if s.Kind != kind {
			continue
		}
		stack := p.Stacks[s.Stack]
		for depth := len(stack) - 1; depth >= 0; depth-- {
			id := stack[depth]
			if ofFrame[id] == nil {
				f := p.Frames[id]
				if sums[f.Function] == nil {
					sums[f.Function] = &Sum{Frame: f, Callees: map[string]*Amount{}}
				}
				ofFrame[id] = sums[f.Function]
			}
			sum := ofFrame[id]
			if sum.counted == i+1 {
				continue
			}
			sum.counted = i + 1
			part := &sum.Self
			if depth+1 < len(stack) {
				callee := p.Frames[stack[depth+1]].Function
				part = sum.Callees[callee]
				if part == nil {
					part = &Amount{}
					sum.Callees[callee] = part
				}
			}
			sum.Total.Add(s)
			part.Add(s)
		}
	}
	return sums
}
