package api

// SQLReply is the result of `probe sql`, which is no operation.
type SQLReply struct {
	Columns []string `json:"columns"`
	Rows    [][]any  `json:"rows"`
	Omitted int      `json:"omitted,omitempty"`
	Notes
}
