package advice

import (
	"cmp"
	"regexp"
	"strings"
)

// String returns the step as a shell command in backquotes. A word in capitals stands for
// an argument that the reader must choose.
func (s Step) String() string {
	a, words := s.Arguments, []string{"probe"}
	add := func(more ...string) { words = append(words, more...) }
	flag := func(name, value string) {
		if value != "" {
			add(name, Quote(value))
		}
	}
	operand := func(value, placeholder string) string { return Quote(cmp.Or(value, placeholder)) }
	switch s.Operation {
	case OpAttach:
		add("attach", operand(a.Target, "PID"))
	case OpTrace:
		add("trace", operand(a.Target, "PID"), operand(cmp.Or(a.Functions...), "FUNCTION"))
	case OpContext:
		add("context")
		flag("--service", a.Service)
		add(Quote(a.Function))
		a.Service = "" // it is said already
	case OpSearch:
		add("search", "WORDS")
	case OpPath:
		add("path", Quote(a.From), Quote(a.To))
	case OpExport:
		add("export")
		flag("--focus", a.Focus)
		if a.Format != "" {
			add("-o", cmp.Or(a.Type, "flame")+"."+a.Format)
		}
		flag("--type", a.Type)
	case OpIndex:
		add("index", operand(a.Path, "BINARY"))
		if a.Source != nil {
			add("--source", "DIR")
		}
	case OpServices:
		add("services")
	case OpDoctor:
		add("doctor")
	}
	flag("--service", a.Service)
	if a.Callees {
		add("--callees")
	}
	if a.Args {
		add("--args")
	}
	// A service that is named is measured through its daemon, which needs no root.
	if (s.Operation == OpAttach || s.Operation == OpTrace) && a.Target == "" {
		words[0] = "sudo probe"
	}
	return "`" + strings.Join(words, " ") + "`"
}

var shellSafe = regexp.MustCompile(`^[\w./:@+-]+$`)

// Quote returns text as one word of a shell command.
func Quote(text string) string {
	if shellSafe.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
