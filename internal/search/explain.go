package search

import (
	"fmt"
	"strings"

	"github.com/probe/probe/internal/redact"
)

const (
	maxReasonWords = 5
	maxReasonQuote = 60 // runes
	usualParts     = 4  // of a score, besides those of its words
	// A quote is given as a reason unless the words add this many times as much.
	quoteWorthNaming = 3
)

// A wordMatch is the best match of a concept in an entry.
type wordMatch struct {
	label string // the query's word, and the expansion that matched
	field field
	value float64
}

// explain turns candidates into hits.
func (x *Index) explain(shown []candidate, acc *accumulator, kinds *classifier) []Hit {
	matched := x.wordMatches(shown, acc, kinds.q)
	hits := make([]Hit, len(shown))
	for i, c := range shown {
		e := x.entry(int(c.number))
		m := acc.match(c.number, e, kinds.q)
		hit := x.place(int(c.number))
		hit.Score, hit.Parts = c.score, make([]Part, 0, len(matched[i])+usualParts)

		var reasons []string
		if m.quote > 0 {
			// An index that an older release made has its literals unmasked.
			message := fmt.Sprintf("%.*q", maxReasonQuote, redact.Text(x.messages.text(int(acc.quotes[c.number].message))))
			hit.Parts = append(hit.Parts, Part{Name: "message: " + message, Value: m.quote})
			if m.quote > m.words/quoteWorthNaming {
				reasons = append(reasons, "has the message "+message)
			}
		}
		for _, w := range matched[i] {
			hit.Parts = append(hit.Parts, Part{Name: fields[w.field].label + ": " + w.label, Value: m.words * w.value / float64(acc.words[c.number].total)})
		}
		if m.name > 0 {
			hit.Parts = append(hit.Parts, Part{Name: "share of the name matched", Value: m.name})
		}
		if c.exact {
			// Parts that add are shown before the factors apply, so those are divided out.
			hit.Parts = append(hit.Parts, Part{Name: "exact name", Value: exactGain(m.sum()*kinds.factor(e)) / kinds.factor(e)})
			reasons = []string{"exact name"}
		} else {
			reasons = append(reasons, wordReasons(matched[i], reasons != nil)...)
		}

		hit.Parts = append(hit.Parts, kindParts[kinds.origin(e.pkg)], Part{"size", kinds.q.sizeFactor(e), true})
		if s := kinds.authorship(e.class); s != ownCode {
			hit.Parts = append(hit.Parts, kindParts[s])
		}
		if c.boost > 1 {
			hit.Parts = append(hit.Parts, Part{"measured time or errors", c.boost, true})
			reasons = append(reasons, "lifted by measurements")
		}
		hit.Reason = strings.Join(reasons, "; ")
		hits[i] = hit
	}
	return hits
}

// wordMatches reads the postings again, to find what each candidate matched.
// Keeping that for every entry would cost more.
func (x *Index) wordMatches(shown []candidate, acc *accumulator, q *query) [][]wordMatch {
	places := make(map[int32]int, len(shown))
	for i, c := range shown {
		acc.shown[c.number], places[c.number] = true, i
	}
	defer clear(acc.shown)

	matched := make([][]wordMatch, len(shown))
	best := make([]wordMatch, len(shown))
	for _, c := range q.concepts {
		clear(best)
		own := stem(c.word)
		for _, s := range c.terms {
			for list := x.postingsOf(s).skipTo(acc.shown); list.len() > 0; list = list[postingBytes:].skipTo(acc.shown) {
				entry, p := list.at(0)
				if value := c.weight * s.share * float64(q.impacts[p]); value > best[places[entry]].value {
					label := c.word
					if term := x.terms.text(s.term); term != own {
						label += " (as " + term + ")"
					}
					best[places[entry]] = wordMatch{label, p.field(), value}
				}
			}
		}
		for i, w := range best {
			if w.value > 0 {
				matched[i] = append(matched[i], w)
			}
		}
	}
	return matched
}

// wordReasons read like "name: charge, card" and "receiver: gateway". Beside a
// quoted message, only a name is worth a mention.
func wordReasons(matched []wordMatch, quoted bool) []string {
	var labels [fieldCount][]string
	for _, w := range matched[:min(len(matched), maxReasonWords)] {
		if !quoted || w.field == nameField {
			labels[w.field] = append(labels[w.field], w.label)
		}
	}
	var reasons []string
	for f, words := range labels {
		if words != nil {
			reasons = append(reasons, fields[f].label+": "+strings.Join(words, ", "))
		}
	}
	return reasons
}
