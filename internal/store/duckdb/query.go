package duckdb

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/probe/probe/internal/store"
)

// Query implements store.Database. It runs with the credentials of Options.As.
func (s *Store) Query(ctx context.Context, sql string, maxRows int) (*store.Table, error) {
	if !store.IsStorable(sql) {
		return nil, errors.New("the query must be UTF-8 without NUL bytes")
	}
	var table *store.Table
	err := s.use(ctx, querying, func(tx *Tx) (err error) {
		settings := "SET TimeZone = 'UTC'; SET lock_configuration = true"
		if window := s.opts.ContributionWindow; window > 0 {
			settings = fmt.Sprintf("SET VARIABLE contribution_window = to_microseconds(%d); %s", window.Microseconds(), settings)
		}
		if err := tx.run(settings); err != nil {
			return tx.fail(err)
		}
		if err := tx.checkSelect(sql); err != nil {
			return err
		}
		// A mistake in the query keeps DuckDB's words. Trouble with the store is translated.
		table, err = tx.table(sql, maxRows)
		if causeOf(err) != nil {
			return tx.fail(err)
		}
		return err
	})
	return table, err
}

// checkSelect finds mistakes in sql without running it. A read-only database
// would not be enough: COPY can overwrite its file.
func (tx *Tx) checkSelect(sql string) error {
	stmt, err := tx.conn.Prepare(sql)
	if err != nil {
		var duck *duckdb.Error
		if errors.As(err, &duck) && duck.Type != duckdb.ErrorTypePermission {
			return duck
		}
		if duck != nil {
			return fmt.Errorf("%w, which uses no other file (%w)", store.ErrNotSelect, duck)
		}
		return store.ErrNotSelect
	}
	defer stmt.Close()
	kind, err := stmt.(*duckdb.Stmt).StatementType()
	if err == nil && kind != duckdb.STATEMENT_TYPE_SELECT {
		return store.ErrNotSelect
	}
	return err
}

func (tx *Tx) table(sql string, maxRows int) (*store.Table, error) {
	// The driver holds a whole result in memory, outside DuckDB's limit, so the
	// rows that are left out are counted by a second run instead of fetched.
	from := " FROM query('" + strings.ReplaceAll(sql, "'", "''") + "')"
	limit := ""
	if maxRows > 0 {
		limit = fmt.Sprintf(" LIMIT %d", maxRows)
	}
	rows, err := tx.conn.QueryContext(tx.ctx, "SELECT *"+from+limit, nil)
	if err != nil {
		return nil, err
	}
	defer rows.Close()

	table := &store.Table{Columns: rows.Columns(), Rows: [][]any{}}
	types := rows.(driver.RowsColumnTypeDatabaseTypeName)
	values := make([]driver.Value, len(table.Columns))
	for {
		if err := rows.Next(values); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("%w; cast the column to VARCHAR", err)
		}
		cells := make([]any, len(values))
		for i, value := range values {
			cells[i] = jsonValue(value, types.ColumnTypeDatabaseTypeName(i))
		}
		table.Rows = append(table.Rows, cells)
	}
	if maxRows > 0 && len(table.Rows) == maxRows {
		err = tx.scan("SELECT count(*)"+from, nil, func(r *row) { table.Omitted = max(int(r.int())-maxRows, 0) })
		if err != nil {
			return nil, err
		}
	}
	return table, nil
}
