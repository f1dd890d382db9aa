package redact

import "strings"

// tokenPrefixes begin the credentials of well-known services, and JSON web tokens.
var tokenPrefixes = func() (byFirstByte [256][]string) {
	for prefix := range strings.FieldsSeq(`eyJ AKIA ASIA AIza ya29. GOCSPX- ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- glrt- glsa_ glc_
		xoxa- xoxb- xoxp- xoxr- xoxs- xoxe- xapp- sk- sk_live_ sk_test_ rk_live_ rk_test_ whsec_ npm_ pypi- hf_ SG. hvs. hvb.
		dop_v1_ dckr_pat_ shpat_ shpss_ sq0atp- sq0csp- AGE-SECRET-KEY- $2a$ $2b$ $2y$
		hooks.slack.com/services/ discord.com/api/webhooks/ api.telegram.org/bot`) {
		byFirstByte[prefix[0]] = append(byFirstByte[prefix[0]], prefix)
	}
	return byFirstByte
}()

// minTokenBytes is what follows the prefix in the shortest of those, an AWS key's ID.
const minTokenBytes = 16

// findTokens finds the credentials that are recognised by their shape alone. The prefix
// stays, since it says whose the credential is.
func (s *scanner) findTokens() {
	for i := 0; i < len(s.text); i++ {
		// An escape such as %20 or \n ends a word too.
		if isAlphanumeric(s.at(i-1)) && s.at(i-3) != '%' && s.at(i-2) != '\\' {
			continue
		}
		for _, prefix := range tokenPrefixes[s.text[i]] {
			if !strings.HasPrefix(s.text[i:], prefix) {
				continue
			}
			from := i + len(prefix)
			to := s.skip(from, func(c byte) bool { return isNameByte(c) || isOneOf(c, "+/=$") || c == ':' && prefix[0] == 'a' })
			body := strings.TrimRight(s.text[from:to], ".")
			isShortened := s.isCutAt(to) || strings.HasSuffix(s.text[from:to], "...") || strings.HasPrefix(s.text[to:], CutMark)
			// Names such as npm_config_registry have neither digits nor capitals.
			if isShortened || len(body) >= minTokenBytes && (strings.ContainsAny(body, "0123456789") || body != strings.ToLower(body) || !strings.ContainsAny(body, "_-.")) {
				s.hide(from, from+len(body))
			}
			i = to - 1
			break
		}
	}
	s.findPrivateKeys()
}

// findPrivateKeys finds the bodies of keys in PEM.
func (s *scanner) findPrivateKeys() {
	for from := 0; ; {
		i := strings.Index(s.text[from:], "PRIVATE KEY")
		if i < 0 {
			return
		}
		label := s.skipBack(from+i, func(c byte) bool { return isUpper(c) && c != 'K' || c == ' ' })
		dashes := s.skip(from+i, func(c byte) bool { return isUpper(c) || c == ' ' })
		from = s.skip(dashes, func(c byte) bool { return c == '-' })
		if from > dashes && strings.HasPrefix(s.text[label:], "BEGIN ") {
			body, _, _ := strings.Cut(s.text[from:], "-----END")
			if strings.TrimSpace(body) != "" {
				s.hide(from, from+len(body))
			}
			from += len(body)
		}
	}
}

// looksGenerated reports whether a word has both letters and digits, as no word of a
// sentence has, and is too long to be a name such as "v2" or "sha256".
func looksGenerated(word string) bool {
	const shortest = 7
	return len(word) >= shortest && strings.ContainsAny(word, "0123456789") && strings.ToLower(word) != strings.ToUpper(word) &&
		word[0] != '/' && !strings.Contains(word, "://") || isRandom(word)
}

// isRandom reports whether a word has a long run in which letters, capitals and digits
// change places more often than in a name. Random hex and base64 change at about 45% of
// their characters, and camel case at under 25%.
func isRandom(word string) bool {
	const shortest, changesPct = 16, 30
	length, changed := 0, 0
	for i := range len(word) {
		c := word[i]
		length++
		if !isAlphanumeric(c) && c != '+' && c != '/' {
			length, changed = 0, 0
		} else if length > 1 && (isDigit(c) != isDigit(word[i-1]) || isUpper(c) && isLower(word[i-1])) {
			changed++
		}
		if length >= shortest && 100*changed >= changesPct*length {
			return true
		}
	}
	return false
}
