// Package present states once how probe puts figures, names and waits into words. The
// command line, MCP, the exports and the engine's own messages all use it. The web page
// repeats a few rules in JavaScript, and testdata/cases.json holds both to the same results.
package present

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/probe/probe/internal/dwarf"
)

// If returns text if on is true, and otherwise nothing.
func If(on bool, text string) string {
	if on {
		return text
	}
	return ""
}

// When formats a value, unless it is zero.
func When[T comparable](format string, value T) string {
	return If(value != *new(T), fmt.Sprintf(format, value))
}

// Measured formats a figure, unless it is nil.
func Measured[T any](format string, figure *T) string {
	if figure == nil {
		return ""
	}
	return fmt.Sprintf(format, *figure)
}

// Join joins the parts that are not empty.
func Join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

// Escape writes the unsafe characters of a text as JSON's escapes, so that JSON keeps its
// meaning. It also replaces invalid UTF-8.
func Escape(text string, unsafe func(rune) bool) string {
	var out strings.Builder
	for _, r := range text {
		if !unsafe(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

// Label is a function's short name, with the dots that the linker escapes in an import path.
func Label(function string) string { return strings.ReplaceAll(dwarf.ShortName(function), "%2e", ".") }

// Position names a line, or only its file if the line is 0.
func Position(file string, line int) string { return file + When(":%d", line) }

// ShortPosition keeps only the file's last directory, which is enough to tell files apart.
func ShortPosition(file string, line int) string {
	return If(file != "", Position(path.Join(path.Base(path.Dir(file)), path.Base(file)), line))
}

// Counts lists each name with its count, in the order of the names.
func Counts(format, separator string, counts map[string]int64) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf(format, name, counts[name]))
	}
	return strings.Join(parts, separator)
}

// mostlyWaiting is the CPU time, in percent, below which only the wait is named.
const mostlyWaiting = 10

// Spent says in words how wall time was spent, or nothing if that is not known.
func Spent(cpuPct *float64, waitReason string) string {
	switch {
	case cpuPct == nil:
		return ""
	case waitReason == "":
		return "on CPU"
	case *cpuPct < mostlyWaiting:
		return "waiting: " + waitReason
	}
	return fmt.Sprintf("%.0f%% on CPU, rest %s", *cpuPct, waitReason)
}

// InBrackets returns text in parentheses after a space, or nothing if it is empty.
func InBrackets(text string) string { return When(" (%s)", text) }

// Whereabouts says which processes were measured. The pid is 0 if a colony measured several.
func Whereabouts(pid int, hosts []string) string {
	switch {
	case pid != 0 && len(hosts) == 0:
		return fmt.Sprintf("pid %d", pid)
	case len(hosts) > 3:
		return fmt.Sprintf("%d hosts", len(hosts))
	case pid != 0:
		return fmt.Sprintf("pid %d on %s", pid, ListFirst(hosts))
	case len(hosts) == 0:
		return "several processes"
	}
	return ListFirst(hosts)
}

// ListFirst lists the first few of many names, and counts the rest.
func ListFirst(names []string) string {
	const most = 8
	// A name must not start a line of its own in a message.
	first := strings.ReplaceAll(strings.Join(names[:min(len(names), most)], ", "), "\n", `\n`)
	return first + When(" and %d more", max(len(names)-most, 0))
}

// ListSorted is ListFirst for names that come in no order, and may repeat.
func ListSorted(names []string) string { return ListFirst(Distinct(names)) }

// Distinct sorts names, and keeps one of each.
func Distinct(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}
