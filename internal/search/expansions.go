package search

import (
	"slices"
	"strings"
)

// The shortest words, in bytes, that are expanded in each way.
const minClipped, minCompleted, minJoined, minMisspelt = 4, 3, 5, 4

// concept returns a word with its synonyms, clipped forms and completions.
func (x *Index) concept(t token) concept {
	c := concept{word: t.text}
	x.addTerm(&c, t.stem, 1, t.stop)
	if t.stop || isNumber(t.text) {
		return c
	}
	for _, r := range synonyms()[t.stem] {
		if r.same {
			x.addTerm(&c, r.term, spellingShare, false)
		} else {
			x.addTerm(&c, r.term, synonymShare, false)
		}
	}
	// Programmers clip long words, and run short ones together.
	for n := minClipped; n < len(t.text)-1; n++ {
		x.addTerm(&c, t.text[:n], clippingShare, true)
	}
	if len(t.stem) >= minCompleted {
		first, _ := x.terms.find(t.stem)
		for term := first; term < first+maxCompletions && strings.HasPrefix(x.terms.text(term), t.stem); term++ {
			x.addExpansion(&c, term, completionShare, true)
		}
	}
	return c
}

// addPhrases adds the terms that token i makes with its neighbours, run together
// or by their initials.
func (x *Index) addPhrases(c *concept, tokens []token, i int) {
	for first := max(i-1, 0); first <= i && first+1 < len(tokens); first++ {
		if joined := tokens[first].text + tokens[first+1].text; len(joined) >= minJoined && len(joined) <= maxWordBytes {
			x.addTerm(c, stem(joined), joinedShare, false)
		}
	}
	for first := max(i-2, 0); first <= i && first+2 < len(tokens); first++ {
		a, b, d := tokens[first], tokens[first+1], tokens[first+2]
		if initials := a.text[:1] + b.text[:1] + d.text[:1]; len(tokens) <= shortQuery && !a.stop && !d.stop && !isStop[initials] {
			x.addTerm(c, initials, initialsShare, true)
		}
	}
}

// addTypos adds the terms that are one edit away from an unknown word, and
// reports whether there are any.
func (x *Index) addTypos(c *concept, t token, queryWords int) bool {
	if len(t.text) < minMisspelt {
		return false
	}
	share := typoShare
	if queryWords > shortQuery {
		share *= doubtfulTypo
	}
	if len(t.text) == minMisspelt {
		share *= doubtfulTypo
	}
	before := len(c.terms)
	for _, initial := range [...]string{t.text[:1], t.text[1:2]} {
		first, _ := x.terms.find(initial)
		for term := first; ; term++ {
			text := x.terms.text(term)
			if text == "" || text[0] != initial[0] {
				break
			}
			if len(text) >= minMisspelt && (oneEditApart(text, t.stem) || oneEditApart(text, t.text)) {
				x.addExpansion(c, term, share, false)
			}
		}
	}
	return len(c.terms) > before
}

// split returns the concepts of a word such as "handlecheckout", or nil.
func (x *Index) split(q *query, word string) []concept {
	parts := splitCompound(word, func(part string) (float64, bool) {
		if isAffix[part] || len(part) == 2 && !isShortPart[part] {
			return 0, false
		}
		t := x.token(part, 0)
		return t.rarity, t.term >= 0
	})
	var concepts []concept
	for _, part := range parts {
		t := x.token(part, 0)
		concepts = append(concepts, x.weigh(q, x.concept(t), t))
	}
	return concepts
}

func (x *Index) addTerm(c *concept, text string, share float64, nameOnly bool) {
	if term, ok := x.terms.find(text); ok {
		x.addExpansion(c, term, share, nameOnly)
	}
}

func (x *Index) addExpansion(c *concept, term int, share float64, nameOnly bool) {
	s := expansion{term, share, x.rarity(term), nameOnly}
	if i := slices.IndexFunc(c.terms, func(s expansion) bool { return s.term == term }); i < 0 {
		c.terms = append(c.terms, s)
	} else if share > c.terms[i].share {
		c.terms[i] = s
	}
}

func (c *concept) has(share float64) bool {
	return slices.ContainsFunc(c.terms, func(s expansion) bool { return s.share >= share })
}
