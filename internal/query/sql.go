package query

import (
	"context"

	"github.com/probe/probe/internal/api"
)

// MaxRows bounds the rows of one query.
const MaxRows = 1_000_000

// SQL runs a read-only query with the user's rights. DuckDB is no sandbox, so a
// server must never offer this to its clients.
func (q *Queries) SQL(ctx context.Context, query string) (*api.SQLReply, error) {
	table, err := q.Store.Query(ctx, query, MaxRows)
	if err != nil {
		return nil, q.Views.ExplainEmpty(err)
	}
	return &api.SQLReply{Columns: table.Columns, Rows: append([][]any{}, table.Rows...), Omitted: table.Omitted}, nil
}
