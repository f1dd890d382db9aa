package investigate

import (
	"fmt"
	"slices"
	"testing"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/static"
)

func TestLongPathToAPanicKeepsBothEndsAndCountsTheRest(t *testing.T) {
	const length = maxAskSteps + 7
	index := &static.Index{}
	for i := range int32(length) {
		if index.Functions = append(index.Functions, static.Function{Name: fmt.Sprintf("main.f%02d", i), Package: "main"}); i > 0 {
			index.Edges = append(index.Edges, static.Edge{Caller: i - 1, Callee: i, Kind: static.Direct})
		}
	}
	first, last, r := index.Functions[0].Name, index.Functions[length-1].Name, &api.AskReply{}
	tr := evidence{
		investigation: &investigation{findings: findings{reply: r, graph: discovery.NewGraph(index, nil, &callgraph.Profile{}, nil)}},
		handler:       first, traffic: &callgraph.Endpoint{Errors: 1, Panics: []callgraph.Panic{{Function: last, Count: 1}}},
	}
	tr.followPanics()
	at := func(name string) int {
		return slices.IndexFunc(r.Path, func(s api.AskStep) bool { return s.FunctionName == name })
	}
	if at(first) != 0 || at(last) != maxAskSteps-1 || len(r.Path)+r.PathOmitted != length {
		t.Errorf("of %d steps and %d omitted, the handler is at %d and the panic at %d", len(r.Path), r.PathOmitted, at(first), at(last))
	}
}
