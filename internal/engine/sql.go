package engine

import "context"

// MaxRows bounds the rows of one query.
const MaxRows = 1_000_000

// SQLReply is a query's result.
type SQLReply struct {
	Columns []string `json:"columns"`
	Rows    [][]any  `json:"rows"`
	Omitted int      `json:"omitted,omitempty"`
	Notes
}

// SQL runs a read-only query with the user's rights. DuckDB is no sandbox, so a
// server must never offer this to its clients.
func (e *Engine) SQL(ctx context.Context, query string) (*SQLReply, error) {
	table, err := e.store.Query(ctx, query, MaxRows)
	if err != nil {
		return nil, e.explainEmpty(err)
	}
	return &SQLReply{Columns: table.Columns, Rows: append([][]any{}, table.Rows...), Omitted: table.Omitted}, nil
}
