package redact

import (
	"slices"
	"strings"

	"github.com/probe/probe/internal/wordset"
)

var (
	// secretEndings match the end of a word, or two words in a row, so that
	// "dbpassword", "apiKey" and "API_KEY" count and "tokenizer" does not.
	secretEndings = []string{
		"password", "passwd", "passphrase", "passcode", "secret", "token", "credential", "authorization", "cookie",
		"apikey", "privatekey", "privkey", "accesskey", "signingkey", "encryptionkey", "masterkey", "sessionkey",
		"hmackey", "sessionid", "cardnumber", "creditcard", "connectionstring", "accountkey", "secretkey", "sharedkey",
		"licensekey", "subscriptionkey", "appkey", "authkey", "sessid", "requirepass", "masterauth", "accesssignature",
	}
	// secretWords are too short to be recognised at the end of another word.
	secretWords = wordset.Of("auth bearer cred cvc cvv dsn jwt otp pass pin priv psk pw pwd ssn")
	// qualifiers can follow the secret word of a key whose value is still the secret.
	// Other words, as in "token_type" and "password_file", make it a fact about one.
	qualifiers = wordset.Of("key base hash confirm confirmation value string str text data header old new raw plain hex b pem json")
)

// Name reports whether any word of an identifier suggests a value that must not be shown.
func Name(identifier string) bool {
	previous := ""
	for _, word := range wordsOf(identifier) {
		if isSecretWord(previous, word) || isSecretWord(previous, strings.TrimSuffix(word, "s")) {
			return true
		}
		previous = word
	}
	return false
}

// Key reports whether a text is the name of a setting, a flag or a header whose
// value is a credential.
func Key(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r > 'z' || !isNameByte(byte(r)) }) && secretOf(text) != ""
}

// secretOf returns the word by which a key names a credential, in lower case, or "".
func secretOf(key string) string {
	words := wordsOf(key)
	for i, word := range slices.Backward(words) {
		previous := ""
		if i > 0 {
			previous = words[i-1]
		}
		// Most plurals count something, as "max_tokens" does.
		if isSecretWord(previous, word) || word == "credentials" || word == "creds" || word == "cookies" {
			return word
		} else if !qualifiers[word] {
			break
		}
	}
	return ""
}

func isSecretWord(previous, word string) bool {
	return secretWords[word] || slices.ContainsFunc(secretEndings, func(ending string) bool {
		start, spansBoth := strings.CutSuffix(ending, word)
		return strings.HasSuffix(word, ending) || word != "" && spansBoth && strings.HasSuffix(previous, start)
	})
}

// wordsOf splits an identifier into words in lower case. Where an acronym meets
// lower case it gives both readings, as in "JWTSigner" and "JWTs".
func wordsOf(identifier string) (words []string) {
	s := scanner{text: identifier}
	for from := 0; from < len(identifier); {
		capitals := s.skip(from, isUpper)
		to := s.skip(capitals, isLower)
		word := strings.ToLower(identifier[from:to])
		if last := capitals - from - 1; last > 0 && to > capitals {
			words = append(words, word[:last], word[last:])
		}
		if word != "" {
			words = append(words, word)
		}
		from = max(to, from+1)
	}
	return words
}
