package clickhouse

import (
	"crypto/sha256"
	"encoding/binary"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/probe/probe/internal/store"
)

// An ID names one attempt to write something, and orders the versions of a row.
// It is the time in microseconds, followed by some bits that tell processes apart.
const (
	processBits = 10
	idSecond    = 1_000_000 << processBits
	idDay       = 24 * 3600 * idSecond
	idWeek      = 7 * idDay
)

func idAt(t time.Time) int64 { return t.UnixMicro() << processBits }

// idSource gives rising IDs, even if the clock goes back.
type idSource struct {
	now     func() time.Time
	process int64

	mu   sync.Mutex
	last int64
}

func newIDSource() idSource {
	return idSource{now: time.Now, process: rand.Int64N(1 << processBits)}
}

func (s *idSource) next() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last = max(idAt(s.now()), (s.last>>processBits+1)<<processBits) | s.process
	return s.last
}

// advancePast makes all later IDs greater than id.
func (s *idSource) advancePast(id int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last = max(s.last, id)
}

// keyOf stands for a service's name or a build's ID in large tables, and with a
// service's name and a measurement's key gives that measurement's ID. It is
// positive and below 2^53, which JSON carries exactly. It is part of the format.
func keyOf(names ...string) int64 {
	hash := sha256.New()
	for _, name := range names {
		hash.Write(append([]byte(store.Storable(name)), 0))
	}
	return max(int64(binary.BigEndian.Uint64(hash.Sum(nil))>>11), 1)
}
