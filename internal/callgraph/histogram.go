package callgraph

import (
	"maps"
	"math"
	"math/bits"
	"slices"
	"time"
)

// Each doubling of duration is split into 2^subBits buckets, so a bucket's
// midpoint is within 1/64 (1.6%) of any duration in it. bpf/timer.c computes
// the same buckets.
const (
	subBits    = 5
	subBuckets = 1 << subBits
	// NumBuckets reaches 2^44 ns, almost five hours. The last bucket also
	// takes everything longer.
	NumBuckets = (44 - subBits + 1) * subBuckets
)

// Bucket numbers a range of durations. The numbering is part of the store's
// format.
type Bucket uint16

// BucketOf returns the bucket that holds d.
func BucketOf(d time.Duration) Bucket {
	if d < subBuckets {
		return Bucket(max(d, 0))
	}
	shift := bits.Len64(uint64(d)) - 1 - subBits
	return Bucket(min(shift*subBuckets+int(d>>shift), NumBuckets-1))
}

// Bounds returns the least duration in b and the least one past it.
func (b Bucket) Bounds() (low, high time.Duration) {
	if b < subBuckets {
		return time.Duration(b), time.Duration(b) + 1
	}
	shift := b/subBuckets - 1
	mantissa := time.Duration(b%subBuckets + subBuckets)
	return mantissa << shift, (mantissa + 1) << shift
}

// Mid returns the duration that stands for all those in b.
func (b Bucket) Mid() time.Duration {
	low, high := b.Bounds()
	return (low + high - 1) / 2
}

// Histogram holds a number for each bucket of call durations: usually a count
// of calls. Histograms merge by addition, which percentiles do not.
type Histogram map[Bucket]int64

// Total returns the sum over all buckets.
func (h Histogram) Total() int64 { return h.From(0) }

// From returns the sum over the buckets from first upward.
func (h Histogram) From(first Bucket) int64 {
	var sum int64
	for b, n := range h {
		if b >= first {
			sum += n
		}
	}
	return sum
}

// Plus returns the sum of h and other. It may reuse h.
func (h Histogram) Plus(other Histogram) Histogram {
	if h == nil {
		return maps.Clone(other)
	}
	for b, n := range other {
		h[b] += n
	}
	return h
}

// Quantile returns the first bucket at or below which lies a fraction q of the
// calls (the nearest-rank rule), or false if there are no calls.
func (h Histogram) Quantile(q float64) (Bucket, bool) {
	// The tolerance keeps a product such as 0.95*100 from rounding up a rank.
	rank := max(int64(math.Ceil(q*float64(h.Total())-1e-9)), 1)
	for _, b := range slices.Sorted(maps.Keys(h)) {
		rank -= h[b]
		if rank <= 0 {
			return b, true
		}
	}
	return 0, false
}

// percentile is Quantile as a duration. A bucket's midpoint can lie past the
// longest call, which is known exactly.
func (h Histogram) percentile(q float64, longest time.Duration) (time.Duration, bool) {
	bucket, ok := h.Quantile(q)
	return min(bucket.Mid(), longest), ok
}
