package search

import (
	"slices"
	"strings"
)

// A messageList gathers a program's string literals while its index is built.
// Those of two words or more are messages, which a query may quote.
type messageList struct {
	literals   map[string]*literal
	messages   []*literal
	mentions   []gapList // by term
	termCounts []byte    // by message
}

type literal struct {
	text    string
	terms   []int32 // distinct
	writers gapList
}

// add records that an entry uses a literal. It returns the literal's terms, and
// whether the entry was not yet known to use it.
func (l *messageList) add(entry int32, text string, v *vocabulary) (terms []int32, fresh bool) {
	known := l.literals[text]
	if known == nil {
		known = l.learn(text, v)
		l.literals[text] = known
	}
	return known.terms, known.writers.add(entry)
}

func (l *messageList) learn(text string, v *vocabulary) *literal {
	known := &literal{text: text}
	count := 0
	for _, piece := range fixedPieces(text) {
		for _, text := range words(piece) {
			count++
			if term, ok := v.proseTerm(text); ok && !slices.Contains(known.terms, term) {
				known.terms = append(known.terms, term)
			}
		}
	}
	if count < 2 || len(known.terms) == 0 {
		return known
	}
	l.mentions = append(l.mentions, make([]gapList, len(v.terms.items)-len(l.mentions))...)
	for _, term := range known.terms {
		l.mentions[term].add(int32(len(l.messages)))
	}
	l.messages = append(l.messages, known)
	l.termCounts = append(l.termCounts, byte(len(known.terms)))
	return known
}

func (l *messageList) write(sections [][]byte) {
	texts, writers := make([]string, len(l.messages)), make([][]byte, len(l.messages))
	for i, m := range l.messages {
		texts[i], writers[i] = m.text, m.writers.bytes
	}
	sections[messageSection] = appendTable(nil, texts)
	sections[writerSection] = appendTable(nil, writers)
	sections[termCountSection] = l.termCounts
}

// fixedPieces returns the text before, between and after the verbs of a format.
// Letters that touch a verb, as in "eth%d", go with it: once it is filled in they
// are part of another word.
func fixedPieces(format string) []string {
	pieces := make([]string, 0, 4)
	start := 0
	for i := 0; i < len(format); i++ {
		if format[i] != '%' {
			continue
		}
		end := i + 1
		for end < len(format) && strings.IndexByte("+-#.*[]0123456789", format[end]) >= 0 {
			end++
		}
		if end == len(format) || !isAlphanumeric(format[end]) {
			i = end // "%%", or no verb
			continue
		}
		for i > start && isAlphanumeric(format[i-1]) {
			i--
		}
		for end < len(format) && isAlphanumeric(format[end]) {
			end++
		}
		pieces = append(pieces, format[start:i])
		start, i = end, end-1
	}
	return append(pieces, format[start:])
}

func isAlphanumeric(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
}
