package export

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/probe/probe/internal/callgraph"
)

// writeFolded writes sorted lines of the form "outer;inner;[wait reason] µs".
func writeFolded(w io.Writer, p *callgraph.Profile, _ Options) error {
	names := make([]string, len(p.Frames))
	for i := range p.Frames {
		names[i] = foldedName(functionName(&p.Frames[i]))
	}

	// Stacks that differ only in their call sites share a line.
	times := make(map[string]time.Duration, len(p.Samples))
	var path []string
	for i := range p.Samples {
		s := &p.Samples[i]
		path = path[:0]
		for _, frame := range p.Stacks[s.Stack] {
			path = append(path, names[frame])
		}
		if reason := waitReason(s); reason != "" {
			path = append(path, "["+foldedName(reason)+"]")
		}
		times[strings.Join(path, ";")] += time.Duration(s.Nanos.Total())
	}

	out := bufio.NewWriter(w)
	for _, stack := range slices.Sorted(maps.Keys(times)) {
		fmt.Fprintf(out, "%s %d\n", stack, times[stack].Round(time.Microsecond).Microseconds())
	}
	return out.Flush()
}

// foldedName removes the format's separator, which has no escape. It occurs in
// real names: a generic instantiated with a struct lists the struct's fields.
func foldedName(name string) string { return strings.ReplaceAll(name, ";", ",") }
