package dwarf

import (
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
	if !isMangled(name) || len(name) > maxMangledSize {
		return name
	}
	return demangled(name)
}

func isMangled(symbol string) bool {
	return strings.HasPrefix(symbol, "_Z") || strings.HasPrefix(symbol, "_R")
}

// cutCloneSuffixes also reports whether the symbol is a piece that its function jumps to.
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
			name = rest // LLVM calls its f.cold.1, where GCC jumps to its f.cold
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
	return name
}
