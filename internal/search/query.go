package search

import (
	"cmp"
	"errors"
	"fmt"
	"math"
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

// ErrQuery is wrapped by the errors for a query that cannot be searched for.
var ErrQuery = errors.New("bad query")

type query struct {
	text     string
	tokens   []token
	concepts []concept
	// full is the weight of a match that counts as complete.
	full float64
	// prose is 0 for a few keywords, and rises to 1 for a sentence.
	prose   float64
	impacts [256]float32 // by posting
	// wordShare is what the words count for, beside the messages that are quoted.
	wordShare float64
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

// A concept is a distinct word of a query, with its expansions.
type concept struct {
	word   string
	weight float64
	terms  []expansion
}

// An expansion is a term of the program that can match a query's word.
type expansion struct {
	term     int
	share    float64
	rarity   float64
	nameOnly bool // it matches only in the fields up to fileField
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
	q.prose = min(max(float64(len(q.tokens)-keywordsLength)/(sentenceLength-keywordsLength), 0), 1)
	x.findConcepts(q)
	for p := range q.impacts {
		if p < impactLevels {
			q.impacts[p] = float32(math.Pow(posting(p).impact(), q.blend(contrast)))
		} else {
			q.impacts[p] = q.impacts[p%impactLevels]
		}
	}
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
	return rarity(min(postingList(x.postings.at(term)).len(), x.size()), x.size())
}

// findConcepts sets a query's concepts and their weights.
func (x *Index) findConcepts(q *query) {
	seen := map[string]bool{"": true}
	typos := 0
	for i, t := range q.tokens {
		if seen[t.stem] || t.term < 0 && isNumber(t.text) {
			continue
		}
		seen[t.stem] = true
		c := x.concept(t)
		if !t.stop {
			x.addPhrases(&c, q.tokens, i)
		}
		if t.term < 0 && !t.stop && typos < maxTypos && !c.has(spellingShare) {
			typos++
			if !x.addTypos(&c, t, len(q.tokens)) {
				if parts := x.split(q, t.text); parts != nil {
					q.concepts = append(q.concepts, parts...)
					continue
				}
			}
		}
		q.concepts = append(q.concepts, x.weigh(q, c, t))
	}
	slices.SortStableFunc(q.concepts, func(a, b concept) int { return cmp.Compare(b.weight, a.weight) })
	var known int
	for i, c := range q.concepts {
		if i < mainConcepts {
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

// weigh sets a concept's weight: the rarity of its commonest spelling.
func (x *Index) weigh(q *query, c concept, t token) concept {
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
	// An expansion that is commoner than the word is weaker evidence.
	for i, s := range c.terms {
		c.terms[i].share *= min(1, s.rarity/c.weight)
	}
	switch {
	case t.stop, len(t.text) == 1, isNumber(t.text):
		c.weight *= q.blend(stopShare)
	case isVague[t.stem]:
		c.weight *= vagueShare
	case c.terms == nil:
		c.weight *= unknownShare
	}
	return c
}
