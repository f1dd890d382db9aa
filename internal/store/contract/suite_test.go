package contract

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/store/clickhouse"
	"github.com/probe/probe/internal/store/duckdb"
)

// contract is the tests that both stores pass.
var contract = []func(*testing.T, *subject){
	emptyStoreHasNothing, servicesFollowTheirBuilds, indexIsReplacedWhole, vectorsFindTheNearest,
	scopesSelectWhatTheModelDoes, flushSentTwiceCountsOnce, snapshotsReplace, activityIsOfTheLatest,
	hostileNamesSurvive, linksJoinInAnyOrder, retentionRemovesTheOld, longPeriodReachesIntoScope,
	idleMeasurementComesBack, runIsKeptAndReadTogether, waitsAreOfAllProcessesThatAreStillMeasured,
}

func TestDuckDB(t *testing.T) {
	t.Parallel()
	for _, test := range contract {
		t.Run(nameOf(test), func(t *testing.T) {
			t.Parallel()
			s := &subject{T: t, db: duckdb.New(duckdb.Options{Path: filepath.Join(t.TempDir(), "probe.duckdb")})}
			s.write(func(store.Writer) {})
			test(t, s)
		})
	}
}

func TestClickHouse(t *testing.T) {
	t.Parallel()
	server := os.Getenv("PROBE_TEST_CLICKHOUSE")
	if server == "" {
		server = "http://" + fixture.StartClickHouse(t).Addr
	}
	for _, test := range append(contract, clickHouseOnly...) {
		t.Run(nameOf(test), func(t *testing.T) {
			t.Parallel()
			s := &subject{T: t, server: server, database: fmt.Sprintf("contract_%d", rand.Uint32())}
			s.connect(server)
			t.Cleanup(func() { s.sql("DROP DATABASE IF EXISTS {db}") })
			test(t, s)
		})
	}
}

func nameOf(test any) string {
	return filepath.Ext(runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name())[1:]
}

// subject is a store under test.
type subject struct {
	*testing.T
	db store.Database
	// These are empty for DuckDB.
	server, database string
	retained         int
}

// connect replaces the handle, as a restart of the colony does.
func (s *subject) connect(server string) {
	s.db = must(clickhouse.New(clickhouse.Options{URL: server + "/" + s.database}))
}

// sql runs a statement in ClickHouse, with {db} for the database.
func (s *subject) sql(statement string) string {
	s.Helper()
	reply := must(http.Post(s.server, "text/plain", strings.NewReader(strings.ReplaceAll(statement, "{db}", s.database))))
	defer reply.Body.Close()
	text := strings.TrimSpace(string(must(io.ReadAll(reply.Body))))
	if reply.StatusCode != http.StatusOK {
		s.Fatalf("%s: %s", statement, text)
	}
	return text
}

func (s *subject) write(fn func(store.Writer)) {
	s.Helper()
	check(s.db.Write(s.Context(), func(w store.Writer) error { fn(w); return nil }))
}

func (s *subject) read(fn func(store.Reader)) {
	s.Helper()
	check(s.db.Read(s.Context(), func(r store.Reader) error { fn(r); return nil }))
}

func (s *subject) tryAdd(flushes ...*store.Flush) error {
	return s.db.Write(s.Context(), func(w store.Writer) error {
		_, err := w.AddFlushes(flushes)
		return err
	})
}

func (s *subject) add(flushes ...*store.Flush) (added []bool) {
	s.write(func(w store.Writer) { added = must(w.AddFlushes(flushes)) })
	return added
}

// later returns a time by which all that is stored is due to be rolled up.
func (s *subject) later() time.Time {
	s.retained++
	return time.Now().Add(time.Duration(s.retained) * 15 * time.Minute)
}

// retain removes what ended before cutoff.
func (s *subject) retain(cutoff time.Time) {
	now := s.later()
	s.write(func(w store.Writer) { check(w.Retain(now, now.Sub(cutoff))) })
}

// rollUp has ClickHouse roll up all that is stored. DuckDB's roll-up coarsens the
// periods, and has its own tests.
func (s *subject) rollUp() {
	if s.server != "" {
		s.retain(at(-24 * 3600))
	}
}

// start is when the data of all tests begins: at a whole hour, and not long ago.
var start = time.Now().UTC().Truncate(time.Hour).Add(-3 * time.Hour)

func at(seconds int) time.Time { return start.Add(time.Duration(seconds) * time.Second) }

// check and must panic, which unwinds a transaction cleanly.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func same[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if reflect.DeepEqual(got, want) {
		return
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(1e-5, 0), cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%.3000s", what, diff)
	}
}
