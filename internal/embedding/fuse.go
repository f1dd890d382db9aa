package embedding

import (
	"cmp"
	"slices"
)

// rankOffset is the k of reciprocal rank fusion, at its customary value, which was not
// tuned here. It keeps the first places of one list from outweighing agreement.
const rankOffset = 60

// Ranking is functions, best first, and how much its order counts.
type Ranking struct {
	Functions []int32
	Weight    float64
}

// Fused is a function's score over several rankings.
type Fused struct {
	Function int32
	Score    float64   // 1 for the first of every ranking
	Parts    []float64 // of Score, from each ranking
}

// Fuse merges rankings by weighted reciprocal rank, which needs no common scale
// for their scores.
func Fuse(rankings ...Ranking) []Fused {
	var total float64
	for _, r := range rankings {
		total += r.Weight
	}
	var fused []Fused
	position := map[int32]int{}
	for which, r := range rankings {
		if r.Weight == 0 {
			continue
		}
		for rank, function := range r.Functions {
			at, seen := position[function]
			if !seen {
				at, position[function] = len(fused), len(fused)
				fused = append(fused, Fused{Function: function, Parts: make([]float64, len(rankings))})
			}
			part := r.Weight / total * (rankOffset + 1) / float64(rankOffset+1+rank)
			fused[at].Parts[which] = part
			fused[at].Score += part
		}
	}
	slices.SortStableFunc(fused, func(a, b Fused) int { return cmp.Compare(b.Score, a.Score) })
	return fused
}
