package export

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/probe/probe/internal/callgraph"
)

// printable replaces what is not visible text with U+FFFD. The target chooses
// its own names, which could otherwise end a line, drive a terminal, reorder
// the text around them or be illegal in XML.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return utf8.RuneError
	}, s)
}

// functionName returns the name to show for a frame.
func functionName(f *callgraph.Frame) string {
	if f.Function == "" {
		return "[unknown]"
	}
	return printable(f.Function)
}

// waitReason returns why a sample's goroutine was not running Go code, or ""
// if it was.
func waitReason(s *callgraph.Sample) string {
	if s.State == callgraph.Running {
		return ""
	}
	return printable(string(s.State))
}

// shortName drops what a label has no room for: type arguments, and the
// directories of the import path.
func shortName(name string) string {
	open, end := strings.IndexByte(name, '['), strings.LastIndexByte(name, ']')
	if open == 0 {
		return name // not a function: [cut], or [/usr/lib/libc.so.6]
	}
	if open > 0 && end > open {
		name = name[:open] + "[…]" + name[end+1:]
	}
	slash := strings.LastIndexByte(name, '/')
	// A version does not say which package it is: keep chi/v5 whole.
	if last, _, _ := strings.Cut(name[slash+1:], "."); slash > 0 && isVersion(last) {
		slash = strings.LastIndexByte(name[:slash], '/')
	}
	// The linker escapes the dots in an import path's last element.
	return strings.ReplaceAll(name[slash+1:], "%2e", ".")
}

func isVersion(element string) bool {
	return len(element) > 1 && element[0] == 'v' && strings.Trim(element[1:], "0123456789") == ""
}

// truncate cuts s to at most limit characters, the last of them an ellipsis.
func truncate(s string, limit int) string {
	if utf8.RuneCountInString(s) <= limit {
		return s
	}
	return string([]rune(s)[:limit-1]) + "…"
}
