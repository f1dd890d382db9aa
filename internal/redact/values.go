package redact

import (
	"encoding/base64"
	"strings"

	"github.com/probe/probe/internal/wordset"
)

var (
	// queryKeys name a credential in a query string, and mostly something else outside one.
	queryKeys = wordset.Of("key sig signature x-amz-signature x-goog-signature code session sid ticket assertion client_assertion code_verifier hmac")
	// schemes come before the credential in an Authorization header, and say what kind it is.
	schemes = wordset.Of("bearer basic digest token negotiate ntlm apikey oauth aws4-hmac-sha256")
	// ordinaryWords begin the cause in errors such as "reading password: EOF".
	ordinaryWords = wordset.Of(`a an the no not none is was must cannot can't could unable bad wrong invalid incorrect unknown empty too
		eof error failure timeout context open read write stat dial get post put parse lookup exit rpc unauthorized forbidden
		mismatch unavailable internal illegal malformed expired denied failed required missing revoked rejected refused
		canceled unexpected unsupported unset undefined ok oauth2 x509 http2 base64 pkcs8 pkcs12 asn1 argon2 s3 i/o`)
)

// findValues finds what follows the name of a credential: in key=value pairs, query
// strings, headers, JSON, XML, flags, Go's printed structs and maps, and sentences.
func (s *scanner) findValues() {
	for from := 0; from < len(s.text); {
		to := s.skip(from, isNameByte)
		if to > from {
			found := len(s.secrets)
			s.findValue(from, to)
			if len(s.secrets) > found {
				to = max(to, s.secrets[found].to-1)
			}
		}
		from = to + 1
	}
}

// findValue hides the value after the name in text[from:to], if it is a credential.
func (s *scanner) findValue(from, to int) {
	key := s.text[from:to]
	afterQuote := s.skip(to, func(c byte) bool { return isOneOf(c, `\"'`) })
	next := s.skip(afterQuote, isBlank)
	rest, inQuery := s.text[next:], isOneOf(s.at(from-1), "?&")
	switch {
	case strings.HasPrefix(rest, "="):
		value := s.skip(next, func(c byte) bool { return c == '=' })
		if next > to { // as in `password = x` and `"password" => "x"`
			value = s.skip(value, func(c byte) bool { return isBlank(c) || c == '>' })
		} else if spaced := s.skip(value, isBlank); !strings.Contains(s.text[spaced:s.skip(spaced, isVisible)], "=") {
			value = spaced
		}
		if secretOf(key) != "" || inQuery && queryKeys[strings.ToLower(key)] || s.isRandomKey(key, value) {
			s.hideValue(from, key, value)
		}
	case strings.HasPrefix(rest, ":") && !strings.HasPrefix(rest, "://"):
		value := s.skip(next+1, isBlank)
		isField := afterQuote > to && !isBlank(s.at(next+1)) || value == next+1 && !s.isPort(key, value)
		if secretOf(key) != "" && (isField || !s.isProse(key, value)) || s.isRandomKey(key, value) {
			s.hideValue(from, key, value)
		}
	case strings.HasPrefix(rest, ">") && s.at(from-1) == '<' && secretOf(key) != "":
		s.hide(next+1, s.skip(next+1, func(c byte) bool { return c != '<' }))
	case len(rest) > 3 && strings.EqualFold(rest[:3], "%3D") && secretOf(key) != "": // a query within a query
		s.hideValue(from, key, next+3)
	case afterQuote == to && next > to && rest != "":
		s.findInSentence(from, key, next)
	}
}

