// Under the race detector, analysing the shop's source takes half a minute.
//go:build !race

package search

import (
	"slices"
	"strings"
	"testing"

	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/static/source"
)

func TestShopQueriesFindTheLabelledFunctions(t *testing.T) {
	executable := fixture.Build(t, "shop", fixture.Default)
	shop := analyze(t, executable, source.Options{SourceDir: fixture.Dir("shop")})
	search := searchRanker(t, shop, DefaultLimit)
	for _, row := range rows(t, "shop") {
		query, relevant := row[0], strings.Fields(row[1])
		got, right := search(query), 0.0
		for _, name := range got {
			if slices.Contains(relevant, name) {
				right++
			}
		}
		precision, recall := right/float64(len(got)), right/float64(len(relevant))
		t.Logf("%q: precision %.2f, recall %.2f", query, precision, recall)
		if precision <= 0.8 || recall <= 0.9 || got[0] != relevant[0] {
			t.Errorf("%q gives %q, want %q", query, got, relevant)
		}
	}
}
