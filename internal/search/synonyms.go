package search

import (
	_ "embed"
	"strings"
	"sync"
)

//go:embed synonyms.txt
var synonymList string

// A synonym is a term that can stand for another.
type synonym struct {
	term string
	same bool // another spelling, and not just close in meaning
}

// synonyms gives the abbreviations and synonyms of a term.
var synonyms = sync.OnceValue(func() map[string][]synonym {
	all := map[string][]synonym{}
	for line := range strings.Lines(synonymList) {
		if line[0] == '#' {
			continue
		}
		terms := strings.Fields(line[1:])
		for i, word := range terms {
			terms[i] = stem(word)
		}
		for _, term := range terms {
			for _, other := range terms {
				if other != term {
					all[term] = append(all[term], synonym{other, line[0] == '='})
				}
			}
		}
	}
	// A word's synonyms bring their abbreviations, and an abbreviation has the
	// synonyms of its word.
	wider := make(map[string][]synonym, len(all))
	for term, direct := range all {
		wider[term] = append(wider[term], direct...)
		for _, first := range direct {
			for _, second := range all[first.term] {
				if first.same != second.same && second.term != term {
					wider[term] = append(wider[term], synonym{term: second.term})
				}
			}
		}
	}
	return wider
})
