package search

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math/rand/v2"
	"testing"
)

func TestOtherVersionsAndDamageAreRefused(t *testing.T) {
	blob := Build(service)
	flipped := bytes.Clone(blob)
	flipped[len(flipped)/2] ^= 1
	for what, bad := range map[string][]byte{
		"empty":   nil,
		"version": bytes.Replace(blob, []byte(magic), []byte("probe search 0\n\x00"), 1),
		"cut":     blob[:len(blob)-1],
		"flipped": flipped,
	} {
		if _, err := Open(bad); !errors.Is(err, ErrFormat) {
			t.Errorf("%s: %v", what, err)
		}
	}
}

func TestDamageBehindAGoodChecksumDoesNotPanic(t *testing.T) {
	good := Build(service)
	random := rand.New(rand.NewPCG(1, 2))
	const header = len(magic) + 4
	opened := 0
	for range 200 {
		blob := bytes.Clone(good)
		for range 1 << random.IntN(11) {
			blob[header+random.IntN(len(blob)-header)] = byte(random.Uint32())
		}
		blob[header+4+random.IntN(4*sectionCount)] += byte(random.IntN(2))
		binary.LittleEndian.PutUint32(blob[len(magic):], crc32.ChecksumIEEE(blob[header:]))
		x, err := Open(blob)
		if err != nil {
			continue
		}
		opened++
		for range 4 {
			if _, err := x.Search(firstHits[random.IntN(len(firstHits))].query, Options{Own: ownOf(service)}); err != nil {
				t.Fatal(err)
			}
			x.Hit(random.Int32N(600))
		}
	}
	if opened < 50 {
		t.Errorf("only %d damaged blobs were searched", opened)
	}
}

func TestBuildIsRepeatable(t *testing.T) {
	if first, second := Build(service), Build(service); !bytes.Equal(first, second) {
		t.Error("two builds of one program differ")
	}
}
