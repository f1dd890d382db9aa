package duckdb

import (
	"database/sql/driver"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
)

// A histogram that the views must merge is two lists of one length: ascending
// buckets, and the number in each. Those that the daemon stores every minute are
// packed into a BLOB an eighth of that size, because a checkpoint holds whole
// row groups in memory. The percentiles that views show are stored beside it.

// appendHistogram appends the two lists of h.
func appendHistogram(buf []driver.Value, h callgraph.Histogram) []driver.Value {
	buckets, numbers := make([]any, len(h)), make([]any, len(h))
	for i, b := range slices.Sorted(maps.Keys(h)) {
		buckets[i], numbers[i] = int64(b), h[b]
	}
	return append(buf, buckets, numbers)
}

func (r *row) histogram() callgraph.Histogram {
	buckets, numbers := r.ints(), r.ints()
	if len(buckets) != len(numbers) {
		r.err = fmt.Errorf("%w: a histogram has %d buckets and %d numbers", store.ErrDamaged, len(buckets), len(numbers))
		return nil
	}
	if len(buckets) == 0 {
		return nil
	}
	h := make(callgraph.Histogram, len(buckets))
	for i, b := range buckets {
		h[callgraph.Bucket(b)] = numbers[i]
	}
	return h
}

// appendLatency appends h packed, and then its p50, p95 and p99. Each bucket is
// two varints: its distance from the one before, and its number.
func appendLatency(buf []driver.Value, h callgraph.Histogram, longest time.Duration) []driver.Value {
	packed := make([]byte, 0, 2*len(h))
	var last callgraph.Bucket
	for _, b := range slices.Sorted(maps.Keys(h)) {
		packed = binary.AppendUvarint(binary.AppendUvarint(packed, uint64(b-last)), uint64(h[b]))
		last = b
	}
	return append(buf, packed, percentile(h, longest, 0.5), percentile(h, longest, 0.95), percentile(h, longest, 0.99))
}

// percentile is callgraph.Timing.Percentile in nanoseconds, or NULL.
func percentile(h callgraph.Histogram, longest time.Duration, q float64) driver.Value {
	if d, ok := (&callgraph.Timing{Latency: h, Max: longest}).Percentile(q); ok {
		return int64(d)
	}
	return nil
}

// unpack calls fn with each bucket of a packed histogram.
func (r *row) unpack(fn func(callgraph.Bucket, int64)) {
	var bucket uint64
	for packed := next[[]byte](r); len(packed) > 0; {
		gap, i := binary.Uvarint(packed)
		n, j := binary.Uvarint(packed[max(i, 0):])
		if i <= 0 || j <= 0 || int64(n) < 0 || gap >= callgraph.NumBuckets-bucket {
			r.err = fmt.Errorf("%w: a histogram cannot be read", store.ErrDamaged)
			return
		}
		bucket, packed = bucket+gap, packed[i+j:]
		fn(callgraph.Bucket(bucket), int64(n))
	}
}

func (r *row) latency() (h callgraph.Histogram) {
	r.unpack(func(b callgraph.Bucket, n int64) {
		if h == nil {
			h = callgraph.Histogram{}
		}
		h[b] = n
	})
	return h
}
