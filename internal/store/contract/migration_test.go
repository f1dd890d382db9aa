package contract

import (
	_ "embed"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/probe/probe/internal/store"
)

//go:embed testdata/clickhouse_format1.sql
var firstFormat string

// copyInFirstFormat returns a database with the released tables, which hold the
// subject's rows as far as they have the columns.
func (s *subject) copyInFirstFormat() *subject {
	old := &subject{T: s.T, server: s.server, database: s.database + "_1", retained: s.retained}
	s.Cleanup(func() { old.sql("DROP DATABASE IF EXISTS {db}") })
	old.sql("CREATE DATABASE {db}")
	for line := range strings.Lines(firstFormat) {
		if !strings.HasPrefix(line, "--") {
			old.sql(line)
		}
	}
	for table := range strings.FieldsSeq(old.sql("SHOW TABLES FROM {db}")) {
		columns := strings.Fields(old.sql("SELECT name FROM system.columns WHERE database = '{db}' AND table = '" + table + "'"))
		old.sql(fmt.Sprintf("INSERT INTO {db}.%[1]s (%[2]s) SELECT %[2]s FROM %[3]s.%[1]s", table, strings.Join(columns, ", "), s.database))
	}
	old.sql("CREATE TABLE {db}.probe_format (version Int64) ENGINE = MergeTree() ORDER BY version")
	old.sql("INSERT INTO {db}.probe_format SELECT toInt64(1)")
	return old
}

func firstFormatIsMigrated(t *testing.T, s *subject) {
	var m model
	a := newAgent(1, "shop", "b", "h", start)
	addOld := func() {
		m.flushes = append(m.flushes, a.flush(3, time.Minute))
		s.add(m.flushes[len(m.flushes)-1])
	}
	addOld()
	s.rollUp()
	s.connect(s.server)
	addOld()
	old := s.copyInFirstFormat()

	p, _ := old.behindProxy()
	for _, step := range []struct {
		table string
		fault fault
	}{{"probe_format", landed}, {"endpoints", landed}, {"endpoints", dropped}, {"rolled_endpoints", landed}} {
		p.breakNext(step.table, step.fault)
		old.wantUnavailable(step.table, old.db.Read(t.Context(), func(store.Reader) error { return nil }))
		if old.sql("SELECT max(version) FROM {db}.probe_format") == "1" {
			t.Fatalf("after a failure in %s the first release would still write to the database", step.table)
		}
	}
	old.matches(m, shop)
	for table := range strings.FieldsSeq(s.sql("SHOW TABLES FROM {db}")) {
		same(t, "the columns of "+table, old.sql("DESCRIBE TABLE {db}."+table), s.sql("DESCRIBE TABLE {db}."+table))
	}

	old.connect(s.server)
	m.flushes = append(m.flushes, a.flush(3, time.Minute))
	same(t, "added", old.add(m.flushes...), []bool{false, false, true})
	old.matches(m, shop)
	old.rollUp()
	old.sql("OPTIMIZE TABLE {db}.endpoints")
	old.matches(m, shop)
}
