package duckdb

import (
	"cmp"
	"database/sql/driver"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
)

func (tx *Tx) addLinks(id int64, links []callgraph.Link) {
	tx.appendRows("links", len(links), func(i int, buf []driver.Value) []driver.Value {
		l := &links[i]
		return append(buf, id, l.ID, l.Served, l.End.UTC(), int64(l.Duration), int64(callgraph.BucketOf(l.Duration)), l.Endpoint, l.Function, l.Failed, l.Weight)
	})
}

func (tx *Tx) RemoteCalls(scope store.Scope) ([]callgraph.RemoteCall, error) {
	var parts []callgraph.RemoteCall
	tx.each(`SELECT caller_endpoint, caller_function, callee_service, callee_endpoint, bucket, sum(weight)::BIGINT, count(*),
		sum(weight::DOUBLE * duration_ns), sum(weight::DOUBLE * served_ns), max(duration_ns), sum(if(failed, weight, 0))::BIGINT, max(end_time)
		FROM linked_calls($2::TIMESTAMP) WHERE caller_service = $1 AND end_time < $3 GROUP BY ALL`,
		[]any{scope.Service, scope.From, cmp.Or(scope.To, endOfTime)}, func(r *row) {
			parts = append(parts, callgraph.RemoteCall{
				CallerService: scope.Service, CallerEndpoint: r.text(), CallerFunction: r.text(), CalleeService: r.text(), CalleeEndpoint: r.text(),
				Latency: callgraph.Histogram{callgraph.Bucket(r.int()): r.int()}, Matched: r.int(), Total: time.Duration(next[float64](r)), Served: time.Duration(next[float64](r)),
				Max: time.Duration(r.int()), Errors: r.int(), LastSeen: r.time(),
			})
		})
	return store.MergeRemoteCalls(parts), tx.err()
}

var endOfTime = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
