package goruntime

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// secretEndings match the end of a word, or two words in a row, so that
	// "dbpassword", "apiKey" and "API_KEY" count and "tokenizer" does not.
	secretEndings = []string{
		"password", "passwd", "passphrase", "passcode", "secret", "token", "credential", "authorization", "cookie",
		"apikey", "privatekey", "privkey", "accesskey", "signingkey", "encryptionkey", "masterkey", "sessionkey",
		"hmackey", "sessionid", "cardnumber", "creditcard", "connectionstring",
	}
	// secretWords are too short to be told at the end of another word.
	secretWords = []string{"auth", "bearer", "cred", "cvc", "cvv", "dsn", "jwt", "otp", "pass", "pin", "priv", "pw", "pwd", "ssn"}

	// identifierWord takes an acronym together with the capital that starts the
	// next word, which wordsOf gives back.
	identifierWord = regexp.MustCompile(`[A-Z]*[a-z]+|[A-Z]+`)
	typeQualifier  = regexp.MustCompile(`[\w./~%-]+\.`)
)

// looksSecret reports whether an identifier suggests a value that must not be shown.
func looksSecret(identifier string) bool {
	previous := ""
	for _, word := range wordsOf(identifier) {
		for _, form := range []string{word, strings.TrimSuffix(word, "s")} {
			ends := func(ending string) bool { return strings.HasSuffix(previous+form, ending) }
			if slices.Contains(secretWords, form) || slices.ContainsFunc(secretEndings, ends) {
				return true
			}
		}
		previous = word
	}
	return false
}

// isSecretType is looksSecret for the name of a type, without its packages. A
// struct without a name is judged field by field, and a func shows nothing.
func isSecretType(name string) bool {
	return !strings.Contains(name, "struct {") && !strings.HasPrefix(name, "func(") && looksSecret(typeQualifier.ReplaceAllString(name, ""))
}

// wordsOf splits an identifier into words in lower case. Where an acronym meets
// lower case it gives both readings, as in "JWTSigner" and "JWTs".
func wordsOf(identifier string) []string {
	var words []string
	for _, word := range identifierWord.FindAllString(identifier, -1) {
		lower := strings.ToLower(word)
		if i := strings.IndexFunc(word, func(r rune) bool { return r >= 'a' }); i > 1 {
			words = append(words, lower[:i-1], lower[i-1:])
		}
		words = append(words, lower)
	}
	return words
}
