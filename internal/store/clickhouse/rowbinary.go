package clickhouse

import (
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
)

// In the RowBinary format values follow each other without names or types. Numbers
// are little-endian, and a String or an Array begins with its length as a varint.

// rows is what is to be inserted into a table. Each method appends columns.
type rows struct {
	table string
	data  []byte
}

// int appends Int64 columns.
func (w *rows) int(values ...int64) *rows {
	for _, v := range values {
		w.data = binary.LittleEndian.AppendUint64(w.data, uint64(v))
	}
	return w
}

func (w *rows) int32(values ...int32) *rows {
	for _, v := range values {
		w.data = binary.LittleEndian.AppendUint32(w.data, uint32(v))
	}
	return w
}

// byte appends a UInt8.
func (w *rows) byte(v uint8) *rows {
	w.data = append(w.data, v)
	return w
}

func (w *rows) bool(v bool) *rows {
	if v {
		return w.byte(1)
	}
	return w.byte(0)
}

// time appends Int64 columns of microseconds since 1970.
func (w *rows) time(values ...time.Time) *rows {
	for _, t := range values {
		w.int(t.UnixMicro())
	}
	return w
}

// length begins an Array.
func (w *rows) length(n int) *rows {
	w.data = binary.AppendUvarint(w.data, uint64(n))
	return w
}

// text appends String columns, spelled as the DuckDB store spells them.
func (w *rows) text(values ...string) *rows {
	for _, s := range values {
		s = store.Storable(s)
		w.data = append(w.length(len(s)).data, s...)
	}
	return w
}

// blob appends a String as it is.
func (w *rows) blob(b []byte) *rows {
	w.data = append(w.length(len(b)).data, b...)
	return w
}

// histogram appends an Array(UInt16) of buckets and an Array(Int64) of their numbers.
func (w *rows) histogram(h callgraph.Histogram) *rows {
	buckets := slices.AppendSeq(make([]callgraph.Bucket, 0, len(h)), maps.Keys(h))
	slices.Sort(buckets)
	w.length(len(h))
	for _, b := range buckets {
		w.data = binary.LittleEndian.AppendUint16(w.data, uint16(b))
	}
	w.length(len(h))
	for _, b := range buckets {
		w.int(h[b])
	}
	return w
}

// row reads columns in turn. After an error they are all zero.
type row struct {
	rest []byte
	err  error
}

var errMalformed = errors.New("its columns are not those that probe created")

func (r *row) take(n int) []byte {
	if n > len(r.rest) {
		r.rest, r.err = nil, errMalformed
		return make([]byte, n)
	}
	b := r.rest[:n]
	r.rest = r.rest[n:]
	return b
}

func (r *row) int() int64              { return int64(binary.LittleEndian.Uint64(r.take(8))) }
func (r *row) int32() int32            { return int32(binary.LittleEndian.Uint32(r.take(4))) }
func (r *row) byte() uint8             { return r.take(1)[0] }
func (r *row) bool() bool              { return r.byte() != 0 }
func (r *row) float() float64          { return math.Float64frombits(uint64(r.int())) }
func (r *row) duration() time.Duration { return time.Duration(r.int()) }
func (r *row) time() time.Time         { return time.UnixMicro(r.int()).UTC() }
func (r *row) blob() []byte            { return r.take(r.length()) }
func (r *row) text() string            { return string(r.blob()) }

// textLike is text, but shares the memory of old if it is equal.
func (r *row) textLike(old string) string {
	if b := r.blob(); string(b) != old {
		return string(b)
	}
	return old
}

func (r *row) length() int {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 || n > uint64(len(r.rest)-size) {
		r.rest, r.err = nil, errMalformed
		return 0
	}
	r.rest = r.rest[size:]
	return int(n)
}

// array reads an Array, each element with next. An empty one is nil.
func array[T any](r *row, next func() T) []T {
	n := r.length()
	all := slices.Grow([]T(nil), n)
	for range n {
		all = append(all, next())
	}
	return all
}

func (r *row) histogram() callgraph.Histogram {
	n := r.length()
	buckets := r.take(2 * n)
	if r.length() != n {
		r.rest, r.err = nil, errMalformed
	}
	if n == 0 {
		return nil
	}
	h := make(callgraph.Histogram, n)
	for i := range n {
		h[callgraph.Bucket(binary.LittleEndian.Uint16(buckets[2*i:]))] = r.int()
	}
	return h
}
