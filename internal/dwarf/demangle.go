package dwarf

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/ianlancetaylor/demangle"
)

const (
	maxMangledSize   = 16 << 10
	maxDemangledBits = 10 // a name is cut at 1 KiB
)

// cloneSuffixes are what compilers append to a copy or a piece of a function.
var cloneSuffixes = []string{"cold", "part", "isra", "constprop", "lto_priv", "localalias", "clone", "specialized", "__uniq", "__part"}

// NativeName returns the name that a C, C++ or Rust symbol is shown by. It is
// qualified, and has no parameters, return type, type arguments, hash or suffix
// of a compiler's copy. What cannot be demangled stays as it is.
func NativeName(symbol string) string {
	name, _ := cutCloneSuffixes(symbol)
	if !isMangled(name) || len(name) > maxMangledSize || isSlowToDemangle(name) {
		return name
	}
	return demangled(name)
}

var appliedParameter = regexp.MustCompile(`[TS][0-9A-Z]*_I`)

// isSlowToDemangle reports whether a symbol may nest many conversions ("cv") to a
// template parameter with arguments. Each is ambiguous, and the library parses it
// both ways, which doubles the time.
func isSlowToDemangle(symbol string) bool {
	const most = 5
	return strings.HasPrefix(symbol, "_Z") && strings.Count(symbol, "cv") > most && len(appliedParameter.FindAllStringIndex(symbol, most+1)) > most
}

func isMangled(symbol string) bool {
	return strings.HasPrefix(symbol, "_Z") || strings.HasPrefix(symbol, "_R")
}

// cutCloneSuffixes removes cloneSuffixes and their numbers. It also reports whether
// the symbol is a fragment, as FuncFragment defines it.
func cutCloneSuffixes(symbol string) (name string, fragment bool) {
	name = symbol
	for {
		dot := strings.LastIndexByte(name, '.')
		if dot <= 0 {
			return name, fragment
		}
		switch rest, suffix := name[:dot], name[dot+1:]; {
		case len(rest) > len(".llvm") && strings.HasSuffix(rest, ".llvm"): // a hash follows
			name = strings.TrimSuffix(rest, ".llvm")
		case suffix == "cold" && len(name) < len(symbol) && isNumber(symbol[len(name)+1:]):
			name = rest // LLVM's f.cold.1 is called, unlike GCC's f.cold, so it is no fragment
		case isNumber(suffix) || slices.Contains(cloneSuffixes, suffix):
			name, fragment = rest, fragment || suffix == "cold" || suffix == "__part"
		default:
			return name, fragment
		}
	}
}

func demangled(symbol string) (name string) {
	defer func() {
		if recover() != nil { // the library does not promise to survive any input
			name = symbol
		}
	}()
	name, err := demangle.ToString(symbol, demangle.NoParams, demangle.NoEnclosingParams, demangle.NoTemplateParams, demangle.MaxLength(maxDemangledBits))
	if err != nil || name == "" {
		return symbol
	}
	if strings.HasPrefix(symbol, "_R") || isLegacyRust(symbol) {
		return plainRust(name)
	}
	return cmp.Or(plainCxx(name), symbol)
}

// isLegacyRust looks for the last element of a path, which is h and 16 hex digits.
func isLegacyRust(symbol string) bool {
	const hash = len("17h0123456789abcdefE")
	return len(symbol) > hash && strings.HasPrefix(symbol[len(symbol)-hash:], "17h") && strings.HasSuffix(symbol, "E")
}

// plainRust drops type arguments, and writes <Vec<T>>::push as Vec::push, which
// is how the legacy mangling and the source have it.
func plainRust(name string) string {
	plain := make([]byte, 0, len(name))
	for i := 0; i < len(name); i++ {
		follows := i > 0 && !strings.ContainsRune(" <([&", rune(name[i-1]))
		if name[i] == '<' && follows && !strings.HasPrefix(name[i:], "<impl ") {
			plain, i = bytes.TrimSuffix(plain, []byte("::")), closingBracket(name, i, '<', '>')
		} else {
			plain = append(plain, name[i])
		}
	}
	if owner, rest, ok := strings.Cut(string(plain), ">::"); ok && strings.HasPrefix(owner, "<") && !strings.ContainsAny(owner[1:], " <([&*") {
		return owner[1:] + "::" + rest
	}
	return cmp.Or(string(plain), name)
}

var enclosingParameters = regexp.MustCompile(`\(\)( const| volatile| &&?)*::`)

// plainCxx drops ABI tags, and the parameters that the library leaves on lambdas,
// on the functions around them and on what a thunk leads to.
func plainCxx(name string) string {
	if strings.Contains(name, "()") {
		name = enclosingParameters.ReplaceAllLiteralString(name, "::")
	}
	for _, part := range []struct{ kept, opening, closing string }{{"", "[abi:", "]"}, {"{lambda", "(", ")"}} {
		for i := strings.Index(name, part.kept+part.opening); i >= 0; i = strings.Index(name, part.kept+part.opening) {
			i += len(part.kept)
			name = name[:i] + name[closingBracket(name, i, part.opening[0], part.closing[0])+1:]
		}
	}
	if strings.Contains(name, "thunk to ") || strings.Contains(name, "clone for ") {
		for i := 0; i < len(name); i++ {
			if name[i] != '(' {
				continue
			}
			end := closingBracket(name, i, '(', ')')
			if !strings.Contains(name[end:], "(") {
				return name[:i]
			}
			i = end
		}
	}
	return name
}

// closingBracket returns where the bracket at start ends, or else the last position.
func closingBracket(s string, start int, left, right byte) int {
	depth := 0
	for i := start; i < len(s); i++ {
		if s[i] == left {
			depth++
		} else if s[i] == right && s[i-1] != '-' { // not the arrow of a function type
			depth--
			if depth == 0 {
				return i
			}
		}
	}
	return len(s) - 1
}