// findInSentence hides the word after a name and a space, if it is a credential.
func (s *scanner) findInSentence(from int, key string, value int) {
	start, end := s.valueAt(value, false)
	word, quoted := s.text[start:end], start > value && s.at(value) != '[' && s.at(value) != '{'
	isFlag := key[0] == '-' && word != "" && word[0] != '-' && !ordinaryWords[word]
	switch {
	case strings.EqualFold(key, "basic"):
		// Whole groups of base64 can be decoded wherever the text was cut.
		plain, err := base64.StdEncoding.DecodeString(word[:len(word)/4*4])
		if err == nil && strings.Contains(string(plain), ":") && !isPlainWord(word) || s.isCutAt(end) && !isPlainWord(word) {
			s.hide(start, end)
		}
	case !quoted && !isFlag && (isPlainWord(word) && !s.isCutAt(end) || start > value): // prose, or a list
	case !quoted && !isFlag && s.startsPair(value, false) && !strings.HasSuffix(word, "="): // the next pair
	case quoted && strings.EqualFold(key, "by") && strings.HasSuffix(strings.ToLower(s.text[max(from-len("identified "), 0):from]), "identified "): // SQL
		s.hide(start, end)
	default:
		secret := secretOf(key)
		if strings.EqualFold(key, "key") { // as in "API key"
			secret = secretOf(s.text[s.skipBack(max(from-1, 0), isLetter):from] + key)
		}
		// A parser's token and a Kubernetes secret have names that are worth reading.
		isPassword := strings.Contains(secret, "pass") && secret != "pass"
		isBearer, isCut := secret == "bearer", s.isCutAt(end)
		if secret != "" && (isFlag || isPassword && quoted || looksGenerated(word) || isBearer && isCut || (isBearer || isCut) && !isPlainWord(word)) {
			s.hide(start, end)
		}
	}
}

// isRandomKey reports whether something called a key is a long random text, and not
// the key of a map or a cache.
func (s *scanner) isRandomKey(key string, value int) bool {
	if len(key) < 3 || !strings.EqualFold(key[len(key)-3:], "key") {
		return false
	}
	start, end := s.valueAt(value, false)
	return isRandom(s.text[start:end])
}

// isPort reports whether a key is a host's name, as in "dial tcp auth:8080".
func (s *scanner) isPort(key string, value int) bool {
	end := s.skip(value, isDigit)
	secret := secretOf(key)
	return end > value && end-value <= len("65535") && !isAlphanumeric(s.at(end)) && key == strings.ToLower(key) &&
		(secret == "auth" || secret == "token" || secret == "secret" || secret == "jwt")
}

// isProse reports whether what follows "key: " is the rest of a sentence, which is
// how Go wraps errors.
func (s *scanner) isProse(key string, value int) bool {
	start, end := s.valueAt(value, false)
	word := s.text[start:end]
	secret := secretOf(key)
	isPassword := strings.Contains(secret, "pass")
	isHeader := isUpper(key[0]) && (secret == "authorization" || secret == "cookie") || strings.HasPrefix(strings.ToLower(key), "x-")
	switch {
	case start > value: // it is in quotes or brackets
		return false
	case ordinaryWords[strings.ToLower(word)] || s.isPort(key, value):
		return true
	case isHeader || schemes[strings.ToLower(word)] && secret == "authorization":
		return false
	case strings.HasPrefix(word, "/") || strings.HasPrefix(word, "http") && strings.Contains(word, "://"):
		return !isRandom(word)
	case len(word) <= 3 && !s.isCutAt(end) && secret != "cvv" && secret != "cvc":
		return true // a status, or a parser's token
	case !isPlainWord(word) && (isPassword || !isIdentifier(word)):
		return false
	}
	// One more word makes a sentence, unless that is the next key.
	following := s.skip(end, isBlank)
	after := s.skip(following, isLetter)
	valueFollows := isOneOf(s.at(following), `"'%0123456789`) && !isPassword
	wordFollows := after > following && s.at(after) != '=' && (s.at(after) != ':' || !isPassword)
	return s.at(end) == ':' || following > end && (valueFollows || wordFollows)
}

// hideValue hides the value of the key that starts at from.
func (s *scanner) hideValue(from int, key string, value int) {
	// ADO's connection strings have semicolons between pairs, and spaces in values.
	before := s.skipBack(from, isBlank)
	start, end := s.valueAt(value, s.at(before-1) == ';' && s.at(value-1) == '=')
	switch secret := secretOf(key); {
	case start > value: // quotes or brackets give its extent
	case strings.HasPrefix(secret, "cookie"):
		for s.at(end) == ';' && isVisible(s.at(s.skip(end+1, isBlank))) {
			end = s.skip(s.skip(end+1, isBlank), func(c byte) bool { return isVisible(c) && c != ';' })
		}
	case secret == "authorization" && isBlank(s.at(end)), schemes[strings.ToLower(s.text[start:end])] && isBlank(s.at(end)):
		credential := s.skip(end, isBlank)
		if schemes[strings.ToLower(s.text[start:end])] {
			start = credential
		}
		// Digest and AWS have a list of parameters.
		_, end = s.valueAt(credential, false)
		if strings.Contains(strings.TrimRight(s.text[credential:end], "="), "=") {
			end = s.skip(end, isInLine)
		}
	case secret == "dsn" || secret == "string":
		if strings.ContainsAny(s.text[start:end], "@=") {
			return // the other rules find the password, and leave the host
		}
	}
	s.hide(start, end)
}

