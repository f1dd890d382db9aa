package contract

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/store/clickhouse"
)

// clickHouseOnly is the tests of what stands in for transactions, and of scale.
var clickHouseOnly = []func(*testing.T, *subject){
	manyPeriodsMergeAlikeWithAndWithoutRollUp, manyLinksAreSampledWithoutBias,
	failedInsertsCountOnceWhenResent, failedRollUpCountsOnce, failedIndexLeavesTheOldOne,
	lostStacksAreMarked, foreignDatabasesAreRefused, sweepDeletesHiddenRows,
	firstFormatIsMigrated, deferredInsertsAndReplicasLeaveNoHoles, retentionNeedsNoGrantOnSystemTables,
}

// fault is what becomes of an insert for which the colony gets an error.
type fault int

const (
	dropped fault = iota
	landed
	halved  // the server gets the first half of its bytes
	delayed // until proxy.release
)

// proxy breaks one change to a table on its way to the server.
type proxy struct {
	server string
	mu     sync.Mutex
	table  string
	fault  fault
	held   []func()
}

// behindProxy makes the subject use one.
func (s *subject) behindProxy() (p *proxy, address string) {
	p = &proxy{server: s.server}
	front := httptest.NewServer(p)
	s.Cleanup(front.Close)
	s.connect(front.URL)
	return p, front.URL
}

func (p *proxy) breakNext(table string, f fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.table, p.fault = table, f
}

func (p *proxy) release() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, send := range p.held {
		send()
	}
	p.held = nil
}

var changeOfTable = regexp.MustCompile(`^(?:INSERT INTO|ALTER TABLE) (\w+)`)

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	send := func(w http.ResponseWriter) {
		reply := must(http.Post(p.server+r.RequestURI, "application/octet-stream", bytes.NewReader(body)))
		defer reply.Body.Close()
		w.WriteHeader(reply.StatusCode)
		_, _ = io.Copy(w, reply.Body)
	}
	match := changeOfTable.FindSubmatch(append([]byte(r.URL.Query().Get("query")), body[:min(len(body), 50)]...))
	p.mu.Lock()
	if match == nil || string(match[1]) != p.table {
		p.mu.Unlock()
		send(w)
		return
	}
	defer p.mu.Unlock()
	switch p.table = ""; p.fault {
	case halved:
		body = body[:len(body)/2]
		fallthrough
	case landed:
		send(httptest.NewRecorder())
	case delayed:
		p.held = append(p.held, func() { send(httptest.NewRecorder()) })
	}
	panic(http.ErrAbortHandler)
}

func (s *subject) wantUnavailable(what string, err error) {
	s.Helper()
	if !errors.Is(err, clickhouse.ErrUnavailable) {
		s.Fatalf("%s: got %v, want ErrUnavailable", what, err)
	}
}

func failedInsertsCountOnceWhenResent(t *testing.T, s *subject) {
	p, address := s.behindProxy()
	var m model
	var round int
	old := newAgent(0, "shop", "b", "h0", start)
	for _, table := range []string{"builds", "service_builds", "stacks", "frames", "periods", "samples", "endpoints", "outcomes", "timings", "callees", "measurements", "snapshots", "links", "flushes"} {
		faults := []fault{dropped, landed}
		if table == "flushes" || table == "measurements" || table == "samples" {
			faults = append(faults, halved, delayed, delayed)
		}
		for _, f := range faults {
			round++
			fresh := newAgent(uint64(round), "shop", "b", "h1", at(round))
			flushes := []*store.Flush{old.flush(1, time.Minute), fresh.flush(1, time.Second), old.flush(1, time.Minute), fresh.flush(1, time.Second)}
			for _, one := range flushes {
				one.Build.Path = strings.Repeat("/", round)
				one.Periods[0].Profile.Frames[0].Line = round
				one.Periods[0].Profile.Stacks[one.Periods[0].Profile.Samples[0].Stack] = []int32{0}
				one.Periods[0].Timings[0].Callees = []callgraph.TimedCallee{{Function: "main.z", Calls: 1}}
			}
			flushes[0].Links = []callgraph.Link{{End: start, Weight: 1}}
			p.breakNext(table, f)
			s.wantUnavailable(table, s.tryAdd(flushes...))
			if table != "flushes" || f == dropped || f == delayed {
				s.read(func(r store.Reader) {
					same(t, "periods after a failure in "+table, len(must(r.Traffic(shop.Scope))), len(m.flushes))
				})
			}
			if round%2 == 0 {
				s.connect(address)
			}
			s.add(flushes...)
			p.release()
			m.flushes = append(m.flushes, flushes...)
		}
	}
	same(t, "flushes that were committed twice", s.sql("SELECT count() - uniqExact(measurement, sequence) FROM {db}.flushes"), "8")
	queries := []query{shop, {Scope: store.Scope{Service: "shop", Host: "h0", From: at(100)}}}
	s.matches(m, queries...)
	s.rollUp()
	s.matches(m, queries...)
}

func failedRollUpCountsOnce(_ *testing.T, s *subject) {
	p, _ := s.behindProxy()
	var m model
	a := newAgent(1, "shop", "b", "h", start)
	for _, step := range []struct {
		table string
		fault fault
	}{{"rolled_samples", landed}, {"rolled_samples", delayed}, {"rollups", dropped}, {"rollups", landed}, {"rollups", delayed}} {
		m.flushes = append(m.flushes, a.flush(3, time.Minute))
		s.add(m.flushes[len(m.flushes)-1])
		p.breakNext(step.table, step.fault)
		s.wantUnavailable(step.table, s.db.Write(s.Context(), func(w store.Writer) error { return w.Retain(s.later(), 48*time.Hour) }))
		s.read(func(r store.Reader) { s.matchesProfile(r, m, shop) })
		s.rollUp()
		p.release()
		s.read(func(r store.Reader) { s.matchesProfile(r, m, shop) })
	}
}

