package search

import "slices"

// scored is the number of an entry or a message, with its score.
type scored struct {
	number int32
	score  float64
}

// beats reports whether a comes first. Of equals, the lower number does.
func (a scored) beats(b scored) bool {
	return a.score > b.score || a.score == b.score && a.number < b.number
}

func byScore(a, b scored) int {
	switch {
	case a.beats(b):
		return -1
	case b.beats(a):
		return 1
	}
	return 0
}

// best returns the n best, in order, without sorting them all. It overwrites all.
func best(all []scored, n int) []scored {
	// The leaders are a heap with the worst on top.
	leaders := all[:min(n, len(all))]
	for i := len(leaders)/2 - 1; i >= 0; i-- {
		sink(leaders, i)
	}
	for _, s := range all[len(leaders):] {
		if s.beats(leaders[0]) {
			leaders[0] = s
			sink(leaders, 0)
		}
	}
	slices.SortFunc(leaders, byScore)
	return leaders
}

// sink moves an item down the heap. It is heap.Fix without the indirect calls.
func sink(heap []scored, i int) {
	for child := 2*i + 1; child < len(heap); i, child = child, 2*child+1 {
		if child+1 < len(heap) && heap[child].beats(heap[child+1]) {
			child++
		}
		if !heap[i].beats(heap[child]) {
			return
		}
		heap[i], heap[child] = heap[child], heap[i]
	}
}
