package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/embedding"
	"github.com/probe/probe/internal/indexer"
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

const (
	// fusionDepth is how many results of each ranking are fused.
	fusionDepth = 100
	// A server may have to load its model before it answers a query.
	queryTimeout = 5 * time.Second
	// maxQueryText is more than small models read.
	maxQueryText = 1000
)

// embedQuery returns nil if search is to go by keywords alone.
func (q *Queries) embedQuery(ctx context.Context, query string, notes *api.Notes) []float32 {
	if !q.Views.Config.Search().UsesVectors() || strings.TrimSpace(query) == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	vectors, err := indexer.Embedder(q.Views.Config).Embed(ctx, []string{query[:min(len(query), maxQueryText)]})
	if err != nil {
		notes.Warn("searched by keywords alone: %v", err)
		return nil
	}
	return vectors[0]
}

// fuse merges keyword results with the functions nearest to a vector.
func fuse(v *view.View, index *search.Index, vector []float32, keyword search.Results) (search.Results, error) {
	model, settings := indexer.Embedder(*v.Config()).Key(), v.Config().Search()
	switch documents, embedded, err := v.Coverage(model); {
	case err != nil:
		return keyword, err
	case embedded == 0:
		v.Notes.Warn("searched by keywords alone: no function has a vector yet; %v makes them", advice.Index(v.Build.Path))
		return keyword, nil
	case embedded < documents:
		v.Notes.Warn("only %d of %d functions have a vector; %v makes the rest", embedded, documents, advice.Index(v.Build.Path))
	}
	nearest, err := v.Nearest(model, vector, fusionDepth)
	if err != nil {
		return keyword, err
	}

	byWords := embedding.Ranking{Weight: float64(settings.Vector.Hybrid.KeywordWeight)}
	byMeaning := embedding.Ranking{Weight: float64(settings.Vector.Hybrid.VectorWeight)}
	if settings.Strategy == config.VectorOnly {
		byWords.Weight, byMeaning.Weight = 0, 1
	}
	reasons := map[int32][]string{}
	for _, hit := range keyword.Hits {
		byWords.Functions = append(byWords.Functions, hit.Function)
		if byWords.Weight > 0 {
			reasons[hit.Function] = []string{hit.Reason}
		}
	}
	for _, n := range nearest {
		byMeaning.Functions = append(byMeaning.Functions, n.Function)
		reasons[n.Function] = append(reasons[n.Function], fmt.Sprintf("similar in meaning (%.2f)", n.Similarity))
	}
	fused := search.Results{Omitted: keyword.Omitted}
	for _, f := range embedding.Fuse(byWords, byMeaning) {
		if hit, ok := index.Hit(f.Function); ok && f.Score >= float64(settings.MinScore) {
			hit.Score, hit.Reason = f.Score, strings.Join(reasons[f.Function], "; ")
			hit.Parts = []search.Part{{Name: "keyword rank", Value: f.Parts[0]}, {Name: "vector rank", Value: f.Parts[1]}}
			fused.Hits = append(fused.Hits, hit)
		}
	}
	return fused, nil
}
