package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/present"
)

// share formats a callee's share with its margin.
func share(c *api.Callee) string {
	var margin string
	if c.MarginPct != nil {
		margin = fmt.Sprintf(" ±%.1f", present.RoundUp(*c.MarginPct))
	}
	return present.Percent(cmp.Or(c.ContributionPct, c.CPUSharePct)) + margin + present.If(c.CPUSharePct != nil, " of CPU")
}

func plural(n int, noun string) string {
	return fmt.Sprintf("%d %s", n, noun) + present.If(n != 1, "s")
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
func possibly(targets int) string { return present.When("1 of %d possible", targets) }

func omitted(w io.Writer, n int) { printIf(w, "… and %d more\n", n) }

func wrote(w io.Writer, file string) { printIf(w, "Wrote %s.\n", file) }

func writeCallees(w io.Writer, callees []api.Callee, left int, selfPct *float64) {
	t := newTable("CALLS", "SHARE", "AT P95", "EVIDENCE", "COUNT", "MEAN", "SPENT", "WHERE")
	selfShown := selfPct == nil
	for _, c := range callees {
		if !selfShown && c.Share() < *selfPct {
			t.add("(itself)", present.Percent(selfPct))
			selfShown = true
		}
		evidence := present.Join(", ", c.Evidence, possibly(c.PossibleTargets), present.If(c.Inlined, "inlined"))
		t.add(label(c.FunctionName), share(&c), present.Percent(c.P95ContributionPct), evidence, present.Measured("%d", c.Calls),
			present.Duration(c.AvgDurationMs), present.Spent(c.CPUPct, c.WaitReason), present.ShortPosition(c.FilePath, c.LineNumber))
	}
	if !selfShown {
		t.add("(itself)", present.Percent(selfPct))
	}
	t.writeSection(w, left)
}

func latencies(l api.Latency) string {
	return fmt.Sprintf("p50 %s, p95 %s, p99 %s", present.Duration(l.P50LatencyMs), present.Duration(l.P95LatencyMs), present.Duration(l.P99LatencyMs))
}
