package search

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestBestAgreesWithSortingAll(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		var all []scored
		for _, number := range random.Perm(random.IntN(60)) {
			all = append(all, scored{int32(number), float64(random.IntN(8))})
		}
		want := slices.SortedFunc(slices.Values(all), func(a, b scored) int {
			return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(a.number, b.number))
		})
		n := 1 + random.IntN(40)
		if got := best(slices.Clone(all), n); !slices.Equal(got, want[:min(n, len(want))]) {
			t.Fatalf("the best %d of %v are not %v", n, all, got)
		}
	}
}
