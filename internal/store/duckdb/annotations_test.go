package duckdb

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

func annotatedIndex() *static.Index {
	return &static.Index{
		Build:     static.Build{ID: "b", SourceStamp: "stamp"},
		Functions: []static.Function{{Name: "main.a", Line: 3, EndLine: 9}, {Name: "main.b"}, {Name: "main.c"}},
		Edges:     []static.Edge{{Caller: 0, Callee: 1, Kind: static.Interface, Origin: static.FromBinary, Line: 5, Targets: 7}},
		Texts:     []static.Text{{Function: 1, Doc: "B's doc.", Signature: "func()", Literals: []string{"a\x00\"b\"\n", "é"}}},
		Routes:    []static.Route{{Method: "POST", Pattern: "/x/{id}", Handler: 1, Framework: "chi"}},
		Tests:     []static.Test{{Package: "p", Name: "TestA", File: "a_test.go", Line: 4, Calls: []int32{0, 2}}},
	}
}

func TestAnnotationsAndSearchIndexComeBackUntilReplaced(t *testing.T) {
	t.Parallel()
	s, index, blob := newStore(t), annotatedIndex(), make([]byte, 100_001)
	_, _ = rand.NewChaCha8([32]byte{}).Read(blob)
	write(t, s, func(tx *Tx) {
		check(t, tx.PutIndex(index))
		check(t, tx.PutSearchIndex("b", blob))
		check(t, tx.PutService("shop", index.Build, noon))
	})
	read(t, s, func(tx *Tx) {
		same(t, "index", must(tx.Index("b")), index)
		same(t, "search index", string(must(tx.SearchIndex("b"))), string(blob))
	})
	same(t, "routes", rowsOf(t, s, "SELECT method, pattern, function_name FROM routes"), [][]any{{"POST", "/x/{id}", "main.b"}})

	bare := &static.Index{Build: index.Build, Functions: index.Functions[:1]}
	write(t, s, func(tx *Tx) { check(t, tx.PutIndex(bare)) })
	read(t, s, func(tx *Tx) {
		same(t, "second index", must(tx.Index("b")), bare)
		same(t, "second search index", must(tx.SearchIndex("b")), nil)
	})
}

func TestNearestVectorsAreThoseOfOneModelAndBuild(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	write(t, s, func(tx *Tx) {
		check(t, tx.PutIndex(annotatedIndex()))
		check(t, tx.PutDocuments("b", []store.Document{{Function: 0, Hash: 10}, {Function: 1, Hash: 11}, {Function: 2, Hash: 12}}))
		check(t, tx.AddEmbeddings("m", []store.Embedding{{Hash: 10, Vector: []float32{3, 4}}, {Hash: 11, Vector: []float32{2, 0}}, {Hash: 99, Vector: []float32{1, 0}}}))
		check(t, tx.AddEmbeddings("m", []store.Embedding{{Hash: 11, Vector: []float32{0, 1}}}))
		check(t, tx.AddEmbeddings("other", []store.Embedding{{Hash: 12, Vector: []float32{1, 0, 0}}}))
	})
	read(t, s, func(tx *Tx) {
		same(t, "nearest", must(tx.Nearest("b", "m", []float32{1, 0}, 5)), []store.Neighbour{{Function: 1, Similarity: 1}, {Function: 0, Similarity: float64(float32(0.6))}})
		documents, embedded, err := tx.Coverage("b", "m")
		same(t, "coverage", []any{documents, embedded, err}, []any{3, 2, nil})
	})
}

func TestActivityIsOfOneServiceAndBuild(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	write(t, s, func(tx *Tx) {
		id := begin(t, tx, "shop", "b", noon)
		tx.putBusy(id, map[string]float64{"gone": 1})
		tx.putBusy(id, map[string]float64{"busy": 0.5})
		tx.putTimings(id, []callgraph.Timing{{Function: "busy", Checked: 4, Errors: 1}, {Function: "fine", Checked: 4}})
		tx.putBusy(begin(t, tx, "shop", "older", noon), map[string]float64{"old": 1})
		tx.putBusy(begin(t, tx, "other", "b", noon), map[string]float64{"other": 1})
	})
	read(t, s, func(tx *Tx) {
		same(t, "activity", must(tx.Activity(store.Scope{Service: "shop", BuildID: "b"})), map[string]store.Activity{"busy": {Share: 0.5, ErrorRate: 0.25}})
		same(t, "later activity", must(tx.Activity(store.Scope{Service: "shop", BuildID: "b", From: noon.Add(time.Hour)})), nil)
	})
}
