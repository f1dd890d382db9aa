package static

// maxBehindWrapper bounds how many edges are followed out of one wrapper. Real
// chains are a few long, and a crafted binary can make them circular.
const maxBehindWrapper = 16

// bypassWrappers replaces each edge to a wrapper with edges to what the wrapper
// calls, and drops the wrappers' own edges, as stacks drop their frames.
func (x *Index) bypassWrappers() {
	isWrapper := func(id int32) bool { return x.Functions[id].Flags&Wrapper != 0 }
	wrappers := Index{}
	var pending []Edge
	kept := x.Edges[:0]
	for _, e := range x.Edges {
		switch {
		case isWrapper(e.Caller):
			wrappers.Edges = append(wrappers.Edges, e)
		case isWrapper(e.Callee):
			pending = append(pending, e)
		default:
			kept = append(kept, e)
		}
	}
	wrappers.Edges = mergeEdges(wrappers.Edges)

	var behind []int32
	for _, e := range pending {
		behind = append(behind[:0], e.Callee)
		for i := 0; i < len(behind); i++ {
			if e.Callee = behind[i]; !isWrapper(e.Callee) {
				kept = append(kept, e)
				continue
			}
			next := wrappers.edgesFrom(e.Callee)
			for _, onward := range next[:min(len(next), maxBehindWrapper-len(behind))] {
				behind = append(behind, onward.Callee)
			}
		}
	}
	x.Edges = kept
}
