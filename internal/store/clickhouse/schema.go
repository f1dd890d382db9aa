package clickhouse

import (
	_ "embed"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/probe/probe/internal/store"
)

// format rises with each change to the tables that an older probe would misread.
const format = 2

//go:embed tables.sql
var tablesSQL string

// prepare makes sure of the database and its tables, on first use and after a failure.
func (s *session) prepare() error {
	if s.prepared.Load() == s.failures.Load()+1 {
		return s.ctx.Err()
	}
	if err := s.preparing.Acquire(s.ctx, 1); err != nil {
		return err
	}
	defer s.preparing.Release(1)
	mark := s.failures.Load() + 1
	if s.prepared.Load() == mark {
		return nil
	}
	if err := s.negotiateSettings(); err != nil {
		return err
	}
	if err := s.createTables(); err != nil {
		return err
	}
	// The clock may have been set back since those were written.
	stored, err := s.numbers(fmt.Sprintf(`SELECT max(version) FROM measurements UNION ALL SELECT max(version) FROM builds
		UNION ALL SELECT max(version) FROM service_builds UNION ALL SELECT max(version) FROM service_owners
		UNION ALL SELECT max(version) FROM cutoffs UNION ALL SELECT max(batch) + %d FROM rollups`, batchIDs))
	if err != nil {
		return err
	}
	s.ids.advancePast(slices.Max(append(stored, 0)))
	s.prepared.Store(mark)
	return nil
}

// createTables creates only what is missing, so an operator may create the tables
// beforehand with other engines.
func (s *session) createTables() error {
	existing, err := s.existingColumns()
	if err != nil {
		return err
	}
	if len(existing) == 0 {
		if _, err := s.post(s.ctx, url.Values{}, []byte("CREATE DATABASE IF NOT EXISTS `"+s.database+"`")); err != nil {
			return err
		}
	}
	tables := declaredTables()
	if existing["probe_format"] == nil {
		for _, t := range tables {
			// Retention would delete from it.
			if existing[t.name] != nil {
				return s.fail(fmt.Errorf("%w: it has another program's table %q; name another database in store.clickhouse", store.ErrNotStore, t.name))
			}
		}
		if err := s.exec("CREATE TABLE IF NOT EXISTS probe_format (version Int64) ENGINE = MergeTree() ORDER BY version"); err != nil {
			return err
		}
	}
	// The format rises first, so that an older probe refuses a half-migrated database too.
	if err := s.raiseFormat(); err != nil {
		return err
	}
	for _, t := range tables {
		for _, statement := range t.additions(existing[t.name]) {
			if err := s.exec(statement); err != nil {
				return err
			}
		}
	}
	return nil
}

// existingColumns returns the names of each table's columns. It works without the
// database, and needs no grant beyond those on the tables.
func (s *session) existingColumns() (map[string]map[string]bool, error) {
	answer, err := s.post(s.ctx, url.Values{}, []byte("SELECT table, name FROM system.columns WHERE database = "+quote(s.database)+" FORMAT TabSeparated"))
	existing := map[string]map[string]bool{}
	for line := range strings.Lines(string(answer)) {
		table, column, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		if existing[table] == nil {
			existing[table] = map[string]bool{}
		}
		existing[table][column] = true
	}
	return existing, err
}

func (s *session) raiseFormat() error {
	versions, err := s.numbers("SELECT version FROM probe_format")
	switch stored := slices.Max(append(versions, 0)); {
	case err != nil:
		return err
	case stored < format:
		return s.insert((&rows{table: "probe_format"}).int(format))
	case stored > format:
		return s.fail(fmt.Errorf("%w (format %d, and this one knows %d); upgrade probe, or name another database in store.clickhouse",
			store.ErrNewer, stored, format))
	}
	return nil
}
