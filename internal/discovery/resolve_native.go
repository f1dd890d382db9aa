package discovery

import (
	"bytes"
	"strings"
)

// withoutLastTemplate cuts the template arguments from the end of a native name.
func withoutLastTemplate(name string) string {
	if !strings.HasSuffix(name, ">") {
		return name
	}
	for depth, i := 0, len(name)-1; i > 0; i-- {
		switch name[i] {
		case '>':
			depth++
		case '<':
			depth--
			if depth == 0 {
				return strings.TrimSuffix(name[:i], "::")
			}
		}
	}
	return name // an operator
}

// withoutTemplates is dwarf.WithoutBrackets for C++ and Rust. A Rust method of a
// trait, <Type as Trait>::name, becomes Type::name.
func withoutTemplates(name string) string {
	if strings.Contains(name, "operator") {
		return name
	}
	var plain []byte
	for i, depth := 0, 0; i < len(name); i++ {
		switch c := name[i]; {
		case c == '<' && i == 0:
		case c == '<', depth == 0 && name[0] == '<' && strings.HasPrefix(name[i:], " as "):
			depth++
			plain = bytes.TrimSuffix(plain, []byte("::"))
		case c == '>' && (i == 0 || name[i-1] != '-'):
			depth = max(depth-1, 0)
		case depth == 0:
			plain = append(plain, c)
		}
	}
	return string(plain)
}
