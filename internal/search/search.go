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

// weakShare cuts off the functions that match less than this share as well as
// the best does. The rest are not lowered for whose code they are, so that a
// dependency that matches well is listed, below the service's own code.
var weakShare = byStyle{0.58, 0.35}

// spareHits is how many matches beyond the limit get a look at their names,
// which can still lift them.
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

// A candidate is an entry with its score.
type candidate struct {
	entry    int32
	evidence float64 // of words and messages, before any factor
	score    float64
	exact    bool    // the query is its name
	lift     float64 // by heat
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
	j := x.newJudge(q, opts.Own)
	x.addConcepts(t, q)
	x.addQuotes(t, j)
	matches := x.matches(t, j)
	leaders := best(matches, min(opts.Limit, len(matches))+spareHits)
	omitted := 0
	if len(leaders) > 0 {
		// Those behind the leaders are only counted.
		last := leaders[len(leaders)-1]
		for _, c := range matches {
			if c.score >= opts.MinScore && byScore(c, last) > 0 {
				omitted++
			}
		}
	}
	x.refine(leaders, q, opts.Heat)
	leaders = leaders[:sort.Search(len(leaders), func(i int) bool { return leaders[i].score < opts.MinScore })]
	shown := leaders[:min(len(leaders), opts.Limit)]
	return Results{Hits: x.explain(shown, t, j), Omitted: omitted + len(leaders) - len(shown)}, nil
}

// matches scores the entries in a tally, and drops the weak ones. The result
// lasts as long as the tally.
func (x *Index) matches(t *tally, j *judge) []candidate {
	var floor float64
	var enough float32 // the words that it takes to reach the floor
	share := j.q.blend(weakShare)
	matches := t.candidates[:0]
	for _, i := range t.touched {
		tally := &t.entries[i]
		if tally.words < enough && tally.quote == 0 {
			continue
		}
		e := x.entry(int(i))
		m := tally.match(e, j.q)
		evidence, standing := m.words+m.quote, j.standing(e)
		if raised := share * evidence * standing; raised > floor {
			floor, enough = raised, j.q.wordsFor(raised)
		}
		matches = append(matches, candidate{entry: i, evidence: evidence, score: m.sum() * standing * j.q.bulkFactor(e), lift: 1})
	}
	t.candidates = matches
	return slices.DeleteFunc(matches, func(c candidate) bool { return c.evidence < floor })
}

// best returns the n best candidates, in order, without sorting them all.
func best(all []candidate, n int) []candidate {
	leaders := make([]candidate, 0, min(2*n, len(all)))
	bar := candidate{score: -1}
	for _, c := range all {
		if byScore(c, bar) > 0 {
			continue
		}
		if leaders = append(leaders, c); len(leaders) == 2*n {
			slices.SortFunc(leaders, byScore)
			leaders, bar = leaders[:n], leaders[n-1]
		}
	}
	slices.SortFunc(leaders, byScore)
	return leaders[:min(len(leaders), n)]
}

// refine applies what takes a function's whole name, and sorts again.
func (x *Index) refine(leaders []candidate, q *query, heat map[string]Heat) {
	typed := ""
	if !strings.Contains(q.text, " ") && len(q.tokens) > 1 {
		typed = plainName(q.text)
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
