package duckdb

import (
	"testing"
)

func TestAnInstanceServesManyTransactionsButNotAll(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	write(t, s, func(*Tx) {})
	uses := map[*instance]int{}
	for range 2 * maxUses {
		read(t, s, func(tx *Tx) { uses[tx.instance]++ })
	}
	most := 0
	for _, n := range uses {
		most = max(most, n)
	}
	same(t, "the most transactions of one instance", most, maxUses)
}
