package search

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// MaxQueryBytes is the size of the longest query.
const MaxQueryBytes = 4 << 10

const (
	maxConcepts    = 24 // the rarest are kept
	maxTypos       = 6  // words of one query that are taken for misspelt
	maxCompletions = 12
)

// What a term counts for, beside the query's own word.
var (
	spellingShare   = 0.9
	synonymShare    = 0.5
	completionShare = 0.55 // "pay" finds "payment"
	clippingShare   = 0.55 // "elimination" finds "elim"
	joinedShare     = 0.9  // "time out" finds "timeout"
	initialsShare   = 0.6  // "time to live" finds "ttl"
	typoShare       = 0.8

	lightShare   = 0.4 // of the weight of a word such as "handle"
	stopShare    = 0.3
	unknownShare = 0.5
	// lesserShare is how far a word beyond the three weightiest must be matched.
	lesserShare = 0.3
)

// ErrQuery is wrapped by the errors for a query that cannot be searched for.
var ErrQuery = errors.New("bad query")

type query struct {
	text     string
	tokens   []token
	concepts []concept
	// full is the weight of a match that leaves nothing to wish for.
	full float64
}

// A token is a word of a query.
type token struct {
	text       string // in lower case
	stem       string
	start, end int
	term       int // -1 if the program does not have it
	rarity     float64
	stop       bool
}

// A concept is a distinct word of a query, with the terms that can stand for it.
type concept struct {
	word   string
	weight float64
	terms  []standIn
}

type standIn struct {
	term     int
	share    float64
	rarity   float64
	nameOnly bool
}

func (x *Index) parse(text string) (*query, error) {
	if len(text) > MaxQueryBytes {
		return nil, fmt.Errorf("%w: it has %d bytes, and the limit is %d: search for a few words, or one line of a log", ErrQuery, len(text), MaxQueryBytes)
	}
	// Structured logs escape what a message had in it.
	text = unescape.Replace(strings.TrimSpace(text))
	q := &query{text: text}
	for start, word := range words(text) {
		q.tokens = append(q.tokens, x.token(word, start))
	}
	if len(q.tokens) == 0 {
		return nil, fmt.Errorf("%w: it has no words: give part of a function's name, what the function does, or a message that it writes", ErrQuery)
	}
	x.conceive(q)
	return q, nil
}

var unescape = strings.NewReplacer(`\n`, "\n", `\t`, "\t", `\"`, `"`)

func (x *Index) token(word string, start int) token {
	t := token{text: strings.ToLower(word), start: start, end: start + len(word), term: -1}
	if len(word) > maxWordBytes {
		return t
	}
	t.stem, t.stop = stem(t.text), isStop[t.text]
	if term, ok := x.terms.find(t.stem); ok {
		t.term, t.rarity = term, x.rarity(term)
	}
	return t
}

func (x *Index) rarity(term int) float64 {
	count, _ := uvarint(x.postings.at(term))
	return rarity(int(min(count, uint64(x.size()))), x.size())
}

// conceive works out a query's concepts and their weights.
func (x *Index) conceive(q *query) {
	seen := map[string]bool{"": true}
	guesses := 0
	for i, t := range q.tokens {
		if seen[t.stem] || t.term < 0 && isNumber(t.text) {
			continue
		}
		seen[t.stem] = true
		c := x.concept(t)
		if !t.stop {
			x.addPhrases(&c, q.tokens, i)
		}
		if t.term < 0 && !t.stop && guesses < maxTypos && !c.has(spellingShare) {
			guesses++
			if !x.addTypos(&c, t, len(q.tokens)) {
				if parts := x.split(t.text); parts != nil {
					q.concepts = append(q.concepts, parts...)
					continue
				}
			}
		}
		q.concepts = append(q.concepts, x.weigh(c, t))
	}
	slices.SortStableFunc(q.concepts, func(a, b concept) int { return cmp.Compare(b.weight, a.weight) })
	var known int
	for i, c := range q.concepts {
		if i < 3 {
			q.full += c.weight
		} else if i < maxConcepts/2 {
			q.full += c.weight * lesserShare
		}
		if c.terms != nil && known < maxConcepts {
			q.concepts[known] = c
			known++
		}
	}
	q.concepts = q.concepts[:known]
}

