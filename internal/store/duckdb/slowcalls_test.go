package duckdb

import (
	"testing"
	"time"

	"github.com/probe/probe/internal/store"
)

func TestSlowCallsAreReplacedSelectedAndExpired(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	call := func(function string, second int, d time.Duration) store.SlowCall {
		return store.SlowCall{Function: function, Start: at(second), Duration: d, Goroutine: 1 << 63}
	}
	full := call("main.pay", 5, 9)
	full.ErrorType, full.Callers, full.Callees = "*net.OpError", []store.CallSite{{Function: "a'\"\n;", File: "a.go", Line: 3}}, []store.CalleeTime{{Function: "b", Inlined: true, Calls: 2, Duration: 7}}
	later := call("main.pay", 7200, 3)
	write(t, s, func(tx *Tx) {
		first := begin(t, tx, "shop", "b", noon)
		tx.putSlowCalls(first, []store.SlowCall{call("main.pay", 1, 100)})
		tx.putSlowCalls(first, []store.SlowCall{call("main.pay", 2, 1), full, call("main.other", 3, 50)})
		tx.putSlowCalls(begin(t, tx, "shop", "b", at(7190)), []store.SlowCall{later})
		tx.putSlowCalls(begin(t, tx, "cart", "b", noon), []store.SlowCall{call("main.pay", 1, 70)})
	})
	read(t, s, func(tx *Tx) {
		same(t, "the two slowest", must(tx.SlowCalls(store.Scope{Service: "shop"}, "main.pay", 2)), []store.SlowCall{full, later})
		same(t, "those of a window", must(tx.SlowCalls(store.Scope{Service: "shop", From: at(3), To: at(6)}, "main.pay", 9)), []store.SlowCall{full})
	})
	retain(t, s, at(7300), time.Hour)
	same(t, "what is retained", rowsOf(t, s, "SELECT duration_ns FROM slow_calls"), [][]any{{int64(3)}})
}
