package search

import (
	"slices"
	"strings"

	"github.com/probe/probe/internal/wordset"
)

// maxMessages bounds the messages that are compared with a query word by word.
const maxMessages = 48

// minRun is the fewest words in a row that count as a part of a message.
const minRun = 3

// A quote is a message that a query holds, with its verbs filled in.
type quote struct {
	message    int
	strength   float64 // from 0 to 1
	start, end int     // of the tokens from its first word to its last
}

func (q *quote) consider(strength float64, start, end int) {
	if strength > q.strength {
		q.strength, q.start, q.end = strength, start, end
	}
}

// quotes returns the messages that a query quotes.
func (x *Index) quotes(q *query, acc *accumulator) []quote {
	if len(q.tokens) < 2 {
		return nil
	}
	var found []quote
	for _, m := range x.likelyMessages(q, acc) {
		if quote := q.quoted(x.messages.text(int(m.number))); quote.strength > weakestQuote {
			quote.message = int(m.number)
			found = append(found, quote)
		}
	}
	for i, outer := range found {
		if slices.ContainsFunc(found, func(inner quote) bool { return inner.start >= outer.end && inner.strength > likelyQuote }) {
			found[i].strength *= outerQuote
		}
	}
	return found
}

// likelyMessages returns the messages with all, or else many, of their terms in a query.
// The result lasts until the accumulator's scores are used again.
func (x *Index) likelyMessages(q *query, acc *accumulator) []scored {
	var terms []int
	touched, n := acc.numbers, 0
	for _, token := range q.tokens {
		if token.term < 0 || token.stop || slices.Contains(terms, token.term) {
			continue
		}
		terms = append(terms, token.term)
		for m := range gaps(x.mentions.at(token.term), len(acc.messages)) {
			touched[n] = int32(m)
			n += oneIf(acc.messages[m].terms == 0)
			acc.messages[m].terms++
			acc.messages[m].evidence += float32(token.rarity)
		}
	}
	likely := acc.scores[:0]
	for _, m := range touched[:n] {
		switch seen := acc.messages[m]; {
		case seen.terms >= int32(x.termCounts[m]):
			likely = append(likely, scored{m, float64(allTermsFactor * seen.evidence)})
		case seen.terms >= minRun, seen.terms == 2 && len(terms) == 2:
			likely = append(likely, scored{m, float64(seen.evidence)})
		}
		acc.messages[m] = messageSum{}
	}
	return best(likely, maxMessages)
}

// quoted returns how surely, and where, the query quotes a format.
func (q *query) quoted(format string) (best quote) {
	texts := fixedPieces(format)
	// Most messages fit in these, which then stay on the stack.
	all, pieces := make([]string, 0, 32), make([][]string, 0, 8)
	for _, text := range texts {
		first := len(all)
		for _, word := range words(text) {
			all = append(all, word)
		}
		if len(all) > first {
			pieces = append(pieces, all[first:])
		}
	}
	if len(pieces) == 0 {
		return best
	}
	// A message that starts or ends with a verb, or with a space for what is
	// joined to it, can have anything there.
	last := texts[len(texts)-1]
	opens := texts[0] == "" || !isAlphanumeric(texts[0][0])
	closes := last == "" || !isAlphanumeric(last[len(last)-1])

	for start := range q.tokens {
		if q.run(start, pieces[0]) < len(pieces[0]) {
			continue
		}
		end, evidence := q.follow(start, pieces)
		if end < 0 {
			break
		}
		best.consider(q.strength(evidence, opens || q.breaksAt(start), closes || q.breaksAt(end)), start, end)
	}
	if best.strength == 0 {
		return q.longestStretch(pieces)
	}
	return best
}

// run returns how many of some words the query has in a row, from a token on.
func (q *query) run(start int, words []string) int {
	n := 0
	for n < len(words) && start+n < len(q.tokens) && strings.EqualFold(q.tokens[start+n].text, words[n]) {
		n++
	}
	return n
}

// follow finds pieces in order from a token on. It returns the token after the
// last, or -1, and the evidence of their words.
func (q *query) follow(at int, pieces [][]string) (end int, evidence float64) {
	for _, piece := range pieces {
		for q.run(at, piece) < len(piece) {
			at++
			if at >= len(q.tokens) {
				return -1, 0
			}
		}
		evidence += q.evidence(at, at+len(piece))
		at += len(piece)
	}
	return at, evidence
}

// longestStretch returns the best run of words that the query shares with one of the pieces.
func (q *query) longestStretch(pieces [][]string) (best quote) {
	for _, piece := range pieces {
		for from := 0; from+minRun <= len(piece); from++ {
			for start := range q.tokens {
				if n := q.run(start, piece[from:]); n >= minRun {
					best.consider(partialQuote*q.strength(q.evidence(start, start+n), q.breaksAt(start), q.breaksAt(start+n)), start, start+n)
				}
			}
		}
	}
	return best
}

func (q *query) evidence(start, end int) (sum float64) {
	for _, token := range q.tokens[start:end] {
		if token.stop || token.term < 0 {
			sum += stopEvidence
		} else {
			sum += token.rarity
		}
	}
	return sum + runEvidence*float64(max(end-start-2, 0))
}

func (q *query) strength(evidence float64, opens, closes bool) float64 {
	for _, clean := range [...]bool{opens, closes} {
		if !clean {
			evidence *= looseEnd
		}
	}
	odds := evidence * evidence / (halfEvidence * halfEvidence)
	return odds / (1 + odds)
}

// breaksAt reports whether a message could start or end just before token i: at
// an end of the query, at punctuation, or next to a number or a log level.
func (q *query) breaksAt(i int) bool {
	if i == 0 || i == len(q.tokens) {
		return true
	}
	before, after := q.tokens[i-1], q.tokens[i]
	gap := q.text[before.end:after.start]
	return gap != "" && !strings.Contains(" _-", gap) || isNumber(before.text) || isNumber(after.text) || isLevel[before.text] ||
		gap == " " && strings.HasPrefix(q.text[after.end:], "=")
}

var isLevel = wordset.Of("trace debug info notice warn warning error fatal panic dbg inf wrn err")