// concept gathers a word's other forms.
func (x *Index) concept(t token) concept {
	c := concept{word: t.text}
	x.addTerm(&c, t.stem, 1, t.stop)
	if t.stop || isNumber(t.text) {
		return c
	}
	for _, r := range relatives()[t.stem] {
		if r.same {
			x.addTerm(&c, r.term, spellingShare, false)
		} else {
			x.addTerm(&c, r.term, synonymShare, false)
		}
	}
	// Programmers clip long words, and run short ones together.
	for n := 4; n < len(t.text)-1; n++ {
		x.addTerm(&c, t.text[:n], clippingShare, true)
	}
	if len(t.stem) >= 3 {
		first, _ := x.terms.find(t.stem)
		for term := first; term < first+maxCompletions && strings.HasPrefix(x.terms.text(term), t.stem); term++ {
			x.addStandIn(&c, term, completionShare, true)
		}
	}
	return c
}

// addPhrases adds the terms that token i makes with its neighbours, run together
// or by their initials.
func (x *Index) addPhrases(c *concept, tokens []token, i int) {
	for first := max(i-1, 0); first <= i && first+1 < len(tokens); first++ {
		if joined := tokens[first].text + tokens[first+1].text; len(joined) >= 5 && len(joined) <= maxWordBytes {
			x.addTerm(c, stem(joined), joinedShare, false)
		}
	}
	for first := max(i-2, 0); first <= i && first+2 < len(tokens); first++ {
		a, b, d := tokens[first], tokens[first+1], tokens[first+2]
		if initials := a.text[:1] + b.text[:1] + d.text[:1]; len(tokens) <= 5 && !a.stop && !d.stop && !isStop[initials] {
			x.addTerm(c, initials, initialsShare, true)
		}
	}
}

// addTypos adds the terms that are one slip away from an unknown word, and
// reports whether there are any.
func (x *Index) addTypos(c *concept, t token, queryWords int) bool {
	if len(t.text) < 4 {
		return false
	}
	// In a sentence, or if short, the word is more likely one that the program lacks.
	share := typoShare
	if queryWords > 5 {
		share *= 0.6
	}
	if len(t.text) == 4 {
		share *= 0.6
	}
	before := len(c.terms)
	for _, initial := range [...]string{t.text[:1], t.text[1:2]} {
		first, _ := x.terms.find(initial)
		for term := first; ; term++ {
			text := x.terms.text(term)
			if text == "" || text[0] != initial[0] {
				break
			}
			if len(text) >= 4 && (oneEditApart(text, t.stem) || oneEditApart(text, t.text)) {
				x.addStandIn(c, term, share, false)
			}
		}
	}
	return len(c.terms) > before
}

// split returns the concepts of a word such as "handlecheckout", or nil.
func (x *Index) split(word string) []concept {
	parts, _ := splitCompound(word, func(part string) (float64, bool) {
		if isAffix[part] || len(part) == 2 && !isShortPart[part] {
			return 0, false
		}
		t := x.token(part, 0)
		return t.rarity, t.term >= 0
	})
	var concepts []concept
	for _, part := range parts {
		t := x.token(part, 0)
		concepts = append(concepts, x.weigh(x.concept(t), t))
	}
	return concepts
}

func (x *Index) addTerm(c *concept, text string, share float64, nameOnly bool) {
	if term, ok := x.terms.find(text); ok {
		x.addStandIn(c, term, share, nameOnly)
	}
}

func (x *Index) addStandIn(c *concept, term int, share float64, nameOnly bool) {
	s := standIn{term, share, x.rarity(term), nameOnly}
	if i := slices.IndexFunc(c.terms, func(s standIn) bool { return s.term == term }); i < 0 {
		c.terms = append(c.terms, s)
	} else if share > c.terms[i].share {
		c.terms[i] = s
	}
}

func (c *concept) has(share float64) bool {
	return slices.ContainsFunc(c.terms, func(s standIn) bool { return s.share >= share })
}

// weigh sets a concept's weight: the rarity of its commonest spelling.
func (x *Index) weigh(c concept, t token) concept {
	best := 0.0
	for _, s := range c.terms {
		best = max(best, min(s.share, spellingShare))
	}
	c.weight = rarity(1, max(x.size(), 2))
	for _, s := range c.terms {
		if s.share >= best {
			c.weight = min(c.weight, s.rarity)
		}
	}
	// A stand-in that is commoner than the word says less.
	for i, s := range c.terms {
		c.terms[i].share *= min(1, s.rarity/c.weight)
	}
	switch {
	case t.stop, len(t.text) == 1, isNumber(t.text):
		c.weight *= stopShare
	case isLight[t.stem]:
		c.weight *= lightShare
	case c.terms == nil:
		c.weight *= unknownShare
	}
	return c
}
