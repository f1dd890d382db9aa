package engine

import (
	"cmp"
	"context"
	"errors"

	"github.com/probe/probe/internal/search"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

// SearchRequest asks for the functions that best match some words.
type SearchRequest struct {
	Selection
	Query   string `json:"query"`
	Limit   int    `json:"limit"` // zero is the configured default
	Explain bool   `json:"explain,omitempty"`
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
	Score       float64     `json:"score"`
	Reason      string      `json:"reason"`
	Explanation []ScorePart `json:"explanation,omitempty"`
}

// ScorePart is a term of a score, or a factor if it Multiplies.
type ScorePart struct {
	Name       string  `json:"name"`
	Value      float64 `json:"value"`
	Multiplies bool    `json:"multiplies,omitempty"`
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
	if err := e.checkDiscovery(); err != nil {
		return nil, err
	}
	settings := e.config.Search()
	reply := &SearchReply{Query: req.Query, Results: []SearchResult{}}
	if req.Limit < 0 {
		return nil, BadRequest("the limit must be from 1 to %d, not %d", settings.MaxLimit, req.Limit)
	}
	if req.Limit > int(settings.MaxLimit) {
		reply.warn("a search gives at most %d results, not %d", settings.MaxLimit, req.Limit)
	}
	limit := min(cmp.Or(req.Limit, int(settings.DefaultLimit)), int(settings.MaxLimit))
	// The server is asked first, so that the store is not held while it thinks.
	vector := e.embedQuery(ctx, req.Query, &reply.Notes)
	withSubject := e.recallSubject
	if vector != nil {
		withSubject = e.readSubject
	}

	return reply, withSubject(ctx, req.Selection, &reply.Notes, func(v *view, index *search.Index, heat map[string]search.Heat) error {
		opts := search.Options{Limit: limit, MinScore: float64(settings.MinScore), Own: v.own.Package, Heat: heat}
		if vector != nil {
			opts.Limit = max(limit, fusionDepth)
		}
		found, err := index.Search(req.Query, opts)
		if errors.Is(err, search.ErrQuery) {
			return RequestError{err}
		}
		if err == nil && vector != nil {
			found, err = e.fuse(v, index, vector, found)
		}
		hits, omitted := cut(found.Hits, limit)
		reply.ServiceName, reply.Omitted = v.service, found.Omitted+omitted
		for _, hit := range hits {
			reply.Results = append(reply.Results, resultOf(v.service, hit, req.Explain))
		}
		return err
	})
}

func resultOf(service string, hit search.Hit, explain bool) SearchResult {
	f := static.Function{Name: hit.Name, File: hit.File, Line: hit.Line, Offset: hit.Offset}
	result := SearchResult{Function: describe(service, f), Score: rounded(hit.Score), Reason: hit.Reason}
	if explain {
		for _, part := range hit.Parts {
			result.Explanation = append(result.Explanation, ScorePart{part.Name, rounded(part.Value), part.Multiplies})
		}
	}
	return result
}
