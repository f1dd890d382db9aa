package engine

import (
	"reflect"
	"testing"
	"time"
)

func TestFlameGraphOfOneHostIsNotTheLastOneOfAll(t *testing.T) {
	e, then := newColony(t, nil), time.Now().Add(-time.Hour)
	receiveNow(t, e, shopMinute("a", then, 100, 10*time.Millisecond), shopMinute("b", then, 900, 10*time.Millisecond))
	draw := func(sel Selection) *FlameReply {
		t.Helper()
		r, err := e.FlameGraph(t.Context(), FlameRequest{Selection: sel})
		if err != nil {
			t.Fatal(err)
		}
		return r
	}
	want, all := draw(Selection{Host: "a"}), draw(Selection{})
	if got := draw(Selection{Host: "a", Since: all.From, Until: all.To}); !reflect.DeepEqual(got.Tree, want.Tree) {
		t.Errorf("got %+v, want %+v", got.Tree, want.Tree)
	}
}
