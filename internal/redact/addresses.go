package redact

import (
	"regexp"
	"strings"
)

// maxUserinfo bounds the search for the @ that ends a password.
const maxUserinfo = 512

// findInURLs finds the password in scheme://user:password@host. Programs print most
// URLs when they fail to parse, so a password may hold any character unescaped.
func (s *scanner) findInURLs() {
	for from := 0; ; {
		i := strings.Index(s.text[from:], "://")
		if i < 0 {
			return
		}
		from += i + len("://")
		s.findInAuthority(from)
	}
}

func (s *scanner) findInAuthority(from int) {
	// A user's name can be an e-mail address. A bracket opens an IPv6 address.
	colon := s.skip(from, func(c byte) bool { return isVisible(c) && !isOneOf(c, `:/?#["`) })
	user, _, hasUser := strings.Cut(s.text[from:colon], "@")
	if s.at(colon) != ':' {
		// Some services take a token in place of the name.
		if hasUser && mayBeToken(user) || s.isCutAt(colon) && isRandom(user) && !strings.Contains(user, ".") {
			s.hide(from, from+len(user))
		}
		return
	}
	password := colon + 1
	rest, _, _ := strings.Cut(s.text[password:min(password+maxUserinfo, len(s.text))], "://")
	wordEnd := min(s.skip(password, isVisible), password+len(rest))
	portEnd := s.skip(password, isDigit)
	isPort := portEnd > password && portEnd-password <= len("65535") && !isAlphanumeric(s.at(portEnd))
	end := password + strings.LastIndexByte(s.text[password:wordEnd], '@')
	// Nothing is hidden unless end is past the start of the password.
	switch {
	case isPort && s.at(portEnd) == '/' && strings.ContainsAny(s.text[from:colon], ".@") || s.text[from:colon] == "localhost":
		end = password // any @ is in the path
	case end >= password: // the @ is in the same word
	case isPort && !s.isCutAt(wordEnd), s.at(password) == '%' && isPlaceholder(s.text[password:min(password+2, wordEnd)]): // a port or a verb
	case isPort && strings.Contains(s.text[from:colon], ".") && !hasUser: // a host and its port
	case strings.Contains(rest, "@") && wordEnd > password:
		end = password + strings.IndexByte(rest, '@') // it has spaces
	case s.cut && password+len(rest) == len(s.text) && wordEnd > password:
		end = len(s.text)
	case strings.HasSuffix(s.text[password:wordEnd], "..."), strings.Contains(s.text[password:wordEnd], CutMark):
		end = wordEnd // the program cut it
	}
	s.hide(password, end)
	if isRandom(user) && (hasUser || s.at(end) == '@' || s.isCutAt(end)) {
		s.hide(from, from+len(user))
	}
}

// mayBeToken reports whether the name in a URL without a password is unlike an account's.
func mayBeToken(user string) bool {
	const shortest = 14
	return isRandom(user) || len(user) >= shortest && strings.ContainsAny(user, "0123456789") && !strings.ContainsAny(user, ".%")
}

var (
	escapedURL = regexp.MustCompile(`(?i)%3A%2F%2F[\w.~-]*%3A([^\s&]*?)(%40|$)`)
	userFlag   = regexp.MustCompile(`\s(?:-u|--user)[ =][^\s:]+:(\S+)`)
)

// findInEscapedURLs finds the password in a URL that is a parameter of another.
func (s *scanner) findInEscapedURLs() {
	if !strings.Contains(s.text, "%3") {
		return
	}
	for _, at := range escapedURL.FindAllStringSubmatchIndex(s.text, -1) {
		if at[5] > at[4] || s.cut {
			s.hide(at[2], at[3])
		}
	}
}

// findInUserFlags finds the password in a command that has curl's -u user:password.
func (s *scanner) findInUserFlags() {
	if !strings.Contains(s.text, "-u") {
		return
	}
	for _, at := range userFlag.FindAllStringSubmatchIndex(s.text, -1) {
		s.hide(at[2], at[3])
	}
}

// findInDSNs finds the password in user:password@tcp(host), in user:password@host and
// in Oracle's user/password@host:port.
func (s *scanner) findInDSNs() {
	if !s.cut && !strings.Contains(s.text, "@") {
		return
	}
	for from := 0; from < len(s.text); {
		to := s.skip(from, isVisible)
		s.findInDSN(from, to)
		from = to + 1
	}
}

// findInDSN looks at the text between two spaces.
func (s *scanner) findInDSN(from, to int) {
	word, _, isURL := strings.Cut(s.text[from:to], "://")
	end := strings.LastIndexByte(word, '@')
	host := word[end+1:]
	if isCut := s.isCutAt(to) && !isURL; isCut && !strings.Contains(host, "(") {
		end = len(word) // the last @ may be yet to come
	} else if end < 0 || strings.HasPrefix(host, "sha256:") {
		return
	}
	if mysql := strings.LastIndex(word, "@tcp("); mysql >= 0 {
		end = mysql // its parameters can have an @ too
	}
	for i := 1; i < end; i++ {
		separates := word[i] == ':' || word[i] == '/' && end < len(word) && isOracleHost(host)
		// The colon after a quoted key is JSON's.
		if separates && (isNameByte(word[i-1]) || word[i-1] == '>') {
			if name := s.text[s.skipBack(from+i, isNameByte) : from+i]; end < len(word) || !isAddressOrTime(name, word[i+1:]) {
				s.hide(from+i+1, from+end)
			}
			return
		}
	}
}

func isOracleHost(host string) bool {
	_, port, _ := strings.Cut(host, ":")
	return strings.HasPrefix(host, "//") || port != "" && isDigit(port[0]) && strings.ContainsAny(port, "/:") && !strings.Contains(host, "(")
}

// isAddressOrTime reports whether what stands around a colon is a host and its port,
// a file and its line, or a time of day.
func isAddressOrTime(before, after string) bool {
	return strings.Trim(after, "0123456789:.") == "" && (strings.Contains(before, ".") || before == "localhost" || before != "" && isDigit(before[0]))
}
