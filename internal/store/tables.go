package store

import "time"

// Table is the result of a user's query.
type Table struct {
	Columns []string
	// Rows holds values that encoding/json accepts: nil, bool, string, integers,
	// finite floats, json.Number, []any and map[string]any.
	Rows    [][]any
	Omitted int // rows past the limit
}

// Extract says which rows of the documented tables to export.
type Extract struct {
	Service, BuildID string
	Host             string // if not empty, narrows the tables that have hosts
	From             time.Time
	// Window is how far back from the last measurement call_graph's shares reach.
	Window time.Duration
	// Focus, if not nil, keeps the stacks that hold one of these functions, and
	// Functions the rows that are about those in such stacks.
	Focus, Functions []string
	Tables           []string
}
