package duckdb

import (
	"cmp"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/probe/probe/internal/store"
)

// A transaction keeps its first error. After that its statements do nothing, its queries
// have no rows, and it cannot be committed. So only the exported methods return an
// error, and each must end by asking err for it.

// err returns the first error, with the store's path and the next step.
func (tx *Tx) err() error { return explain(tx.path, tx.failed) }

// check fails the transaction if err is its first error.
func (tx *Tx) check(err error) { tx.failed = cmp.Or(tx.failed, err) }

// fail is check, and returns the transaction's error.
func (tx *Tx) fail(err error) error {
	tx.check(err)
	return tx.err()
}

// exec runs a statement of a transaction.
func (tx *Tx) exec(sql string, args ...any) {
	if tx.failed == nil {
		tx.check(tx.run(sql, args...))
	}
}

// each runs a query of a transaction, and calls fn with each row.
func (tx *Tx) each(sql string, args []any, fn func(*row)) {
	if tx.failed == nil {
		tx.check(tx.scan(sql, args, fn))
	}
}

// number runs a query for one integer, which is 0 if there is no row.
func (tx *Tx) number(sql string, args ...any) (n int64) {
	tx.each(sql, args, func(r *row) { n = r.int() })
	return n
}

// numbers runs a query for one column of integers.
func (tx *Tx) numbers(sql string, args ...any) (all []int64) {
	tx.each(sql, args, func(r *row) { all = append(all, r.int()) })
	return all
}

// run is exec, but returns DuckDB's error as it is and does not fail the transaction.
func (tx *Tx) run(sql string, args ...any) error {
	_, err := tx.conn.ExecContext(tx.ctx, sql, bind(args))
	return err
}

// scan is to each as run is to exec.
func (tx *Tx) scan(sql string, args []any, fn func(*row)) error {
	rows, err := tx.conn.QueryContext(tx.ctx, sql, bind(args))
	if err != nil {
		return err
	}
	defer rows.Close()
	r := row{values: make([]driver.Value, len(rows.Columns()))}
	for r.err == nil {
		if err := rows.Next(r.values); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		r.column = 0
		fn(&r)
	}
	return r.err
}

func bind(args []any) []driver.NamedValue {
	named := make([]driver.NamedValue, len(args))
	for i, arg := range args {
		switch v := arg.(type) {
		case string:
			arg = store.Storable(v)
		case time.Time:
			arg = duckdb.Typed(v.UTC(), duckdb.TYPE_TIMESTAMP)
		}
		named[i] = driver.NamedValue{Ordinal: i + 1, Value: arg}
	}
	return named
}

// unnested returns a subquery for the numbers in a parameter, which is a store.CommaList.
// DuckDB binds a true list slowly: it spells out every element to name the expression.
func unnested(parameter string) string {
	return "(SELECT unnest(string_split(" + parameter + "::VARCHAR, ','))::BIGINT)"
}

// appendedItems bounds the list items that an appender buffers outside DuckDB's memory
// limit. The appender itself flushes only by the number of rows.
const appendedItems = 1 << 18

// appendRows adds n rows to a table. values appends the i'th row to its buffer.
func (tx *Tx) appendRows(table string, n int, values func(i int, buf []driver.Value) []driver.Value) {
	if n == 0 || tx.failed != nil {
		return
	}
	appender, err := duckdb.NewAppender(tx.conn, "probe", "main", table)
	if err != nil {
		tx.check(err)
		return
	}
	var buf []driver.Value
	for i, held := 0, 0; i < n && err == nil; i++ {
		buf = values(i, buf[:0])
		for j, value := range buf {
			switch value := value.(type) {
			case string:
				if !store.IsStorable(value) {
					buf[j] = store.Storable(value)
				}
			case []any:
				held += len(value)
			}
		}
		err = appender.AppendRow(buf...)
		if err == nil && held > appendedItems {
			held, err = 0, appender.Flush()
		}
	}
	tx.check(errors.Join(err, appender.Close(), tx.ctx.Err()))
}

// row hands out the columns of a result from left to right. NULL reads as zero.
type row struct {
	values []driver.Value
	column int
	err    error
}

func next[T any](r *row) T {
	value := r.values[r.column]
	r.column++
	typed, ok := value.(T)
	if !ok && value != nil {
		r.err = fmt.Errorf("%w: column %d holds %T, not %T", store.ErrDamaged, r.column, value, typed)
	}
	return typed
}

func (r *row) int() int64      { return next[int64](r) }
func (r *row) text() string    { return next[string](r) }
func (r *row) time() time.Time { return next[time.Time](r) }

func (r *row) ints() []int64 { return listOf[int64](r) }

func listOf[T any](r *row) []T {
	list := next[[]any](r)
	typed := make([]T, len(list))
	for i, value := range list {
		item, ok := value.(T)
		typed[i] = item
		if !ok {
			r.err = fmt.Errorf("%w: the list in column %d holds %T", store.ErrDamaged, r.column, value)
		}
	}
	return typed
}
