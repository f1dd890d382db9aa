package symbols

import (
	"sort"

	"github.com/probe/probe/internal/process"
)

type jitFunction struct {
	start, end process.Addr
	name       string
}

// jitCode names addresses. A JIT reuses them, so a later function hides whatever
// it overlaps.
type jitCode struct {
	count int // of the lines that were read
	// layers are sorted lists without overlaps, oldest first. Two of equal weight are
	// merged, which keeps their number and the cost of adding logarithmic.
	layers []jitLayer
}

type jitLayer struct {
	functions []jitFunction
	weight    int // how many functions were merged into it
}

func (c *jitCode) add(functions []jitFunction) {
	for i := range functions {
		top := jitLayer{functions[i : i+1], 1}
		for n := len(c.layers); n > 0 && c.layers[n-1].weight == top.weight; n-- {
			top = jitLayer{overlay(c.layers[n-1].functions, top.functions), 2 * top.weight}
			c.layers = c.layers[:n-1]
		}
		c.layers = append(c.layers, top)
	}
}

// overlay returns newer, and the parts of older that it leaves uncovered.
func overlay(older, newer []jitFunction) []jitFunction {
	all := make([]jitFunction, 0, len(older)+len(newer))
	var covered process.Addr // the end of the last of newer that was taken
	for _, f := range older {
		for f.start = max(f.start, covered); f.start < f.end; f.start = max(f.start, covered) {
			if len(newer) == 0 || newer[0].start >= f.end {
				all = append(all, f)
				break
			}
			if f.start < newer[0].start {
				all = append(all, jitFunction{f.start, newer[0].start, f.name})
			}
			all, covered, newer = append(all, newer[0]), newer[0].end, newer[1:]
		}
	}
	return append(all, newer...)
}

func (c *jitCode) nameAt(pc process.Addr) string {
	for n := len(c.layers) - 1; n >= 0; n-- {
		functions := c.layers[n].functions
		if i := sort.Search(len(functions), func(i int) bool { return functions[i].end > pc }); i < len(functions) && functions[i].start <= pc {
			return functions[i].name
		}
	}
	return ""
}