func failedIndexLeavesTheOldOne(t *testing.T, s *subject) {
	p, _ := s.behindProxy()
	put := func(index *static.Index, search string) error {
		return s.db.Write(t.Context(), func(w store.Writer) error {
			if err := w.PutIndex(index); err != nil {
				return err
			}
			return w.PutSearchIndex("b", []byte(search))
		})
	}
	has := func(index *static.Index, search string) {
		s.read(func(r store.Reader) {
			same(t, "index", must(r.Index("b")), index)
			same(t, "search index", string(must(r.SearchIndex("b"))), search)
		})
	}
	old, next := sampleIndex("b", 5), sampleIndex("b", 8)
	check(put(old, "old"))
	for table, f := range map[string]fault{"build_functions": landed, "build_edges": halved, "build_search": landed, "builds": dropped} {
		p.breakNext(table, f)
		s.wantUnavailable(table, put(next, "next"))
		has(old, "old")
	}
	check(put(next, "next"))
	has(next, "next")
}

func lostStacksAreMarked(t *testing.T, s *subject) {
	f := newAgent(1, "shop", "b", "h", start).flush(1, time.Minute)
	s.add(f)
	s.sql("TRUNCATE TABLE {db}.stacks")
	s.read(func(r store.Reader) {
		p := must(r.Profile(shop.Scope))
		check(p.Check())
		same(t, "frames", p.Frames, []callgraph.Frame{{Function: callgraph.CutFrame}})
	})
}

func foreignDatabasesAreRefused(t *testing.T, s *subject) {
	use := func() error {
		s.connect(s.server)
		return s.db.Read(t.Context(), func(store.Reader) error { return nil })
	}
	s.sql("CREATE DATABASE {db}")
	s.sql("CREATE TABLE {db}.links (n Int8) ENGINE = Memory")
	if err := use(); !errors.Is(err, store.ErrNotStore) {
		t.Errorf("with another program's table: %v", err)
	}
	s.sql("DROP TABLE {db}.links")
	check(use())
	s.sql("INSERT INTO {db}.probe_format SELECT toInt64(1000)")
	if err := use(); !errors.Is(err, store.ErrNewer) {
		t.Errorf("with a newer format: %v", err)
	}
}

func sweepDeletesHiddenRows(t *testing.T, s *subject) {
	gone, kept := newAgent(1, "cart", "old", "h", start), newAgent(2, "shop", "new", "h", at(1))
	m := model{flushes: []*store.Flush{gone.flush(1, time.Minute), kept.flush(1, time.Minute), kept.flush(1, time.Hour)}, cutoff: at(600)}
	s.add(m.flushes...)
	s.write(func(w store.Writer) {
		for _, index := range []*static.Index{sampleIndex("old", 5), sampleIndex("new", 6), sampleIndex("new", 7)} {
			check(w.PutIndex(index))
		}
	})
	// The first sweep spares the rows that mark a build as gone.
	for range 2 {
		s.connect(s.server)
		s.retain(m.cutoff)
	}
	fixture.Eventually(t, "only the rows of what is kept are left", func() bool {
		return s.sql(`SELECT (SELECT count() FROM {db}.build_functions), (SELECT count() FROM {db}.build_attempts), (SELECT uniqExact(build) FROM {db}.builds),
			(SELECT uniqExact(build) FROM {db}.service_builds), (SELECT uniqExact(build) FROM {db}.measurements), (SELECT uniqExact(build) FROM {db}.snapshots)`) == "7\t1\t1\t1\t1\t1"
	})
	s.matches(m, query{})
}

func TestClickHouseComesAndGoes(t *testing.T) {
	t.Parallel()
	server := fixture.StartClickHouse(t)
	server.Kill(t)
	address := url.URL{Scheme: "http", Host: server.Addr, User: url.UserPassword(fixture.ClickHouseUser, fixture.ClickHousePassword)}
	s := &subject{T: t, db: must(clickhouse.New(clickhouse.Options{URL: address.String()}))}
	a := newAgent(1, "shop", "b", "h", start)
	m := model{flushes: []*store.Flush{a.flush(2, time.Minute), a.flush(2, time.Minute)}}
	for i := range m.flushes {
		err := s.tryAdd(m.flushes[i])
		s.wantUnavailable("with the server down", err)
		if text := err.Error(); !strings.Contains(text, "http://colony@"+server.Addr+"/probe") || strings.Contains(text, "sesame") {
			t.Errorf("the error should name the server and not the password: %s", text)
		}
		server.Restart(t)
		same(t, "added", s.add(m.flushes[:i+1]...), append(make([]bool, i), true))
		s.matches(model{flushes: m.flushes[:i+1]}, shop)
		if i == 0 {
			server.Kill(t)
		}
	}

	server.Query(t, "DROP DATABASE probe")
	if s.tryAdd(m.flushes...) == nil {
		t.Error("flushes went into a database that is gone")
	}
	s.add(m.flushes...)
	s.matches(m, shop)

	s.db = must(clickhouse.New(clickhouse.Options{URL: address.String(), Password: "wrong-word"}))
	if err := s.tryAdd(); !errors.Is(err, store.ErrPermission) || strings.Contains(err.Error(), "wrong-word") {
		t.Errorf("with a wrong password: %v", err)
	}
}
