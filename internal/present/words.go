// Package present states once how probe puts figures, names and waits into words. The
// command line, MCP and the engine's own messages all use it.
package present

import (
	"fmt"
	"slices"
	"strings"
)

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
func InBrackets(text string) string {
	if text == "" {
		return ""
	}
	return " (" + text + ")"
}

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
	text := strings.ReplaceAll(strings.Join(names[:min(len(names), most)], ", "), "\n", `\n`)
	if len(names) > most {
		text += fmt.Sprintf(" and %d more", len(names)-most)
	}
	return text
}

// ListSorted is ListFirst for names that come in no order, and may repeat.
func ListSorted(names []string) string { return ListFirst(Distinct(names)) }

// Distinct sorts names, and keeps one of each.
func Distinct(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}
