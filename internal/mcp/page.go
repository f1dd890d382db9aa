package mcp

import (
	"cmp"
	"fmt"
	"math"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/present"
)

const (
	// maxFunctions is the most that a reply names, unless a search asks for 50.
	maxFunctions = 49
	maxLine      = 1400
	// The room for a list is in bytes. wideRoom is for one that is all of its reply.
	notesRoom, wideRoom = 900, 6000
)

// page is a reply's text. Every line begins with probe's own words or a dash,
// and nothing in it can begin another.
type page struct{ out strings.Builder }

func (p *page) String() string { return strings.TrimSuffix(p.out.String(), "\n") }

func (p *page) line(format string, args ...any) {
	p.out.WriteString(clip(inert(dwarf.Abbreviate(fmt.Sprintf(format, args...))), maxLine) + "\n")
}

// rows lists the first of n rows that fit in room, and counts the rest together
// with those that the engine omitted.
func (p *page) rows(heading string, n, omitted, room int, row func(i int) string) {
	if n+omitted == 0 {
		return
	}
	p.line("%s:", heading)
	shown := 0
	for ; shown < n; shown++ {
		text := row(shown)
		if room -= len(text) + len("- \n"); room < 0 && shown > 0 {
			break
		}
		p.line("- %s", text)
	}
	if left := n - shown + omitted; left > 0 {
		p.line("(%d more left out)", left)
	}
}

// parsedLabel matches what clients look for, not all of them at a line's start.
var parsedLabel = regexp.MustCompile(`(?i)(Session ID|Expires At):`)

// inert escapes what a target could break a line with, or hide from a person.
// The escapes are JSON's, so a name that is copied into a call is the same name.
func inert(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) {
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&out, `\u%04x`, unit)
			}
		} else {
			out.WriteRune(r)
		}
	}
	return parsedLabel.ReplaceAllString(out.String(), `${1}\u003a`)
}

func clip(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "…"
}

// name returns a linker name with its import path, since a short one may be another function's.
func name(function string) string { return dwarf.Abbreviate(function) }

// located returns a function with its file's directory, file and line.
func located(function, file string, line int) string {
	if file == "" {
		return name(function)
	}
	return name(function) + " " + position(path.Join(path.Base(path.Dir(file)), path.Base(file)), line)
}

func position(file string, line int) string {
	if line == 0 {
		return file
	}
	return file + ":" + strconv.Itoa(line)
}

// join leaves out the empty parts.
func join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

// entry is a row about subject.
func entry(subject string, facts ...string) string { return join(" | ", subject, join(", ", facts...)) }

// when formats value, unless it is zero.
func when[T comparable](format string, value T) string {
	var zero T
	if value == zero {
		return ""
	}
	return fmt.Sprintf(format, value)
}

func flag(on bool, word string) string {
	if on {
		return word
	}
	return ""
}

// measured formats a figure, and gives "" for one that was not measured.
func measured(format string, value *float64) string {
	if value == nil {
		return ""
	}
	return fmt.Sprintf(format, number(*value))
}

// number rounds to three digits, or to a whole number.
func number(value float64) string {
	if value >= 100 || value <= -100 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// percentage is measured for a figure of which tenths are the least that matters.
func percentage(format string, pct *float64) string {
	switch {
	case pct == nil:
		return ""
	case *pct > 0 && *pct < 0.05:
		return fmt.Sprintf(format, "<0.1%")
	}
	return fmt.Sprintf(format, number(math.Round(10**pct)/10)+"%")
}

func percent(rate *float64) *float64 {
	if rate == nil {
		return nil
	}
	return new(100 * *rate)
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// span says when something was measured. A model has no clock, so it says how long ago.
func span(p api.Period) string {
	if p.To.IsZero() {
		return "never measured"
	}
	return fmt.Sprintf("data spans %s, ended %s ago", p.To.Sub(p.From).Round(100*time.Millisecond), max(time.Since(p.To), 0).Round(time.Second))
}

func performance(p api.Performance) string {
	rate := measured("%s calls/min", p.CallsPerMinute)
	if rate != "" && p.CallsPerMinuteMargin != nil {
		rate = "about " + rate + measured(" (±%s)", p.CallsPerMinuteMargin)
	}
	return join(", ", measured("p50 %sms", p.P50LatencyMs), measured("p95 %sms", p.P95LatencyMs), measured("p99 %sms", p.P99LatencyMs),
		rate, percentage("%s errors", percent(p.ErrorRate)))
}

// share gives a callee's figures with their evidence.
func share(c *api.Callee) string {
	var margin string
	if c.MarginPct != nil {
		margin = "±" + number(math.Ceil(10**c.MarginPct)/10)
	}
	evidence := join(" ", percentage("%s", cmp.Or(c.ContributionPct, c.CPUSharePct)), margin, flag(c.CPUSharePct != nil, "of CPU"), c.Evidence)
	var calls string
	if c.Calls != nil {
		calls = fmt.Sprintf("%d calls", *c.Calls)
	}
	return join(", ", evidence, percentage("%s at p95", c.P95ContributionPct), calls, measured("mean %sms", c.AvgDurationMs),
		present.Spent(c.CPUPct, c.WaitReason), flag(c.Inlined, "inlined"), possible(c.PossibleTargets))
}

func possible(targets int) string { return when("1 of %d possible targets", targets) }

func (p *page) callees(heading string, callees []api.Callee, omitted, room int) {
	p.rows(heading, len(callees), omitted, room, func(i int) string {
		c := &callees[i]
		if c.Share() < 0 {
			return entry(name(c.FunctionName), share(c))
		}
		return entry(located(c.FunctionName, c.FilePath, c.LineNumber), share(c))
	})
}

func (p *page) places(heading string, places []api.Place, omitted int) {
	p.rows(heading, len(places), omitted, wideRoom/4, func(i int) string {
		return located(places[i].FunctionName, places[i].FilePath, places[i].LineNumber)
	})
}

// keep cuts rows to n, and adds those that went to *omitted.
func keep[T any](rows []T, n int, omitted *int) []T {
	*omitted += max(len(rows)-n, 0)
	return rows[:min(len(rows), n)]
}
