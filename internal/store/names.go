package store

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"unicode/utf8"
)

// FunctionID returns the function_id that the views give a service's function.
// It is the same in every build.
func FunctionID(service, function string) string {
	service = Storable(service)
	sum := sha256.Sum256(fmt.Appendf(nil, "%d:%s%s", len(service), service, Storable(function)))
	return hex.EncodeToString(sum[:8])
}

// IsStorable reports whether Storable would leave s as it is.
func IsStorable(s string) bool {
	return utf8.ValidString(s) && strings.IndexByte(s, 0) < 0
}

// Storable spells as \xNN the bytes that DuckDB's text cannot carry. Unlike a
// replacement character, that keeps different names apart.
func Storable(s string) string {
	if IsStorable(s) {
		return s
	}
	var out strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if r == 0 || r == utf8.RuneError && size == 1 {
			fmt.Fprintf(&out, `\x%02x`, s[0])
		} else {
			out.WriteString(s[:size])
		}
		s = s[size:]
	}
	return out.String()
}
