package search

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"testing"
)

// FuzzIndex overwrites part of a blob, and then corrects its checksum.
func FuzzIndex(f *testing.F) {
	good := Build(service)
	const header = len(magic) + 4
	for i, c := range firstHits {
		f.Add(uint32(i*(len(good)-header)/len(firstHits)), []byte("\xff\xff\xff\xff\x7f"), c.query)
	}
	own := ownOf(service)
	f.Fuzz(func(t *testing.T, at uint32, damage []byte, query string) {
		blob := bytes.Clone(good)
		copy(blob[header+int(at)%(len(blob)-header):], damage)
		binary.LittleEndian.PutUint32(blob[len(magic):], crc32.ChecksumIEEE(blob[header:]))
		x, err := Open(blob)
		if err != nil {
			return
		}
		const limit = 10
		if r, _ := x.Search(query, Options{Own: own, Limit: limit}); len(r.Hits) > limit {
			t.Fatalf("%d hits", len(r.Hits))
		}
		x.Hit(int32(at % 600))
	})
}
