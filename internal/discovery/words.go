package discovery

import (
	"strings"
	"unicode"
)

// splitWords cuts identifiers, paths and prose into lower-case words:
// "ServeHTTP", "serve_http" and "serve http" all give serve and http. Digits
// stay with the letters before them, as in sha256.
func splitWords(text string) []string {
	var words []string
	for field := range strings.FieldsFuncSeq(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		runes, start := []rune(field), 0
		for i := 1; i <= len(runes); i++ {
			if i == len(runes) || startsWord(runes, i) {
				words = append(words, strings.ToLower(string(runes[start:i])))
				start = i
			}
		}
	}
	return words
}

// startsWord reports whether runes[i], which is not the first, begins a word.
func startsWord(runes []rune, i int) bool {
	if !unicode.IsUpper(runes[i]) {
		return false
	}
	if !unicode.IsUpper(runes[i-1]) {
		return true
	}
	// In a run of capitals the last belongs to the next word (HTTPServer),
	// except before a plural or a version (IDs, IPv4).
	return i+2 < len(runes) && unicode.IsLower(runes[i+1]) && unicode.IsLower(runes[i+2]) ||
		i+1 < len(runes) && unicode.IsLower(runes[i+1]) && runes[i+1] != 's' && runes[i+1] != 'v'
}
