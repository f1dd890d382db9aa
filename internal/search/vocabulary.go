package search

import (
	"math"
	"strings"

	"github.com/probe/probe/internal/wordset"
)

// A vocabulary numbers the terms of a program while its index is built.
type vocabulary struct {
	terms numbering
	words map[string]*word // as written
	// inNames counts the lower-case words of all names, and nameWords is its sum.
	inNames   map[string]int32
	nameWords int
}

// A word is what the index makes of a word as written.
type word struct {
	term  int32 // -1 if it is not indexed
	stop  bool
	split bool    // parts has been worked out
	parts []int32 // the terms of a compound such as "readdeadline"
}

func newVocabulary() *vocabulary {
	return &vocabulary{words: map[string]*word{}, inNames: map[string]int32{}}
}

func (v *vocabulary) word(text string) *word {
	w := v.words[text]
	if w != nil {
		return w
	}
	if lower := strings.ToLower(text); lower != text {
		w = v.word(lower)
	} else if len(text) > maxWordBytes {
		w = &word{term: -1}
	} else {
		w = &word{term: int32(v.terms.of(stem(text))), stop: isStop[text]}
	}
	v.words[text] = w
	return w
}

// proseTerm returns the term of a word outside a name, if it is worth indexing there.
func (v *vocabulary) proseTerm(text string) (int32, bool) {
	if len(text) == 1 || isNumber(text) && len(text) != 3 { // three digits may be a status
		return 0, false
	}
	w := v.word(text)
	return w.term, w.term >= 0 && !w.stop
}

// learn counts the words of a name, which parts uses to split compounds.
func (v *vocabulary) learn(name string) {
	for _, text := range words(name) {
		v.inNames[strings.ToLower(text)]++
		v.nameWords++
	}
}

// parts returns the terms of the words that a word of a name runs together, if
// the program's other names use each of them more than they use the whole.
func (v *vocabulary) parts(text string, w *word) []int32 {
	if w.split || w.term < 0 {
		return w.parts
	}
	w.split = true
	text = strings.ToLower(text)
	if len(text) < 5 {
		return nil
	}
	whole := v.inNames[text]
	parts := splitCompound(strings.TrimRight(text, "0123456789"), func(part string) (float64, bool) {
		count := v.inNames[part]
		if count < 2 || count < whole/2 || isAffix[part] || len(part) == 2 && !isShortPart[part] {
			return 0, false
		}
		return math.Log(float64(v.nameWords) / float64(count)), true
	})
	for _, part := range parts {
		term := v.word(part).term
		if term == w.term { // an inflection
			w.parts = nil
			break
		}
		w.parts = append(w.parts, term)
	}
	return w.parts
}

var (
	isAffix     = wordset.Of("able ant ate com con ent ers est ing ion ity ive ize ment ness pro ted ter")
	isShortPart = wordset.Of("db do fd fn gc go id io ip is no op re to tx un up")
)
