package search

import "strings"

// Keyword is a word that can mean something by itself.
type Keyword struct {
	Word string // in lower case
	Stem string // the same for its other forms
}

// Keywords returns those of a name, a path or a sentence, in order.
func Keywords(text string) (keywords []Keyword) {
	for _, word := range words(text) {
		word = strings.ToLower(word)
		if !isStop[word] {
			keywords = append(keywords, Keyword{word, stem(word)})
		}
	}
	return keywords
}
