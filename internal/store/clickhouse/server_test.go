package clickhouse

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

// Most tests are in package contract. These need the package's insides.
func TestOnAServer(t *testing.T) {
	server := os.Getenv("PROBE_TEST_CLICKHOUSE")
	if server == "" {
		server = "http://" + fixture.StartClickHouse(t).Addr
	}
	db, err := New(Options{URL: fmt.Sprintf("%s/contract_%d", server, rand.Uint32())})
	if err != nil {
		t.Fatal(err)
	}
	now := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	db.ids.now = func() time.Time { return now }
	s := &session{DB: db, ctx: t.Context()}
	if err := db.Write(t.Context(), func(store.Writer) error { return nil }); err != nil {
		t.Fatal(err)
	}
	defer func() { s.fork().exec("DROP DATABASE " + db.database) }()

	t.Run("OldDaysAreDropped", func(t *testing.T) {
		first := now
		for day := range int64(6) {
			now = first.Add(time.Duration(day) * 4 * 24 * time.Hour)
			f := &store.Flush{
				Measurement: store.Measurement{Key: "k", Service: "shop", BuildID: "b", From: first, To: now}, Build: static.Build{ID: "b"}, Sequence: day + 1,
				Links: []callgraph.Link{{End: now, Weight: 1}},
				Periods: []store.Period{{Profile: &callgraph.Profile{
					From: now.Add(-time.Second), To: now, Measured: time.Second,
					Frames: []callgraph.Frame{{Function: "main.main"}}, Stacks: [][]int32{{0}}, Samples: []callgraph.Sample{{Count: 1 << day}},
				}}},
			}
			err := db.Write(t.Context(), func(w store.Writer) error {
				_, err := w.AddFlushes([]*store.Flush{f})
				now = now.Add(10 * time.Minute)
				return cmp.Or(err, w.Retain(now, 5*24*time.Hour))
			})
			if err != nil {
				t.Fatal(err)
			}
		}
		// The last two flushes are on a Tuesday and a Saturday, and weeks begin on Thursdays.
		for table, want := range map[string]int64{"flushes": 2, "rollups": 2, "samples": 2, "rolled_samples": 4, "links": 1, "stacks": 2, "frames": 2} {
			if got, err := s.numbers("SELECT count() FROM "+table), s.err(); err != nil || got[0] != want {
				t.Errorf("%s has %v rows, want %d (%v)", table, got, want, err)
			}
		}
		p, err := s.Profile(store.Scope{Service: "shop"})
		if err != nil || p.Samples[0].Count != 16+32 || p.Frames[0].Function != "main.main" {
			t.Errorf("the profile is %+v (%v)", p, err)
		}
	})

	t.Run("EveryByteIsQuoted", func(t *testing.T) {
		var text []byte
		for b := range 256 {
			text = append(text, byte(b), '\\', byte(b), '\'')
		}
		var got string
		s.each("SELECT "+quote(string(text)), func(r *row) { got = r.text() })
		if err := s.err(); err != nil || got != store.Storable(string(text)) {
			t.Errorf("got %q (%v)", got, err)
		}
	})

	t.Run("SumsMayOutgrowTheServersMemory", func(t *testing.T) {
		const groups, size = 250_000, 4000 // 1 GB in all
		got, err := s.numbers(fmt.Sprintf(`SELECT toInt64(sum(length(text))) FROM (SELECT max(materialize(%s)) AS text FROM numbers(%d) GROUP BY number)
			SETTINGS max_memory_usage = 900000000, max_block_size = 4096`, quote(strings.Repeat("x", size)), groups)), s.err()
		if want := int64(groups * size); err != nil || got[0] != want {
			t.Errorf("got %v, want %d (%v)", got, want, err)
		}
	})

	t.Run("AnErrorAfterManyRowsIsSeen", func(t *testing.T) {
		s.numbers("SELECT number + throwIf(number = 900000) FROM numbers(1000000)")
		if err := s.err(); err == nil || !strings.Contains(err.Error(), "throwIf") {
			t.Errorf("got %v", err)
		}
	})

	t.Run("AFailedSessionSendsNothing", func(t *testing.T) {
		failed, other := s.fork(), s.fork()
		failed.exec("SELECT throwIf(1)")
		failed.exec("DROP TABLE links")
		if got := other.numbers("SELECT count() FROM links"); failed.err() == nil || len(got) != 1 {
			t.Errorf("after the error %v, links has %v rows (%v)", failed.err(), got, other.err())
		}
	})
}
