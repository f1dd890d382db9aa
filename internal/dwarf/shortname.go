package dwarf

import (
	"regexp"
	"strings"
)

// Abbreviate writes [...] for the type arguments of each generic function that a text
// names, as Go's tracebacks do. The linker spells a struct's shape out field by field,
// which can take hundreds of characters. Other brackets stay, and so do type arguments
// as plain as [int].
func Abbreviate(text string) string {
	var out strings.Builder
	copied := 0
	for i := 1; i < len(text); i++ {
		if text[i] != '[' || !endsQualifiedName(text[max(copied, i-maxLookBack):i]) {
			continue
		}
		length := bracketsLength(text[i:])
		if length == 0 {
			break
		}
		if arguments := text[i : i+length]; strings.Contains(arguments, "go.shape.") || strings.ContainsAny(arguments, "{/") {
			out.WriteString(text[copied:i] + "[...]")
			copied = i + length
		}
		i += length - 1
	}
	if copied == 0 {
		return text
	}
	return out.String() + text[copied:]
}

// maxLookBack bounds the identifier before a bracket, and with it the time that a
// hostile name takes.
const maxLookBack = 256

var qualifiedEnd = regexp.MustCompile(`\.(\(\*?)?[\pL\pN_]+$`)

// endsQualifiedName reports whether text ends as in "pkg.Name" or "pkg.(*Name".
func endsQualifiedName(text string) bool {
	return qualifiedEnd.MatchString(text[max(strings.LastIndexByte(text, '.'), 0):])
}

// bracketsLength returns the length of the brackets with which text begins, or 0 if they
// are not closed.
func bracketsLength(text string) int {
	depth, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quoted && c == '\\':
			i++
		case c == '"': // a struct tag, which can hold any bracket
			quoted = !quoted
		case quoted:
		case c == '[':
			depth++
		case c == ']':
			depth--
			if depth == 0 {
				return i + 1
			}
		}
	}
	return 0
}

// ShortName returns a linker name as a person reads it: abbreviated, and without the
// directories of its import path.
func ShortName(function string) string {
	function = Abbreviate(function)
	path, _, _ := strings.Cut(function, "[")
	// Other languages' names have no import path. A generated function such as
	// "type:.eq.a/b.T" is kept whole too, or it would read as the type itself.
	if path == "" || strings.ContainsAny(path, ": ") || strings.HasPrefix(path, "type..") {
		return function
	}
	slash := strings.LastIndexByte(path, '/')
	if slash > 0 && majorVersion.MatchString(path[slash+1:]) {
		slash = strings.LastIndexByte(path[:slash], '/')
	}
	return function[slash+1:]
}

// majorVersion matches an import path's last element that names no package.
var majorVersion = regexp.MustCompile(`^v\d+\.`)
