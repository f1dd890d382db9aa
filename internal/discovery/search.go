package discovery

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/static"
)

// maxQueryBytes bounds a search query.
const maxQueryBytes = 4 << 10

// searchField is a part of a function that a query's words can match.
type searchField uint8

const (
	nameField searchField = iota
	receiverField
	packageField
	fileField
)

var searchFields = [...]struct {
	label  string
	weight float64
}{
	nameField:     {"name", 1},
	receiverField: {"receiver", 0.6},
	packageField:  {"package", 0.35},
	fileField:     {"file", 0.35},
}

// Factors on a score.
const (
	prefixFactor  = 0.8 // the query has only the start of a word: "pay" for "payment"
	foreignFactor = 0.4 // the function is not the service's own code
	closureFactor = 0.7
	// partialFactor is the floor for a name with words that the query lacks.
	partialFactor = 0.8

	minPrefix = 3 // bytes; shorter words of a query must match whole
)

// Index finds functions by keyword. It is safe for concurrent use.
type Index struct {
	entries    []searchEntry // parallel to the functions
	postings   map[string][]posting
	vocabulary []string // the keys of postings, sorted
}

type searchEntry struct {
	nameBytes int // in the words of the function's own name
	factor    float64
}

// posting records that a word occurs in a field of a function.
type posting struct {
	function int32
	field    searchField
}

// Hit is a function that matches a query.
type Hit struct {
	Function int32   // index into the functions given to NewIndex
	Score    float64 // from 0 to 1
	Reason   string  // which words matched where
}

// NewIndex indexes functions, except for the compiler's wrappers. own reports
// whether a package is the service's own code.
func NewIndex(functions []static.Function, own func(pkg string) bool) *Index {
	x := &Index{entries: make([]searchEntry, len(functions)), postings: map[string][]posting{}}
	split := map[string][]string{} // most packages, files and receivers recur
	for i, f := range functions {
		if f.Flags&static.Wrapper != 0 {
			continue
		}
		name := dwarf.ParseName(f.Name)
		file := path.Base(f.File)
		for field, text := range [...]string{
			nameField:     name.Base,
			receiverField: name.Receiver,
			packageField:  f.Package,
			fileField:     strings.TrimSuffix(file, path.Ext(file)),
		} {
			if split[text] == nil {
				split[text] = indexWords(text)
			}
			for _, word := range split[text] {
				x.postings[word] = append(x.postings[word], posting{int32(i), searchField(field)})
			}
		}
		entry := searchEntry{nameBytes: len(name.Base) - strings.Count(name.Base, "_"), factor: 1}
		if !own(f.Package) {
			entry.factor *= foreignFactor
		}
		if name.Closure != "" {
			entry.factor *= closureFactor
		}
		x.entries[i] = entry
	}
	x.vocabulary = slices.Sorted(maps.Keys(x.postings))
	return x
}

// indexWords returns the words of text. An identifier is also a word as a
// whole, for those who type "handlecheckout".
func indexWords(text string) []string {
	words := splitWords(text)
	if len(words) > 1 && !strings.Contains(text, "/") {
		words = append(words, strings.Join(words, ""))
	}
	return words
}

// wordMatch is the best match of one word of a query in one function.
type wordMatch struct {
	word   string
	field  searchField
	weight float64
}

// Search returns the best limit functions that match any word of query, best
// first, and the number of other matches.
func (x *Index) Search(query string, limit int) (hits []Hit, omitted int, err error) {
	if len(query) > maxQueryBytes {
		return nil, 0, fmt.Errorf("the query has %d bytes, and the limit is %d: search for a few keywords", len(query), maxQueryBytes)
	}
	if limit < 1 {
		return nil, 0, fmt.Errorf("the limit is %d: ask for at least 1 result", limit)
	}
	words := splitWords(query)
	if len(words) == 0 {
		return nil, 0, errors.New(`the query has no words: search for part of a function's name, such as "checkout"`)
	}
	slices.Sort(words)
	words = slices.Compact(words)

	matches := map[int32][]wordMatch{}
	for _, word := range words {
		for function, match := range x.lookUp(word) {
			matches[function] = append(matches[function], match)
		}
	}
	for function, matched := range matches {
		hits = append(hits, Hit{Function: function, Score: x.entries[function].score(matched, len(words))})
	}
	slices.SortFunc(hits, func(a, b Hit) int {
		return cmp.Or(cmp.Compare(b.Score, a.Score), cmp.Compare(a.Function, b.Function))
	})
	hits = hits[:min(limit, len(hits))]
	for i := range hits {
		hits[i].Reason = matchReason(matches[hits[i].Function])
	}
	return hits, len(matches) - len(hits), nil
}

// lookUp returns the functions with a word that is, or starts with, word.
func (x *Index) lookUp(word string) map[int32]wordMatch {
	best := map[int32]wordMatch{}
	first, _ := slices.BinarySearch(x.vocabulary, word)
	for _, known := range x.vocabulary[first:] {
		factor := 1.0
		if known != word {
			if len(word) < minPrefix || !strings.HasPrefix(known, word) {
				break
			}
			factor = prefixFactor
		}
		for _, p := range x.postings[known] {
			if weight := factor * searchFields[p.field].weight; weight > best[p.function].weight {
				best[p.function] = wordMatch{word, p.field, weight}
			}
		}
	}
	return best
}

// score is the mean weight of a query's words, lowered for a name that says
// more than the query does.
func (e searchEntry) score(matches []wordMatch, queryWords int) float64 {
	var sum, covered float64
	for _, m := range matches {
		sum += m.weight
		if m.field == nameField {
			covered += float64(len(m.word)) / float64(e.nameBytes)
		}
	}
	return e.factor * sum / float64(queryWords) * (partialFactor + (1-partialFactor)*min(covered, 1))
}

// matchReason reads like: name matches "charge"; receiver matches "gateway".
func matchReason(matches []wordMatch) string {
	var parts []string
	for field, about := range searchFields {
		var words []string
		for _, m := range matches {
			if m.field == searchField(field) {
				words = append(words, `"`+m.word+`"`)
			}
		}
		if len(words) > 0 {
			parts = append(parts, about.label+" matches "+strings.Join(words, ", "))
		}
	}
	return strings.Join(parts, "; ")
}
