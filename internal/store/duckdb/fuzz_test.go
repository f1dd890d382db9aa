package duckdb

import (
	"database/sql/driver"
	"errors"
	"maps"
	"testing"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
)

func FuzzPackedHistogram(f *testing.F) {
	f.Add(appendLatency(nil, callgraph.Histogram{0: 1, 40: 300, callgraph.NumBuckets - 1: 1 << 40}, 1)[0].([]byte))
	f.Add([]byte("\x01\x80"))
	f.Add([]byte("\x01\x01\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x01"))
	f.Add([]byte("\x01\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	f.Fuzz(func(t *testing.T, packed []byte) {
		r := row{values: []driver.Value{packed}}
		h := r.latency()
		if errors.Is(r.err, store.ErrDamaged) {
			return
		}
		for bucket, n := range h {
			if bucket >= callgraph.NumBuckets || n < 0 {
				t.Fatalf("bucket %d holds %d", bucket, n)
			}
		}
		again := row{values: appendLatency(nil, h, 1)}
		if got := again.latency(); again.err != nil || !maps.Equal(got, h) {
			t.Fatalf("%v is packed and read as %v, %v", h, got, again.err)
		}
	})
}
