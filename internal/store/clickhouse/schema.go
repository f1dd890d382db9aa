package clickhouse

import (
	_ "embed"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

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
	s.negotiateSettings()
	s.createTables()
	// The clock may have been set back since those were written.
	stored := s.numbers(fmt.Sprintf(`SELECT max(version) FROM measurements UNION ALL SELECT max(version) FROM builds
		UNION ALL SELECT max(version) FROM service_builds UNION ALL SELECT max(version) FROM service_owners
		UNION ALL SELECT max(version) FROM cutoffs UNION ALL SELECT max(batch) + %d FROM rollups`, batchIDs))
	if err := s.err(); err != nil {
		return err
	}
	s.ids.advancePast(slices.Max(append(stored, 0)))
	s.prepared.Store(mark)
	return nil
}

// createTables creates only what is missing, so an operator may create the tables
// beforehand with other engines.
func (s *session) createTables() {
	existing := s.existingColumns()
	if len(existing) == 0 {
		s.post(url.Values{}, []byte("CREATE DATABASE IF NOT EXISTS `"+s.database+"`"))
	}
	tables := declaredTables()
	if existing["probe_format"] == nil {
		for _, t := range tables {
			// Retention would delete from it.
			if existing[t.name] != nil {
				s.check(fmt.Errorf("%w: it has another program's table %q; name another database in store.clickhouse", store.ErrNotStore, t.name))
				return
			}
		}
		s.exec("CREATE TABLE IF NOT EXISTS probe_format (version Int64) ENGINE = MergeTree() ORDER BY version")
	}
	// The format rises first, so that an older probe refuses a half-migrated database too.
	s.raiseFormat()
	for _, t := range tables {
		for _, statement := range t.additions(existing[t.name]) {
			s.exec(statement)
		}
	}
}

// existingColumns returns the names of each table's columns. It works without the
// database, and needs no grant beyond those on the tables.
func (s *session) existingColumns() map[string]map[string]bool {
	answer := s.post(url.Values{}, []byte("SELECT table, name FROM system.columns WHERE database = "+quote(s.database)+" FORMAT TabSeparated"))
	existing := map[string]map[string]bool{}
	for line := range strings.Lines(string(answer)) {
		table, column, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		if existing[table] == nil {
			existing[table] = map[string]bool{}
		}
		existing[table][column] = true
	}
	return existing
}

func (s *session) raiseFormat() {
	versions := s.numbers("SELECT version FROM probe_format")
	switch stored := slices.Max(append(versions, 0)); {
	case stored < format:
		s.insert((&rows{table: "probe_format"}).int(format))
	case stored > format:
		s.check(fmt.Errorf("%w (format %d, and this one knows %d); upgrade probe, or name another database in store.clickhouse",
			store.ErrNewer, stored, format))
	}
}

// A format differs from the one before only by added tables and columns. So a database
// is migrated by comparing it with tables.sql and series.go, and adding what it lacks.
// Each addition stands alone, and the next start does what an interruption left undone.
//
// The rows that are already there read as the column's DEFAULT, or as zero. A new column
// may stand anywhere but first, and cannot be part of ORDER BY or PARTITION BY.

// table is a table as this format declares it.
type table struct {
	name    string
	create  string
	columns []string // each a name, a type and perhaps a DEFAULT without a comma
}

var createTable = regexp.MustCompile(`(?s)CREATE TABLE IF NOT EXISTS (\w+) \((.*?)\)\s+ENGINE[^;]*`)

var declaredTables = sync.OnceValue(func() (tables []table) {
	schema := strings.ReplaceAll(tablesSQL, "{day}", strconv.Itoa(idDay))
	for _, series := range allSeries {
		schema += series.schema()
	}
	for _, match := range createTable.FindAllStringSubmatch(schema, -1) {
		tables = append(tables, table{name: match[1], create: match[0], columns: strings.Split(match[2], ",")})
	}
	return tables
})

// insertInto begins an insert. It names the columns, so that a replica which lacks
// one refuses the rows, and does not misread them.
func insertInto(name string) string {
	tables := declaredTables()
	i := slices.IndexFunc(tables, func(t table) bool { return t.name == name })
	if i < 0 {
		return "INSERT INTO " + name
	}
	var names []string
	for _, column := range tables[i].columns {
		names = append(names, strings.Fields(column)[0])
	}
	return "INSERT INTO " + name + " (" + strings.Join(names, ", ") + ")"
}

// additions returns the statements that complete a table, given the names of the
// columns that it has.
func (t table) additions(has map[string]bool) (statements []string) {
	if len(has) == 0 {
		return []string{t.create}
	}
	previous := ""
	for _, column := range t.columns {
		name := strings.Fields(column)[0]
		if !has[name] {
			statements = append(statements, fmt.Sprintf("ALTER TABLE %s ADD COLUMN %s AFTER %s", t.name, strings.TrimSpace(column), previous))
		}
		previous = name
	}
	return statements
}
