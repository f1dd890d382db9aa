package mcp

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"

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

func (c *call) String() string { return strings.TrimSuffix(c.out.String(), "\n") }

func (c *call) line(format string, args ...any) {
	c.out.WriteString(clip(escape(dwarf.Abbreviate(fmt.Sprintf(format, args...))), maxLine) + "\n")
}

// lineIf writes a line about a value, unless that is empty or zero.
func (c *call) lineIf(format string, value any) {
	if value != "" && value != 0 {
		c.line(format, value)
	}
}

// writeRows lists the first items that fit in room, and counts the rest together
// with those that the engine omitted.
func writeRows[T any](c *call, heading string, items []T, omitted, room int, row func(T) string) {
	if len(items)+omitted == 0 {
		return
	}
	c.line("%s:", heading)
	for i, item := range items {
		text := row(item)
		room -= len(text) + len("- \n")
		if room < 0 && i > 0 {
			omitted += len(items) - i
			break
		}
		c.line("- %s", text)
	}
	c.lineIf("(%d more left out)", omitted)
}

// parsedLabel matches the labels that clients parse. Some look for them anywhere in a line.
var parsedLabel = regexp.MustCompile(`(?i)(Session ID|Expires At):`)

// escape escapes what a target could break a line with, or hide from a person.
// The escapes are JSON's, so a name that is copied into a call is the same name.
func escape(text string) string {
	text = present.Escape(text, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) })
	return parsedLabel.ReplaceAllString(text, `${1}\u003a`)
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
	return present.Join(" ", name(function), present.ShortPosition(file, line))
}

// locatedFully is located with the file's whole path, for the function that a model is to read.
func locatedFully(function, file string, line int) string {
	return present.Join(" ", name(function), present.Position(file, line))
}

// entry is a row about subject.
func entry(subject string, facts ...string) string {
	return present.Join(" | ", subject, present.Join(", ", facts...))
}

// measured formats a figure, and gives "" for one that was not measured.
func measured(format string, value *float64) string {
	if value == nil {
		return ""
	}
	return fmt.Sprintf(format, present.Number(*value))
}

// percentage is measured for a percentage.
func percentage(format string, pct *float64) string {
	return present.When(format, present.ShortPercent(pct))
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// span says when something was measured. A model has no clock, so it says how long ago.
func span(p api.Period) string {
	if p.To.IsZero() {
		return "never measured"
	}
	return fmt.Sprintf("data spans %s, ended %s ago", p.To.Sub(p.From).Round(100*time.Millisecond), age(p.To))
}

func age(t time.Time) time.Duration { return max(time.Since(t), 0).Round(time.Second) }

func performance(p api.Performance) string {
	rate := measured("%s calls/min", p.CallsPerMinute)
	if rate != "" && p.CallsPerMinuteMargin != nil {
		rate = "about " + rate + measured(" (±%s)", p.CallsPerMinuteMargin)
	}
	return present.Join(", ", measured("p50 %sms", p.P50LatencyMs), measured("p95 %sms", p.P95LatencyMs), measured("p99 %sms", p.P99LatencyMs),
		rate, percentage("%s errors", present.InPercent(p.ErrorRate)))
}

// share gives a callee's figures with their evidence.
func share(c *api.Callee) string {
	var margin string
	if c.MarginPct != nil {
		margin = "±" + present.Margin(*c.MarginPct)
	}
	evidence := present.Join(" ", percentage("%s", cmp.Or(c.ContributionPct, c.CPUSharePct)), margin, present.If(c.CPUSharePct != nil, "of CPU"), c.Evidence)
	return present.Join(", ", evidence, percentage("%s at p95", c.P95ContributionPct), present.Measured("%d calls", c.Calls), measured("mean %sms", c.AvgDurationMs),
		present.Spent(c.CPUPct, c.WaitReason), present.If(c.Inlined, "inlined"), possible(c.PossibleTargets))
}

func possible(targets int) string { return present.When("1 of %d possible targets", targets) }

func (c *call) callees(heading string, callees []api.Callee, omitted, room int) {
	writeRows(c, heading, callees, omitted, room, func(callee api.Callee) string {
		// A callee that was never measured is not worth the room for its file.
		return entry(located(callee.FunctionName, present.If(callee.Share() >= 0, callee.FilePath), callee.LineNumber), share(&callee))
	})
}

func (c *call) places(heading string, places []api.Place, omitted int) {
	writeRows(c, heading, places, omitted, wideRoom/4, func(p api.Place) string { return located(p.FunctionName, p.FilePath, p.LineNumber) })
}

// keep cuts rows to n, and adds those that went to *omitted.
func keep[T any](rows []T, n int, omitted *int) []T {
	*omitted += max(len(rows)-n, 0)
	return rows[:min(len(rows), n)]
}
