package duckdb

import (
	"database/sql/driver"
	"slices"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
)

const (
	// baselineWindow is how far back the baseline in endpoint_metrics reaches.
	baselineWindow = 24 * time.Hour
	// baselinesAtOnce is how many periods share a query. Each needs a histogram per endpoint.
	baselinesAtOnce = 8
)

// baseline is the merged latency of an endpoint's earlier periods.
type baseline struct {
	calls   [callgraph.NumBuckets]int64
	longest time.Duration
}

func (b *baseline) p95() driver.Value {
	h := callgraph.Histogram{}
	for bucket, n := range b.calls {
		if n > 0 {
			h[callgraph.Bucket(bucket)] = n
		}
	}
	return percentile(h, b.longest, 0.95)
}

// baselines merges, for each endpoint of each new period, the service's periods on the
// same host that ended in the day before that began. A view that did so for each row
// would take seconds.
func (tx *Tx) baselines(id int64, periods []*callgraph.Traffic) []map[string]*baseline {
	all := make([]map[string]*baseline, len(periods))
	var starts []time.Time
	for i, t := range periods {
		all[i] = make(map[string]*baseline, len(t.Endpoints))
		for j := range t.Endpoints {
			all[i][store.Storable(t.Endpoints[j].Name)] = new(baseline)
		}
		if len(t.Endpoints) > 0 {
			starts = append(starts, t.From)
		}
	}
	if len(starts) == 0 {
		return all
	}
	// covering returns the baselines of periods[first:] that include an endpoint's period.
	var buf []*baseline
	covering := func(first int, endpoint string, end time.Time, longest time.Duration) []*baseline {
		buf = buf[:0]
		for i := first; i < len(periods); i++ {
			age := periods[i].From.UnixMicro() - end.UnixMicro()
			if b := all[i][endpoint]; b != nil && age >= 0 && age < baselineWindow.Microseconds() {
				buf, b.longest = append(buf, b), max(b.longest, longest)
			}
		}
		return buf
	}
	for i, t := range periods {
		for j := range t.Endpoints {
			e := &t.Endpoints[j]
			for _, b := range covering(i+1, store.Storable(e.Name), t.To, e.Max) {
				for bucket, n := range e.Latency {
					b.calls[bucket] += n
				}
			}
		}
	}
	tx.each(`SELECT endpoint, to_time, max_ns, latency FROM endpoint_traffic JOIN (
		SELECT traffic_id, t.to_time FROM traffic t JOIN measurements m USING (measurement_id)
		JOIN measurements own ON own.measurement_id = ? AND own.service_name = m.service_name AND own.host = m.host
			AND (own.kind = 'spans') = (m.kind = 'spans')
		WHERE t.to_time > ? AND t.to_time <= ?) USING (traffic_id)`,
		[]any{id, slices.MinFunc(starts, time.Time.Compare).Add(-baselineWindow), slices.MaxFunc(starts, time.Time.Compare)}, func(r *row) {
			if into := covering(0, r.text(), r.time(), time.Duration(r.int())); len(into) > 0 {
				r.unpack(func(bucket callgraph.Bucket, n int64) {
					for _, b := range into {
						b.calls[bucket] += n
					}
				})
			}
		})
	return all
}
