package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/probe/probe/internal/present"
)

// A target chooses its functions' names and its errors' text, so nothing that
// probe prints may carry a control sequence.
var stdout, stderr io.Writer = escapingWriter{os.Stdout}, escapingWriter{os.Stderr}

// escapingWriter passes text and line breaks, and escapes the rest.
type escapingWriter struct{ io.Writer }

func (w escapingWriter) Write(p []byte) (int, error) {
	_, err := io.WriteString(w.Writer, escape(string(p), "\n"))
	return len(p), err
}

// escape writes out the characters that a terminal would act on, other than
// those in keep.
func escape(text, keep string) string {
	return present.Escape(text, func(r rune) bool {
		return (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) && !strings.ContainsRune(keep, r)
	})
}

// printf is Fprintf, except that no string among args can start a new line.
func printf(w io.Writer, format string, args ...any) {
	for i, arg := range args {
		if text, ok := arg.(string); ok {
			args[i] = escape(text, "")
		}
	}
	fmt.Fprintf(w, format, args...)
}

// printIf prints a value, unless that is empty or zero.
func printIf(w io.Writer, format string, value any) {
	if value != "" && value != 0 {
		printf(w, format, value)
	}
}

// statusLine is a line on stderr that is rewritten in place. It shows only on a
// terminal.
type statusLine struct{ shown bool }

func onTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

func (s *statusLine) show(text string) {
	width, _, err := term.GetSize(int(os.Stderr.Fd()))
	if err != nil {
		return
	}
	text = escape(text, "")
	if width > 1 && utf8.RuneCountInString(text) >= width {
		text = string([]rune(text)[:width-1])
	}
	fmt.Fprintf(os.Stderr, "\r%s\x1b[K", text)
	s.shown = true
}

func (s *statusLine) clear() {
	if s.shown {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
		s.shown = false
	}
}
