package query

import (
	"cmp"
	"context"
	"errors"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/search"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/view"
)

func init() { register(api.SearchFunctions, (*Queries).search) }

func (q *Queries) search(ctx context.Context, permit access.Permit, req api.SearchRequest) (*api.SearchReply, error) {
	settings := q.Views.Config.Search()
	reply := &api.SearchReply{Query: req.Query, Results: []api.SearchResult{}}
	if req.Limit < 0 {
		return nil, advice.Invalid.Errorf("the limit must be from 1 to %d, not %d", settings.MaxLimit, req.Limit)
	}
	if req.Limit > int(settings.MaxLimit) {
		reply.Warn("a search gives at most %d results, not %d", settings.MaxLimit, req.Limit)
	}
	limit := min(cmp.Or(req.Limit, int(settings.DefaultLimit)), int(settings.MaxLimit))
	// The embeddings server is asked first, so that the store is not held while it thinks.
	vector := q.embedQuery(ctx, req.Query, &reply.Notes)
	read := q.Views.SearchAgain
	if vector != nil {
		read = q.Views.Search
	}

	return reply, read(ctx, permit, req.Selection, &reply.Notes, func(v *view.View, index *search.Index, heat map[string]search.Heat) error {
		opts := search.Options{Limit: limit, MinScore: float64(settings.MinScore), Own: v.Own.Package, Heat: heat}
		if vector != nil {
			opts.Limit = max(limit, fusionDepth)
		}
		found, err := index.Search(req.Query, opts)
		if errors.Is(err, search.ErrQuery) {
			return advice.Invalid.Errorf("%w", err)
		}
		if err == nil && vector != nil {
			found, err = fuse(v, index, vector, found)
		}
		hits, omitted := api.Cut(found.Hits, limit)
		reply.ServiceName, reply.Omitted = v.Service, found.Omitted+omitted
		for _, hit := range hits {
			reply.Results = append(reply.Results, resultOf(v.Service, hit, req.Explain))
		}
		return err
	})
}

func resultOf(service string, hit search.Hit, explain bool) api.SearchResult {
	f := static.Function{Name: hit.Name, File: hit.File, Line: hit.Line, Offset: hit.Offset}
	result := api.SearchResult{Function: api.FunctionOf(service, f), Score: api.Rounded(hit.Score), Reason: hit.Reason}
	if explain {
		for _, part := range hit.Parts {
			result.Explanation = append(result.Explanation, api.ScorePart{Name: part.Name, Value: api.Rounded(part.Value), Multiplies: part.Multiplies})
		}
	}
	return result
}
