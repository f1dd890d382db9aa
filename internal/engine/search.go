package engine

import (
	"context"

	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

// The number of results that a search gives.
const (
	DefaultLimit = 20
	MaxLimit     = 50
)

// SearchRequest asks for the functions that best match some words.
type SearchRequest struct {
	Selection
	Query string
	Limit int
}

// Function says which function is meant, and where it is.
type Function struct {
	FunctionID   string `json:"function_id"`
	FunctionName string `json:"function_name"`
	FilePath     string `json:"file_path"`
	LineNumber   int    `json:"line_number"`
	// Offset is that of the entry in the file, or nil if there is none because
	// the function exists only inlined.
	Offset *uint64 `json:"offset"`
}

func describe(service string, f static.Function) Function {
	out := Function{FunctionID: store.FunctionID(service, f.Name), FunctionName: f.Name, FilePath: f.File, LineNumber: f.Line}
	if f.Offset != 0 {
		out.Offset = new(uint64(f.Offset))
	}
	return out
}

// SearchResult is one match.
type SearchResult struct {
	Function
	Score  float64 `json:"score"`
	Reason string  `json:"reason"`
}

// SearchReply has the matches, best first.
type SearchReply struct {
	ServiceName string         `json:"service_name"`
	Query       string         `json:"query"`
	Results     []SearchResult `json:"results"`
	Omitted     int            `json:"omitted,omitempty"`
	Notes
}

// Search ranks a service's functions.
func (e *Engine) Search(ctx context.Context, req SearchRequest) (*SearchReply, error) {
	reply := &SearchReply{Query: req.Query, Results: []SearchResult{}}
	if req.Limit < 1 {
		return nil, BadRequest("the limit must be from 1 to %d, not %d", MaxLimit, req.Limit)
	}
	if req.Limit > MaxLimit {
		reply.warn("a search gives at most %d results, not %d", MaxLimit, req.Limit)
	}
	return reply, e.read(ctx, req.Selection, &reply.Notes, func(v *view) error {
		functions, err := v.functions()
		if err != nil {
			return err
		}
		hits, omitted, err := discovery.NewIndex(functions, v.own.Package).Search(req.Query, min(req.Limit, MaxLimit))
		if err != nil {
			return RequestError{err}
		}
		reply.ServiceName, reply.Omitted = v.service, omitted
		for _, hit := range hits {
			reply.Results = append(reply.Results, SearchResult{describe(v.service, functions[hit.Function]), *figure(hit.Score), hit.Reason})
		}
		return nil
	})
}
