package clickhouse

import (
	"fmt"
	"math"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
)

const (
	hourMicros = 60 * minuteMicros
	// clockSkew is how far the callee's clock may be behind the caller's.
	clockSkew = 5 * minuteMicros
)

// maxLinks is how many calls RemoteCalls joins.
const maxLinks = 200_000

func (b *batch) addLinks(f *attempt) {
	for _, l := range f.Links {
		caller := f.service
		if l.Served {
			caller = 0
		}
		b.links.int(caller, l.End.UnixMicro()/hourMicros, l.ID, f.id).text(f.Measurement.Service).time(l.End).int(int64(l.Duration)).
			int32(int32(callgraph.BucketOf(l.Duration))).text(l.Endpoint, l.Function).bool(l.Failed).int(l.Weight)
	}
}

func (s *session) RemoteCalls(scope store.Scope) ([]callgraph.RemoteCall, error) {
	b := s.boundsOf(scope)
	since := func(t int64) string { return fmt.Sprintf("end_hour >= %d AND end_time >= %d", t/hourMicros, t) }
	from := max(b.from, s.watermarks.linksBefore, -math.MaxInt64+clockSkew)
	calling := fmt.Sprintf("caller = %d AND %s AND end_hour <= %d AND end_time < %d", keyOf(scope.Service), since(from), b.to/hourMicros, b.to)
	weight := s.leastWeight(calling)
	if weight == 0 {
		return nil, s.err()
	}
	low := fmt.Sprintf(" AND link_id <= %d", math.MaxInt64/weight)
	calling += low
	serving := "caller = 0 AND " + since(max(from-clockSkew, s.watermarks.linksBefore)) + low

	// An end that was sent twice counts once, which is also why links need no commit.
	var parts []callgraph.RemoteCall
	s.each(fmt.Sprintf(`SELECT endpoint, function_name, callee, callee_endpoint, bucket, sum(%[1]s), count(),
			sum(toFloat64(%[1]s) * duration_ns), sum(toFloat64(%[1]s) * least(duration_ns, served_ns)), max(duration_ns),
			sumIf(%[1]s, callee_failed), max(end_time)
		FROM (SELECT link_id, endpoint, function_name, end_time, duration_ns, bucket, weight
			FROM links WHERE %[2]s ORDER BY duration_ns DESC LIMIT 1 BY link_id) AS a
		ALL INNER JOIN (SELECT link_id, service_name AS callee, endpoint AS callee_endpoint, duration_ns AS served_ns, failed AS callee_failed, weight AS callee_weight
			FROM links WHERE %[3]s AND link_id IN (SELECT link_id FROM links WHERE %[2]s) ORDER BY served_ns DESC LIMIT 1 BY link_id) AS b USING (link_id)
		WHERE callee != %[4]s GROUP BY endpoint, function_name, callee, callee_endpoint, bucket`,
		fmt.Sprintf("greatest(greatest(weight, callee_weight), toInt64(%d))", weight), calling, serving, quote(scope.Service)), func(r *row) {
		parts = append(parts, callgraph.RemoteCall{
			CallerService: scope.Service, CallerEndpoint: r.text(), CallerFunction: r.text(), CalleeService: r.text(), CalleeEndpoint: r.text(),
			Latency: callgraph.Histogram{callgraph.Bucket(r.int32()): r.int()}, Matched: r.int(), Total: time.Duration(r.float()), Served: time.Duration(r.float()),
			Max: time.Duration(r.int()), Errors: r.int(), LastSeen: r.time(),
		})
	})
	return store.MergeRemoteCalls(parts), s.err()
}

// leastWeight returns the least callgraph.Link.Weight that leaves about maxLinks or
// fewer of those that meet a condition, or 0 if none does. Sampling keeps the links with
// low IDs, so they are counted by the number of bits in the ID.
func (s *session) leastWeight(where string) (weight int64) {
	var total int64
	s.each("SELECT toInt64(floor(log2(greatest(link_id, 1)))) AS top_bit, count() FROM links WHERE "+where+" GROUP BY top_bit ORDER BY top_bit", func(r *row) {
		bit, n := r.int(), r.int()
		total += n
		if total <= maxLinks || weight == 0 {
			weight = 1
		} else if weight == 1 {
			weight = 1 << (63 - min(bit, 62))
		}
	})
	return weight
}
