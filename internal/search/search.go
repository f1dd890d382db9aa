// Package search finds a program's functions from a few words: part of a name,
// what the function does, or a line that it logged. It does no I/O.
//
// Build turns static data into a blob, which Open reads in place. A query's
// words are ranked by BM25F, its runs of words are compared with the program's
// messages, and the sum is scaled by whose code a function is.
package search

import (
	"cmp"
	"slices"
	"sort"
	"strings"

	"github.com/probe/probe/internal/dwarf"
)

// DefaultLimit is the number of hits when Options.Limit is not positive.
const DefaultLimit = 20

// weakShare cuts off the matches that score less than this share of the best.
var weakShare = 0.45

// spareHits is how many matches beyond the limit get a look at their names,
// which can still lift them.
const spareHits = 100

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

// A candidate is an entry with its score.
type candidate struct {
	entry int32
	score float64
	exact bool    // the query is its name
	lift  float64 // by heat
}

func byScore(a, b candidate) int {
	if a.score != b.score {
		return cmp.Compare(b.score, a.score)
	}
	return int(a.entry - b.entry)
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
	t := x.takeTally()
	defer x.returnTally(t)
	x.addConcepts(t, q)
	x.addQuotes(t, x.quotes(q, t))

	j := x.newJudge(q, opts.Own)
	leaders, scores := x.leaders(t, j, min(opts.Limit, x.size())+spareHits)
	x.refine(leaders, t, j, opts.Heat)
	if len(leaders) == 0 {
		return Results{}, nil
	}

	floor := max(opts.MinScore, weakShare*leaders[0].score/leaders[0].lift)
	matches := sort.Search(len(leaders), func(i int) bool { return leaders[i].score < floor })
	shown := leaders[:min(matches, opts.Limit)]
	if matches == len(leaders) {
		above := 0
		for _, score := range scores {
			if score >= floor {
				above++
			}
		}
		matches = max(matches, above)
	}
	return Results{Hits: x.explain(shown, t, j), Omitted: matches - len(shown)}, nil
}

// leaders returns the best n entries in a tally, and all scores that are not
// far behind the best.
func (x *Index) leaders(t *tally, j *judge, n int) (leaders []candidate, scores []float64) {
	var best, bar float64
	for _, i := range t.touched {
		e := x.entry(int(i))
		score := t.entries[i].match(e, j.q).sum()
		// Heat or an exact name may yet lift one from below the cut-off.
		if score < best*weakShare/2 {
			continue
		}
		score *= j.factor(e)
		best = max(best, score)
		scores = append(scores, score)
		if score < bar {
			continue
		}
		if leaders = append(leaders, candidate{entry: i, score: score, lift: 1}); len(leaders) == 2*n {
			slices.SortFunc(leaders, byScore)
			leaders, bar = leaders[:n], leaders[n-1].score
		}
	}
	slices.SortFunc(leaders, byScore)
	return leaders[:min(len(leaders), n)], scores
}

// refine applies what takes a function's whole name, and sorts again.
func (x *Index) refine(leaders []candidate, t *tally, j *judge, heat map[string]Heat) {
	typed := ""
	if !strings.Contains(j.q.text, " ") && len(j.q.tokens) > 1 {
		typed = plainName(j.q.text)
	}
	if typed == "" && len(heat) == 0 {
		return
	}
	for i := range leaders {
		c := &leaders[i]
		name := x.place(int(c.entry)).Name
		if rest, ok := strings.CutSuffix(plainName(name), typed); ok && typed != "" && (rest == "" || strings.HasSuffix(rest, ".") || strings.HasSuffix(rest, "/")) {
			c.exact = true
			c.score += exactGain(c.score)
		}
		c.lift = heat[name].lift(c.score)
		c.score *= c.lift
	}
	slices.SortFunc(leaders, byScore)
}

// exactGain is what a score gains when the query is the function's name. It
// outweighs any standing, as the query then names the function.
func exactGain(score float64) float64 { return 0.85 * (1 - score) }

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
	i := sort.Search(x.size(), func(i int) bool { return x.entry(i).function >= function })
	if i == x.size() || x.entry(i).function != function {
		return Hit{}, false
	}
	return x.place(i), true
}
