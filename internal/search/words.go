package search

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/blevesearch/snowballstem"
	"github.com/blevesearch/snowballstem/english"

	"github.com/probe/probe/internal/wordset"
)

// maxWordBytes leaves out hashes and encoded data.
const maxWordBytes = 40

type runeClass uint8

const (
	separator runeClass = iota
	digit
	lower // also letters without case
	upper
	ideograph // of a script that puts no spaces between words
)

func classAt(text string, i int) (class runeClass, size int) {
	if i >= len(text) {
		return separator, 0
	}
	switch c := text[i]; {
	case 'a' <= c && c <= 'z':
		return lower, 1
	case 'A' <= c && c <= 'Z':
		return upper, 1
	case '0' <= c && c <= '9':
		return digit, 1
	case c < utf8.RuneSelf:
		return separator, 1
	}
	switch r, size := utf8.DecodeRuneInString(text[i:]); {
	case unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai):
		return ideograph, size
	case unicode.IsUpper(r):
		return upper, size
	case unicode.IsLetter(r), unicode.IsMark(r):
		return lower, size
	default:
		return separator, size
	}
}

// words yields each word of identifiers, paths or prose, and where it starts.
// "ServeHTTP", "serve_http" and "serve http" all have two. Digits stay with
// the letters before them, as in sha256.
func words(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		start, previous := 0, separator
		for i := 0; ; {
			class, size := classAt(text, i)
			if previous == separator {
				start = i
			} else if endsWord(previous, class, text[i+size:]) {
				if !yield(start, text[start:i]) {
					return
				}
				start = i
			}
			if size == 0 {
				return
			}
			previous, i = class, i+size
		}
	}
}

// endsWord reports whether a word ends between two runes, which rest follows.
func endsWord(before, after runeClass, rest string) bool {
	switch {
	case after == separator, after == ideograph, before == ideograph:
		return true
	case after != upper:
		return false
	case before != upper:
		return true
	}
	// In a run of capitals the last belongs to the next word (HTTPServer),
	// except before a plural or a version (IDs, IPv4).
	next, size := classAt(rest, 0)
	second, _ := classAt(rest, size)
	return next == lower && (second == lower || rest[0] != 's' && rest[0] != 'v')
}

// stem returns the term under which a lower-case word is indexed.
func stem(word string) string {
	if base, ok := irregular[word]; ok {
		word = base
	}
	if len(word) <= 3 {
		if len(word) == 3 && word[2] == 's' && isShortNoun[word[:2]] {
			return word[:2]
		}
		return word
	}
	env := snowballstem.NewEnv(word)
	english.Stem(env)
	return env.Current()
}

func isNumber(word string) bool { return word[0] >= '0' && word[0] <= '9' }

var (
	// isStop holds the words that count only as part of a name or a message.
	isStop = wordset.Of(`a about also am an and any are as at be because been being but by can cannot could did didn
		do does doesn doing don during each ever for from had has have he her here his how i if in into is isn it
		its itself just may me might must my no nobody not of on onto or our s shall she should so some such t than that the
		their them then there these they this those through to too us very was we were what when where whether
		which while who whom whose why will with won would you your`)

	// isVague holds the stems that say little of what a function is about.
	isVague = wordset.Of(`code end find func function get give go handl happen keep like logic look make method never
		one onli other out perform process put run say seem still take tell thing turn up use way work`)

	isShortNoun = wordset.Of("db fd fn id ip op tx vm")

	irregular = map[string]string{
		"began": "begin", "begun": "begin", "bought": "buy", "broke": "break", "broken": "break", "built": "build",
		"caught": "catch", "children": "child", "chose": "choose", "chosen": "choose", "found": "find",
		"froze": "freeze", "frozen": "freeze", "gave": "give", "given": "give", "got": "get", "grew": "grow",
		"grown": "grow", "growth": "grow", "held": "hold", "hidden": "hide", "hung": "hang", "indices": "index",
		"kept": "keep", "lost": "lose", "made": "make", "paid": "pay", "ran": "run", "sent": "send",
		"shown": "show", "slept": "sleep", "sold": "sell", "taken": "take", "took": "take", "woke": "wake",
		"written": "write", "wrote": "write", "added": "add", "adding": "add",
	}
)

// splitCompound cuts a word such as "readdeadline" into the likeliest two or
// three words. cost gives how unlikely a word is, and false if it is unknown.
func splitCompound(word string, cost func(string) (float64, bool)) []string {
	parts, _ := splitInto(word, 3, cost)
	return parts
}

func splitInto(word string, most int, cost func(string) (float64, bool)) (best []string, least float64) {
	const minPart = 2
	for cut := minPart; cut <= len(word)-minPart; cut++ {
		head, ok := cost(word[:cut])
		if !ok {
			continue
		}
		if tail, ok := cost(word[cut:]); ok && (best == nil || head+tail < least) {
			best, least = []string{word[:cut], word[cut:]}, head+tail
		}
		if most > 2 {
			if rest, tail := splitInto(word[cut:], most-1, cost); rest != nil && (best == nil || head+tail < least) {
				best, least = append([]string{word[:cut]}, rest...), head+tail
			}
		}
	}
	return best, least
}

// oneEditApart reports whether a and b differ by one byte changed, added or
// dropped, or by two neighbours swapped.
func oneEditApart(a, b string) bool {
	if len(a) > len(b) {
		a, b = b, a
	}
	if len(b)-len(a) > 1 {
		return false
	}
	i := 0
	for i < len(a) && a[i] == b[i] {
		i++
	}
	switch {
	case len(a) < len(b):
		return a[i:] == b[i+1:]
	case i == len(a):
		return false
	default:
		return a[i+1:] == b[i+1:] || a[i] == b[i+1] && a[i+1] == b[i] && a[i+2:] == b[i+2:]
	}
}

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