// valueAt returns the extent of the value at a position, without its quotes or
// brackets. One that is never closed goes on to the end.
func (s *scanner) valueAt(from int, hasSpaces bool) (start, end int) {
	// In a text that was itself quoted, backslashes come before each quote.
	quote := s.skip(from, func(c byte) bool { return c == '\\' })
	switch c := s.at(quote); {
	case isOneOf(c, "\"'`"):
		return quote + 1, s.closingQuote(quote+1, c, quote-from)
	case quote == from && (c == '[' || c == '{'):
		return from + 1, s.closingBracket(from+1, c)
	}
	for end = from; end < len(s.text); end++ {
		c := s.text[end]
		if !isVisible(c) && (!hasSpaces || c != ' ') || isOneOf(c, "&;,") && s.startsPair(end+1, hasSpaces) ||
			c == '"' && isOneOf(s.at(end+1), ",}]:") && !isAlphanumeric(s.at(end+2)) || hasSpaces && strings.HasPrefix(s.text[end:], ": ") {
			break
		}
	}
	for end > from && !s.isCutAt(end) && !isPlaceholder(s.text[from:end]) && isOneOf(s.text[end-1], `:;,.)]}"'\`) {
		end--
	}
	return from, end
}

// startsPair reports whether a key and an equals sign come next. ADO has keys of
// several words, such as "User Id".
func (s *scanner) startsPair(from int, hasSpaces bool) bool {
	const longestKey = 40
	from = s.skip(from, isBlank)
	hasSpaces = hasSpaces || isUpper(s.at(from))
	for i := from; i < from+longestKey; i++ {
		if c := s.at(i); !isNameByte(c) && (c != ' ' || !hasSpaces) {
			return c == '=' && i > from && isAlphanumeric(s.at(i-1))
		}
	}
	return false
}

func (s *scanner) closingQuote(from int, quote byte, escapes int) int {
	for i := from; i < len(s.text); i++ {
		if s.text[i] != quote {
			continue
		}
		backslashes := i - max(s.skipBack(i, func(c byte) bool { return c == '\\' }), from)
		if escapes == 0 && s.at(i+1) == quote && backslashes%2 == 0 {
			i++ // SQL and ADO double a quote to escape it
		} else if backslashes%(2*escapes+2) == escapes {
			return i - escapes
		}
	}
	return len(s.text)
}

func (s *scanner) closingBracket(from int, opening byte) int {
	closing := map[byte]byte{'[': ']', '{': '}'}[opening]
	for i, depth := from, 1; i < len(s.text); i++ {
		if s.text[i] == opening {
			depth++
		} else if s.text[i] == closing && !isAlphanumeric(s.at(i+1)) && (depth > 1 || s.at(i+1) != closing || !isAlphanumeric(s.at(i+2))) {
			depth--
			if depth == 0 {
				return i
			}
		}
	}
	return len(s.text)
}

// isIdentifier reports whether a word could be a name in code, or an acronym.
func isIdentifier(word string) bool {
	capitals := 0
	for i := range len(word) {
		if c := word[i]; isUpper(c) {
			capitals++
		} else if !isLower(c) && c != '.' && c != '_' {
			return false
		}
	}
	return capitals <= len("HTTPS") && (capitals == len(word) || 4*capitals <= len(word))
}

// isPlainWord reports whether a word could be one of a sentence.
func isPlainWord(word string) bool {
	const longest = 20
	for i := range len(word) {
		if c := word[i]; !isLower(c) && (i > 0 || !isUpper(c)) && !isOneOf(c, "/'") {
			return false
		}
	}
	return len(word) <= longest
}
