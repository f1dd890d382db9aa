package export

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/probe/probe/internal/present"
)

// Graph is a call graph, as the JSON format has it.
type Graph struct {
	ServiceName string    `json:"service_name"`
	BuildID     string    `json:"build_id"`
	From        time.Time `json:"from,omitzero"`
	To          time.Time `json:"to,omitzero"`
	Type        string    `json:"type"`
	// TotalMs is the time of all samples, or of those that hold the focus.
	TotalMs *float64 `json:"total_ms"`
	Nodes   []Node   `json:"nodes"` // most time first
	Edges   []Edge   `json:"edges"`
}

// Node is a function. Its times are over all its callers, and nil if it was not sampled.
type Node struct {
	FunctionName string   `json:"function_name"`
	FilePath     string   `json:"file_path"`
	LineNumber   int      `json:"line_number,omitempty"`
	Own          bool     `json:"own"`
	Focus        bool     `json:"focus,omitempty"`
	TotalMs      *float64 `json:"total_ms"`
	SelfMs       *float64 `json:"self_ms"`
}

// Edge is a callee's share of its caller.
type Edge struct {
	Caller          string   `json:"caller"`
	Callee          string   `json:"callee"`
	CallType        string   `json:"call_type"`
	Evidence        string   `json:"evidence"`
	ContributionPct *float64 `json:"contribution_pct"`
	MarginPct       *float64 `json:"margin_pct"`
	Samples         *int64   `json:"samples"`
}

// WriteGraph writes a graph as JSON or for Graphviz.
func WriteGraph(w io.Writer, g *Graph, format Format) error {
	if format == JSON {
		return json.NewEncoder(w).Encode(g)
	}
	out := bufio.NewWriter(w)
	title := g.ServiceName + ": shares of each caller's " + g.Type + " time"
	if g.TotalMs != nil {
		title += "\n" + formatMillis(g.TotalMs) + " in all"
	}
	fmt.Fprintf(out, "digraph calls {\n\tlabel=%s; labelloc=t; fontname=Helvetica; rankdir=LR\n", dotText(title))
	fmt.Fprintln(out, "\tnode [shape=box, style=\"filled,rounded\", fontname=Helvetica, fontsize=11, color=\"#b9c1cc\"]\n\tedge [fontname=Helvetica, fontsize=10]")
	// Numbers stand for functions, so that no name is ever syntax.
	numbers := map[string]int{}
	for i, n := range g.Nodes {
		label, fill := truncate(present.Label(printable(n.FunctionName)), maxText), "#f1f3f6"
		numbers[n.FunctionName] = i
		if n.TotalMs != nil {
			label += "\n" + formatMillis(n.TotalMs) + ", itself " + formatMillis(n.SelfMs)
		}
		if n.Focus {
			fill = "#f8b573"
		} else if n.Own {
			fill = "#cfe2f5"
		}
		fmt.Fprintf(out, "\tn%d [label=%s, fillcolor=%q]\n", i, dotText(label), fill)
	}
	for _, e := range g.Edges {
		look := `style=dashed, color="#98a1ad"`
		if pct := e.ContributionPct; pct != nil {
			label := fmt.Sprintf("%.1f%% timed", *pct)
			if e.MarginPct != nil {
				label = fmt.Sprintf("%.1f%% ±%.1f", *pct, present.RoundUp(*e.MarginPct))
			}
			const pctPerPoint = 33 // lines are 1 to 4 points wide
			look = fmt.Sprintf("label=%s, penwidth=%.1f", dotText(label), 1+*pct/pctPerPoint)
		}
		fmt.Fprintf(out, "\tn%d -> n%d [%s]\n", numbers[e.Caller], numbers[e.Callee], look)
	}
	fmt.Fprintln(out, "}")
	return out.Flush()
}

func formatMillis(ms *float64) string { return present.Nanos(int64(*ms * 1e6)) }

// dotText quotes lines of text. Graphviz reads HTML entities even in quotes.
func dotText(text string) string {
	return `"` + escapeLines(text, strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;").Replace, `\n`) + `"`
}
