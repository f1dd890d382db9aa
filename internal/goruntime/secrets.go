package goruntime

import (
	"regexp"
	"strings"

	"github.com/probe/probe/internal/redact"
)

var typeQualifier = regexp.MustCompile(`[\w./~%-]+\.`)

// isSecretType is redact.Name for the name of a type, without its packages. A
// struct without a name is judged field by field, and a func shows nothing.
func isSecretType(name string) bool {
	return !strings.Contains(name, "struct {") && !strings.HasPrefix(name, "func(") && redact.Name(typeQualifier.ReplaceAllString(name, ""))
}

// masked takes the captured start of a text, and the whole text's length. It returns that
// start without its credentials, and cutMark if there is more. All of a target's text passes here.
func masked(start []byte, length uint64) (text, mark string) {
	if uint64(len(start)) < length {
		return redact.Start(string(wholeRunes(start))), cutMark
	}
	return redact.Text(string(start[:length])), ""
}

// namesSecret reports whether a rendered value is the name of a credential. The next value
// is then that credential, as in Set("Authorization", value) or a command's arguments.
func namesSecret(rendered string) bool {
	name, isText := strings.CutPrefix(rendered, `"`)
	return isText && redact.Key(strings.TrimSuffix(name, `"`))
}
