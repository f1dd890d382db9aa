package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// A target chooses its functions' names and its errors' text, so nothing that
// probe prints may carry a control sequence.
var stdout, stderr io.Writer = inert{os.Stdout}, inert{os.Stderr}

// inert is a writer that passes text and line breaks, and escapes the rest.
type inert struct{ io.Writer }

func (w inert) Write(p []byte) (int, error) {
	_, err := io.WriteString(w.Writer, escape(string(p), "\n"))
	return len(p), err
}

// escape writes out the characters that a terminal would act on, other than
// those in keep. Its escapes are JSON's, so that JSON keeps its meaning.
func escape(text, keep string) string {
	var out strings.Builder
	for _, r := range text {
		if (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) && !strings.ContainsRune(keep, r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r) // which also replaces invalid UTF-8
		}
	}
	return out.String()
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

// statusLine is a line on stderr that is rewritten in place. It shows only on a
// terminal.
type statusLine struct{ shown bool }

func onTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

func (s *statusLine) show(text string) {
	width, _, err := term.GetSize(int(os.Stderr.Fd()))
	if err != nil {
		return
	}
	if text = escape(text, ""); width > 1 && utf8.RuneCountInString(text) >= width {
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
