// Package search finds a program's functions from a few words: part of a name,
// what the function does, or a line that it logged. It does no I/O.
//
// Build turns static data into a blob, which Open reads in place. A query's
// words are ranked by BM25F, its runs of words are compared with the program's
// messages, and the sum is scaled by whose code a function is.
package search

import (
	"slices"
	"sort"
	"strings"

	"github.com/probe/probe/internal/dwarf"
)

// DefaultLimit is the number of hits when Options.Limit is not positive.
const DefaultLimit = 20

// spareHits is how many matches beyond the limit are refined too. An exact name or
// measurements can still raise them into the results.
const spareHits = 60

// Options adjust a search.
type Options struct {
	Limit    int                   // the most hits to return
	MinScore float64               // lower scores are not matches; 0.1 cuts only junk
	Own      func(pkg string) bool // whether a package is the service's own; if nil, all are
	Heat     map[string]Heat       // by linker name; may be nil
}

// Heat is what has been measured of a function.
type Heat struct {
	Time      float64 // its share of the service's working time, from 0 to 1
	ErrorRate float64 // from 0 to 1
}

// Results are the best matches of a query, best first.
type Results struct {
	Hits    []Hit
	Omitted int // matches beyond the limit
}

// Hit is a function that matches a query.
type Hit struct {
	Function   int32 // index in static.Index.Functions
	Name, File string
	Line       int
	Offset     dwarf.Offset
	Score      float64 // from 0 to 1
	Reason     string  // which words matched where; it may quote the program's text
	Parts      []Part  // the score is the sum of those that add, times those that multiply
}

// Part is one ingredient of a score.
type Part struct {
	Name       string
	Value      float64
	Multiplies bool
}

// A candidate is an entry that may be shown.
type candidate struct {
	scored
	exact bool    // the query is its name
	boost float64 // the factor from measurements
}

// Search returns the functions that best match a query. It fails, with
// ErrQuery, only for a query without words or longer than MaxQueryBytes.
func (x *Index) Search(query string, opts Options) (Results, error) {
	q, err := x.parse(query)
	if err != nil {
		return Results{}, err
	}
	if opts.Limit <= 0 {
		opts.Limit = DefaultLimit
	}
	acc := x.takeAccumulator()
	defer x.releaseAccumulator(acc)
	kinds := x.newClassifier(q, opts.Own)
	x.addConcepts(acc, q)
	x.addQuotes(acc, kinds)
	matches := x.matches(acc, kinds)
	total := countAtLeast(matches, opts.MinScore)
	leaders := best(matches, min(opts.Limit, len(matches))+spareHits)
	unrefined := total - countAtLeast(leaders, opts.MinScore)
	refined := x.refine(leaders, q, opts.Heat)
	refined = refined[:sort.Search(len(refined), func(i int) bool { return refined[i].score < opts.MinScore })]
	shown := refined[:min(len(refined), opts.Limit)]
	return Results{Hits: x.explain(shown, acc, kinds), Omitted: unrefined + len(refined) - len(shown)}, nil
}

// countAtLeast counts the matches that score at least so much.
func countAtLeast(matches []scored, score float64) (n int) {
	for _, m := range matches {
		n += oneIf(m.score >= score)
	}
	return n
}

// refine applies the gains for an exact name and for measurements, and sorts again. Both
// need a function's whole name, which is too slow to decode for every match.
func (x *Index) refine(leaders []scored, q *query, heat map[string]Heat) []candidate {
	typed := ""
	if !strings.Contains(q.text, " ") && len(q.tokens) > 1 {
		typed = plainName(q.text)
	}
	refined := make([]candidate, len(leaders))
	for i, leader := range leaders {
		c := candidate{scored: leader, boost: 1}
		if typed != "" || len(heat) > 0 {
			name := x.place(int(c.number)).Name
			c.exact = typed != "" && endsWithName(plainName(name), typed)
			if c.exact {
				c.score += exactGain(c.score)
			}
			c.boost = heat[name].boost(c.score)
			c.score *= c.boost
		}
		refined[i] = c
	}
	slices.SortFunc(refined, func(a, b candidate) int { return byScore(a.scored, b.scored) })
	return refined
}

// endsWithName reports whether typed is a name, or its last few elements.
func endsWithName(name, typed string) bool {
	rest, ok := strings.CutSuffix(name, typed)
	return ok && (rest == "" || strings.HasSuffix(rest, ".") || strings.HasSuffix(rest, "/"))
}

// exactGain is what a score gains when the query is the function's name.
func exactGain(score float64) float64 { return exactShare * (1 - score) }

// plainName makes "pkg.(*Server[int]).Pay" and "pkg.server.pay" the same.
func plainName(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '(' || r == ')' || r == '*' {
			return -1
		}
		return r
	}, strings.ToLower(dwarf.WithoutBrackets(name)))
}

// Hit returns the name and place of a function, by its index in
// static.Index.Functions. It reports false for one that Search never returns: a
// wrapper, or a closure or instantiation that another function stands for.
func (x *Index) Hit(function int32) (Hit, bool) {
	i := sort.Search(x.size(), func(i int) bool { return x.function(i) >= function })
	if i == x.size() || x.function(i) != function {
		return Hit{}, false
	}
	return x.place(i), true
}
