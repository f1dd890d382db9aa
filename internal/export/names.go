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

// escapeLines makes each line of a text printable, escapes it, and joins the lines again.
func escapeLines(text string, escape func(string) string, newline string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = escape(printable(line))
	}
	return strings.Join(lines, newline)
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

// truncate cuts s to at most limit characters, the last of them an ellipsis.
func truncate(s string, limit int) string {
	if utf8.RuneCountInString(s) <= limit {
		return s
	}
	return string([]rune(s)[:limit-1]) + "…"
}
