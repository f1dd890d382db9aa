package clickhouse

import (
	_ "embed"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/probe/probe/internal/store"
)

// format rises with each change to the tables that an older probe would misread.
const format = 1

//go:embed tables.sql
var tablesSQL string

var createTable = regexp.MustCompile(`(?s)CREATE TABLE IF NOT EXISTS (\w+) [^;]*`)

// prepare makes sure of the database and its tables, on first use and after a failure.
func (s *session) prepare() error {
	if s.prepared.Load() == s.failures.Load()+1 {
		return s.ctx.Err()
	}
	if err := s.preparing.acquire(s.ctx); err != nil {
		return err
	}
	defer s.preparing.release()
	mark := s.failures.Load() + 1
	if s.prepared.Load() == mark {
		return nil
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
	s.ids.pass(slices.Max(append(stored, 0)))
	s.prepared.Store(mark)
	return nil
}

// createTables creates only what is missing, so an operator may create the tables
// beforehand with other engines.
func (s *session) createTables() error {
	// These two statements must work without the database.
	answer, err := s.post(s.ctx, url.Values{}, []byte("SELECT name FROM system.tables WHERE database = "+quote(s.database)+" FORMAT TabSeparated"))
	if err != nil {
		return err
	}
	existing := strings.Fields(string(answer))
	if len(existing) == 0 {
		if _, err := s.post(s.ctx, url.Values{}, []byte("CREATE DATABASE IF NOT EXISTS `"+s.database+"`")); err != nil {
			return err
		}
	}
	schema := strings.ReplaceAll(tablesSQL, "{day}", strconv.Itoa(idDay))
	for _, series := range allSeries {
		schema += series.schema()
	}
	tables := createTable.FindAllStringSubmatch(schema, -1)
	if !slices.Contains(existing, "probe_format") {
		for _, table := range tables {
			// Retention would delete from it.
			if slices.Contains(existing, table[1]) {
				return s.fail(fmt.Errorf("%w: it has another program's table %q; name another database in store.clickhouse", store.ErrNotStore, table[1]))
			}
		}
		if err := s.exec("CREATE TABLE IF NOT EXISTS probe_format (version Int64) ENGINE = MergeTree() ORDER BY version"); err != nil {
			return err
		}
	}
	if err := s.checkFormat(); err != nil {
		return err
	}
	for _, table := range tables {
		if !slices.Contains(existing, table[1]) {
			if err := s.exec(table[0]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *session) checkFormat() error {
	versions, err := s.numbers("SELECT version FROM probe_format")
	switch {
	case err != nil:
		return err
	case len(versions) == 0:
		return s.insert((&rows{table: "probe_format"}).int(format))
	case slices.Max(versions) > format:
		return s.fail(fmt.Errorf("%w (format %d, and this one knows %d); upgrade probe, or name another database in store.clickhouse",
			store.ErrNewer, slices.Max(versions), format))
	}
	return nil
}
