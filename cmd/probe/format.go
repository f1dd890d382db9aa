package main

import (
	"cmp"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/present"
)

// The functions here give "" for a figure that was not measured.

// threeDigits formats a number to three significant digits, without an exponent.
func threeDigits(v float64) string {
	decimals := 0
	for scaled := v; scaled > 0 && scaled < 99.95; scaled *= 10 {
		decimals++
	}
	return strconv.FormatFloat(v, 'f', decimals, 64)
}

// duration changes to the next unit where three digits would round to 1000.
func duration(ms *float64) string {
	switch {
	case ms == nil:
		return ""
	case *ms < 0:
		return "-" + duration(new(-*ms))
	case *ms < 0.0009995:
		return fmt.Sprintf("%.0fns", *ms*1e6)
	case *ms < 0.9995:
		return threeDigits(*ms*1e3) + "µs"
	case *ms < 999.5:
		return threeDigits(*ms) + "ms"
	}
	return threeDigits(*ms/1e3) + "s"
}

func percent(pct *float64) string {
	if pct == nil {
		return ""
	}
	if *pct > 0 && *pct < 0.05 {
		return " <0.1%"
	}
	return fmt.Sprintf("%5.1f%%", *pct)
}

// share formats a callee's share with its margin.
func share(c *api.Callee) string {
	text := percent(cmp.Or(c.ContributionPct, c.CPUSharePct))
	if c.MarginPct != nil {
		text += fmt.Sprintf(" ±%.1f", *c.MarginPct)
	}
	if c.CPUSharePct != nil {
		text += " of CPU"
	}
	return text
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// place names a line by its file and that file's directory.
func place(file string, line int) string {
	if file == "" {
		return ""
	}
	if file = path.Join(path.Base(path.Dir(file)), path.Base(file)); line == 0 {
		return file
	}
	return fmt.Sprintf("%s:%d", file, line)
}

// placeholders explains the frames that stand for no function.
var placeholders = map[string]string{callgraph.CutFrame: "(callers unknown)", "[starting]": "(new goroutines)"}

// label shortens a function's name for a table.
func label(function string) string {
	const width = 56
	name := cmp.Or(placeholders[function], dwarf.ShortName(function))
	if utf8.RuneCountInString(name) <= width {
		return name
	}
	runes := []rune(name)
	return string(runes[:width/2]) + "…" + string(runes[len(runes)-width/2+1:])
}

// writeAdvice puts the next step on a line of its own, below the finding.
func writeAdvice(w io.Writer, recommendation string) {
	fmt.Fprintln(w)
	for sentence := range strings.SplitAfterSeq(recommendation, ". ") {
		printf(w, "%s\n", strings.TrimSpace(sentence))
	}
}

// possibly says that a call has several possible targets, if it has.
func possibly(targets int) string {
	if targets == 0 {
		return ""
	}
	return fmt.Sprintf("1 of %d possible", targets)
}

func omitted(w io.Writer, n int) {
	if n > 0 {
		fmt.Fprintf(w, "… and %d more\n", n)
	}
}

func writeCallees(w io.Writer, callees []api.Callee, left int, selfPct *float64) {
	t := newTable("CALLS", "SHARE", "AT P95", "EVIDENCE", "COUNT", "MEAN", "SPENT", "WHERE")
	selfShown := selfPct == nil
	for _, c := range callees {
		if !selfShown && c.Share() < *selfPct {
			t.add("(itself)", percent(selfPct))
			selfShown = true
		}
		evidence, count := c.Evidence, ""
		if c.PossibleTargets > 0 {
			evidence += ", " + possibly(c.PossibleTargets)
		}
		if c.Inlined {
			evidence += ", inlined"
		}
		if c.Calls != nil {
			count = strconv.FormatInt(*c.Calls, 10)
		}
		t.add(label(c.FunctionName), share(&c), percent(c.P95ContributionPct), evidence, count,
			duration(c.AvgDurationMs), present.Spent(c.CPUPct, c.WaitReason), place(c.FilePath, c.LineNumber))
	}
	if !selfShown {
		t.add("(itself)", percent(selfPct))
	}
	t.writeSection(w, left)
}

func latencies(l api.Latency) string {
	return fmt.Sprintf("p50 %s, p95 %s, p99 %s", duration(l.P50LatencyMs), duration(l.P95LatencyMs), duration(l.P99LatencyMs))
}

// rate formats calls a minute in the unit that suits them.
func rate(perMinute *float64) string {
	switch {
	case perMinute == nil:
		return ""
	case *perMinute < 60:
		return threeDigits(*perMinute) + "/min"
	}
	return threeDigits(*perMinute/60) + "/s"
}
