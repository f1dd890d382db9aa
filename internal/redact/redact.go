// Package redact masks the credentials in text that comes from a target. It is
// called where such text enters probe, so that nothing stores or shows one later.
package redact

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
)

const (
	// Mask takes the place of a credential.
	Mask = "<redacted>"
	// CutMark ends a text that is only the start of a longer one.
	CutMark = "…"
)

// Text masks the credentials in a text, and leaves the rest as it is. If the text
// ends in CutMark, what may be the start of a credential is masked too.
func Text(text string) string {
	if start, cut := strings.CutSuffix(text, CutMark); cut {
		return Start(start) + CutMark
	}
	return mask(text, false)
}

// Start is Text for the first bytes of a longer text.
func Start(text string) string { return mask(text, true) }

// Command returns a command line as one text, without its credentials.
func Command(args []string) string {
	const longestArgument = 4096
	shown := make([]string, len(args))
	for i, arg := range args {
		program, previous := path.Base(args[0]), args[max(i-1, 0)]
		key, _, isPair := strings.Cut(arg, "=")
		user, _, hasPassword := strings.Cut(arg, ":")
		switch {
		case strings.HasPrefix(previous, "-") && !strings.HasPrefix(arg, "-") && (Key(previous) || previous == "-a" && program == "redis-cli"):
			arg = Mask
		case isPair && Key(key): // the value is the whole rest, whatever is in it
			arg = key + "=" + Mask
		case hasPassword && (previous == "-u" || previous == "--user"):
			arg = user + ":" + Mask
		case len(arg) > 2 && strings.HasPrefix(arg, "-p") && (strings.HasPrefix(program, "mysql") || strings.HasPrefix(program, "mariadb")):
			arg = "-p" + Mask
		}
		if len(arg) > longestArgument {
			arg = arg[:longestArgument] + CutMark
		}
		shown[i] = Text(arg)
	}
	return strings.Join(shown, " ")
}

// Constants masks, among the string constants of one function in the order of its code,
// those that are a credential and nothing else: a random word, or one with digits that
// stands beside the name of a credential, or near a format that has a place for one.
func Constants(constants []string) {
	isKey := func(i int) bool { return i >= 0 && i < len(constants) && Key(constants[i]) }
	const arguments = 4 // how far a format's constant arguments can be from it
	isArgument := func(i int) bool {
		return slices.ContainsFunc(constants[max(i-arguments, 0):min(i+arguments+1, len(constants))], formatsCredential)
	}
	for i, c := range constants {
		if strings.ContainsAny(c, " \n%:") || !strings.ContainsAny(c, "0123456789") || strings.HasPrefix(c, "/") || strings.Contains(c, Mask) {
			continue
		}
		isValue := strings.ContainsAny(c, "abcdefghijklmnopqrstuvwxyz") && !ordinaryWords[c] && !strings.ContainsAny(c, "./") && !Key(c)
		if isRandom(c) && !strings.Contains(c, ".") || isValue && (isKey(i-1) || isKey(i+1) || isArgument(i)) {
			constants[i] = Mask
		}
	}
}

// formatsCredential reports whether one of a format's verbs stands where a credential would.
func formatsCredential(format string) bool {
	filled := strings.NewReplacer("%s", "a1b2c3", "%v", "a1b2c3", "%q", "a1b2c3").Replace(format)
	return filled != format && strings.Count(Text(filled), Mask) > strings.Count(format, Mask)
}

// A scanner finds the credentials in one text.
type scanner struct {
	text    string
	cut     bool // the text is only the start of a longer one
	secrets []extent
}

type extent struct{ from, to int }

func mask(text string, cut bool) string {
	s := scanner{text: text, cut: cut}
	s.findInURLs()
	s.findInEscapedURLs()
	s.findInUserFlags()
	s.findInDSNs()
	s.findValues()
	s.findTokens()
	if len(s.secrets) == 0 {
		return text
	}
	slices.SortFunc(s.secrets, func(a, b extent) int { return cmp.Compare(a.from, b.from) })
	var masked strings.Builder
	done := 0
	for i, secret := range s.secrets {
		if i == 0 || secret.from > done {
			masked.WriteString(text[done:secret.from] + Mask)
		}
		done = max(done, secret.to)
	}
	return masked.String() + text[done:]
}

// hide marks text[from:to] for masking, unless it is only a placeholder.
func (s *scanner) hide(from, to int) {
	if from < to && !isPlaceholder(s.text[from:to]) {
		s.secrets = append(s.secrets, extent{from, to})
	}
}

var onlyVerbs = regexp.MustCompile(`^(%[+#.*\[\]\d]*[svqwdxT][^\w%]?)+$`)

// isPlaceholder reports whether a value is the verb of a format, the name of a
// variable, or a mask. Search matches a log line to its format by the verbs.
func isPlaceholder(value string) bool {
	switch value {
	case Mask, "{}", "[]", "?", "<nil>", "nil", "null", "true", "false":
		return true
	}
	if strings.HasPrefix(value, "%") && onlyVerbs.MatchString(value) {
		return true
	}
	name, isVariable := strings.CutPrefix(value, "${")
	return strings.Trim(value, "*") == "" || isVariable && strings.IndexByte(name, '}') == len(name)-1 && name != "" ||
		len(value) == 2 && value[0] == '$' && isDigit(value[1])
}

// skip returns the first position from i on whose byte does not match.
func (s *scanner) skip(i int, matches func(byte) bool) int {
	for i < len(s.text) && matches(s.text[i]) {
		i++
	}
	return i
}

// skipBack returns the start of the run of matching bytes that ends before i.
func (s *scanner) skipBack(i int, matches func(byte) bool) int {
	for i > 0 && matches(s.text[i-1]) {
		i--
	}
	return i
}

// at returns the byte at a position, or zero outside the text.
func (s *scanner) at(i int) byte {
	if i < 0 || i >= len(s.text) {
		return 0
	}
	return s.text[i]
}

// isCutAt reports whether a position is where a longer text was cut off.
func (s *scanner) isCutAt(i int) bool { return s.cut && i == len(s.text) }

func isDigit(c byte) bool        { return '0' <= c && c <= '9' }
func isUpper(c byte) bool        { return 'A' <= c && c <= 'Z' }
func isLower(c byte) bool        { return 'a' <= c && c <= 'z' }
func isLetter(c byte) bool       { return isLower(c) || isUpper(c) }
func isAlphanumeric(c byte) bool { return isLetter(c) || isDigit(c) }
func isNameByte(c byte) bool     { return isAlphanumeric(c) || c == '_' || c == '-' || c == '.' }
func isBlank(c byte) bool        { return c == ' ' || c == '\t' }
func isVisible(c byte) bool      { return c > ' ' }
func isInLine(c byte) bool       { return c >= ' ' || c == '\t' }
func isOneOf(c byte, set string) bool {
	return strings.IndexByte(set, c) >= 0
}
