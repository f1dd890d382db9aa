package duckdb

import (
	"cmp"
	"database/sql/driver"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
)

func (tx *Tx) addLinks(id int64, links []callgraph.Link) error {
	return tx.appendRows("links", len(links), func(i int, buf []driver.Value) []driver.Value {
		l := &links[i]
		return append(buf, id, l.ID, l.Served, l.End.UTC(), int64(l.Duration), int64(callgraph.BucketOf(l.Duration)), l.Endpoint, l.Function, l.Failed, l.Weight)
	})
}

// RemoteCalls returns the calls that the scope's service made to other services,
// and that ended in the scope's period. Those that took most time come first.
// Nothing else of the scope applies.
func (tx *Tx) RemoteCalls(scope store.Scope) (calls []callgraph.RemoteCall, err error) {
	position := map[[4]string]int{}
	err = tx.each(`SELECT caller_endpoint, caller_function, callee_service, callee_endpoint, bucket, count(*), sum(weight)::BIGINT,
		sum(weight::DOUBLE * duration_ns), sum(weight::DOUBLE * served_ns), max(duration_ns), sum(if(failed, weight, 0))::BIGINT, max(end_time)
		FROM linked_calls($2::TIMESTAMP) WHERE caller_service = $1 AND end_time < $3 GROUP BY ALL`,
		[]any{scope.Service, scope.From, cmp.Or(scope.To, endOfTime)}, func(r *row) {
			key := [4]string{r.text(), r.text(), r.text(), r.text()}
			if _, seen := position[key]; !seen {
				position[key] = len(calls)
				calls = append(calls, callgraph.RemoteCall{
					CallerService: scope.Service, CallerEndpoint: key[0], CallerFunction: key[1], CalleeService: key[2], CalleeEndpoint: key[3],
					Latency: callgraph.Histogram{},
				})
			}
			c, bucket := &calls[position[key]], callgraph.Bucket(r.int())
			c.Matched += r.int()
			c.Latency[bucket] = r.int()
			c.Total += time.Duration(next[float64](r))
			c.Served += time.Duration(next[float64](r))
			c.Max = max(c.Max, time.Duration(r.int()))
			c.Errors += r.int()
			if end := r.time(); end.After(c.LastSeen) {
				c.LastSeen = end
			}
		})
	store.SortRemoteCalls(calls)
	return calls, err
}

var endOfTime = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
