package dwarf

import (
	"go/token"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Name is the linker's name of a Go function, taken apart.
type Name struct {
	Package  string // the import path; empty for C and for the compiler's own functions
	Receiver string // without star or brackets
	Base     string // the declared function or method
	Closure  string // what was generated from it: "func1.2", "gowrap1", "range1", "fm"
	Generic  bool
}

// InRuntime reports whether n belongs to Go's runtime or to one of its internal packages.
func (n Name) InRuntime() bool {
	return n.Package == "runtime" || strings.HasPrefix(n.Package, "runtime/internal/") || strings.HasPrefix(n.Package, "internal/runtime/")
}

// Exported reports whether n is a declared function or method whose own name is
// exported.
func (n Name) Exported() bool {
	return n.Package != "" && n.Closure == "" && token.IsExported(n.Base)
}

// ParseName takes a linker name apart. One form is ambiguous: since Go 1.21 a
// closure of G, inlined into F, is "p.F.G.func1", which reads as a closure of
// the method G of type F.
func ParseName(linker string) Name {
	if isSynthetic(linker) {
		return Name{Base: linker}
	}
	plain := WithoutBrackets(linker)
	// The linker escapes dots after the last slash of an import path.
	start := strings.LastIndexByte(plain, '/') + 1
	dot := strings.IndexByte(plain[start:], '.')
	if dot <= 0 || start+dot == len(plain)-1 {
		return Name{Base: linker}
	}
	n := Name{Package: plain[:start+dot], Generic: plain != linker}
	if path, err := url.PathUnescape(n.Package); err == nil {
		n.Package = path
	}
	rest := plain[start+dot+1:]
	first, after := cutElement(rest)
	second, _ := cutElement(after)
	switch {
	case strings.HasPrefix(first, "("):
		n.Receiver, rest = strings.Trim(first, "(*)"), after
	case first == "init" && isNumber(second): // one of a package's init functions
		n.Base = first + "." + second
		_, n.Closure = cutElement(after)
		return n
	case first == "init", first == "main" && n.Package == "main":
		// Neither can be a type.
	case second != "" && second[0] != '(' && rest[len(first)] == '.' && !isClosure(second):
		n.Receiver, rest = first, after
	}
	n.Base, n.Closure = cutElement(rest)
	n.Closure = strings.TrimPrefix(n.Closure, ".") // "glob..func1", up to Go 1.20
	return n
}

// cutElement splits at the first dot, or at the hyphen of "-fm" or "-range1".
func cutElement(s string) (element, rest string) {
	if i := strings.IndexAny(s, ".-"); i >= 0 {
		return s[:i], s[i+1:]
	}
	return s, ""
}

func isNumber(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }

func isClosure(element string) bool {
	for _, prefix := range []string{"func", "gowrap", "deferwrap", ""} {
		if number, ok := strings.CutPrefix(element, prefix); ok && isNumber(number) {
			return true
		}
	}
	return false
}

// isSynthetic recognises the functions of no package: those that compare and
// hash types, and methods of unnamed types. Go 1.20 brought the colons.
func isSynthetic(linker string) bool {
	for _, prefix := range []string{"type:", "go:", "type..", "go.(", "go.struct {", "go.interface {"} {
		if strings.HasPrefix(linker, prefix) {
			return true
		}
	}
	return false
}

// WithoutBrackets removes type arguments from a linker name, so that all the
// instances of a generic function have the name of its declaration.
func WithoutBrackets(linker string) string {
	if !strings.Contains(linker, "[") || isSynthetic(linker) {
		return linker
	}
	var plain strings.Builder
	plain.Grow(len(linker))
	rest := linker
	for i := strings.IndexByte(rest, '['); i >= 0; i = strings.IndexByte(rest, '[') {
		length := bracketsLength(rest[i:])
		if length == 0 {
			return linker
		}
		plain.WriteString(rest[:i])
		rest = rest[i+length:]
	}
	plain.WriteString(rest)
	return plain.String()
}

// standardRoots are the first elements of the standard library's import paths. That
// an element has no dot is not enough, since a module may be called "shop".
var standardRoots = strings.Fields(`archive bufio bytes cmp compress container context crypto database debug embed
	encoding errors expvar flag fmt go hash html image index internal io iter log maps math mime net os path plugin
	reflect regexp runtime simd slices sort strconv strings structs sync syscall testing text time unicode unique
	unsafe uuid vendor weak`)

// IsStandard reports whether an import path belongs to Go's standard library.
func IsStandard(importPath string) bool {
	root, _, _ := strings.Cut(importPath, "/")
	return slices.Contains(standardRoots, root)
}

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
