// Package advice makes advice and errors data. A message that tells its reader what to do
// next names a Step or a Term, and not a shell command or a flag. The command line, MCP and
// the web page then each put those into their own words.
package advice

import (
	"fmt"
	"regexp"
	"strings"
)

// Text is a message in parts.
type Text []Part

// Part is plain words, or else one of a step, a term and an optional clause.
type Part struct {
	// Words are as the command line says them. Other front ends fall back on those.
	Words string `json:"words"`
	Step  *Step  `json:"step,omitempty"`
	Term  Term   `json:"term,omitempty"`
	// Optional is left out by a front end that lacks a step or a term in it.
	Optional Text `json:"optional,omitempty"`
}

var verb = regexp.MustCompile(`%[-+#0-9.]*[a-zA-Z%]`)

// Textf is fmt.Sprintf that keeps the steps, terms, texts and errors among args as parts.
// It does not take indexed arguments, or * for a width.
func Textf(format string, args ...any) (t Text) {
	if len(args) == 0 {
		return Text{{Words: fmt.Sprintf(format, args...)}}
	}
	from := 0
	for _, at := range verb.FindAllStringIndex(format, -1) {
		t, from = t.plus(Text{{Words: format[from:at[0]]}}), at[1]
		if spec := format[at[0]:at[1]]; spec == "%%" || len(args) == 0 {
			t = t.plus(Text{{Words: spec[1:]}})
		} else {
			t, args = t.plus(textOf(spec, args[0])), args[1:]
		}
	}
	return t.plus(Text{{Words: format[from:]}})
}

func textOf(spec string, arg any) Text {
	switch arg := arg.(type) {
	case Text:
		return arg
	case Step:
		return Text{{Words: arg.String(), Step: &arg}}
	case Term:
		return Text{{Words: arg.String(), Term: arg}}
	case error:
		if spec == "%v" || spec == "%w" {
			return TextOf(arg)
		}
	}
	return Text{{Words: fmt.Sprintf(spec, arg)}}
}

// Optional is Textf for a clause that only some front ends can offer.
func Optional(format string, args ...any) Text {
	clause := Textf(format, args...)
	return Text{{Words: clause.String(), Optional: clause}}
}

// plus appends to t, and joins plain words that meet.
func (t Text) plus(more Text) Text {
	for _, p := range more {
		if last := len(t) - 1; last >= 0 && p.plain() && t[last].plain() {
			t[last].Words += p.Words
		} else if p.Words != "" {
			t = append(t, p)
		}
	}
	return t
}

func (p Part) plain() bool { return p.Step == nil && p.Term == "" && p.Optional == nil }

// Plain reports whether t reads the same in every front end.
func (t Text) Plain() bool { return len(t) == 0 || len(t) == 1 && t[0].plain() }

// String returns the text as the command line says it, which is also how JSON has it.
func (t Text) String() string {
	return t.Render(func(p Part) (string, bool) { return p.Words, true })
}

// A Wording puts a step or a term into a front end's words. If the front end has no such
// thing, it returns false, with the words to use outside an optional clause.
type Wording func(Part) (words string, offered bool)

// Render returns the text in a front end's words.
func (t Text) Render(say Wording) string {
	text, _ := t.render(say)
	return text
}

func (t Text) render(say Wording) (text string, offered bool) {
	var out strings.Builder
	offered = true
	for _, p := range t {
		switch {
		case p.plain():
			out.WriteString(p.Words)
		case p.Optional != nil:
			if clause, ok := p.Optional.render(say); ok {
				out.WriteString(clause)
			}
		default:
			words, ok := say(p)
			out.WriteString(words)
			offered = offered && ok
		}
	}
	return out.String(), offered
}

// Steps returns those that the text advises, in its order.
func (t Text) Steps() (steps []Step) {
	for _, p := range t {
		if p.Step != nil {
			steps = append(steps, *p.Step)
		}
		steps = append(steps, p.Optional.Steps()...)
	}
	return steps
}

// About returns the text with its steps turned to a service, as Step.About does.
func (t Text) About(service string) (turned Text) {
	for _, p := range t {
		switch {
		case p.Step != nil:
			turned = turned.plus(Textf("%v", p.Step.About(service)))
		case p.Optional != nil:
			turned = turned.plus(Optional("%v", p.Optional.About(service)))
		default:
			turned = turned.plus(Text{p})
		}
	}
	return turned
}
