package export

import (
	"encoding/json"
	"io"

	"github.com/probe/probe/internal/callgraph"
)

// speedscopeSchema is how speedscope recognises its own format.
const speedscopeSchema = "https://www.speedscope.app/file-format-schema.json"

type speedscopeFrame struct {
	Name string `json:"name"`
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
}

// writeSpeedscope writes one sampled profile, whose waiting stacks end in their reason.
func writeSpeedscope(w io.Writer, p *callgraph.Profile, opts Options) error {
	frames, byName := []speedscopeFrame{}, map[string]int{}
	number := func(f speedscopeFrame) int {
		i, known := byName[f.Name]
		if !known {
			i, byName[f.Name], frames = len(frames), len(frames), append(frames, f)
		}
		return i
	}
	numbers := make([]int, len(p.Frames)) // index in frames plus one, or 0 if not yet added
	stacks, weights, total := make([][]int, len(p.Samples)), make([]int64, len(p.Samples)), int64(0)
	for i := range p.Samples {
		s := &p.Samples[i]
		stack := make([]int, 0, len(p.Stacks[s.Stack])+1)
		for _, id := range p.Stacks[s.Stack] {
			if f := &p.Frames[id]; numbers[id] == 0 {
				numbers[id] = 1 + number(speedscopeFrame{functionName(f), printable(f.File), f.StartLine})
			}
			stack = append(stack, numbers[id]-1)
		}
		if reason := waitReason(s); reason != "" {
			stack = append(stack, number(speedscopeFrame{Name: "[" + reason + "]"}))
		}
		stacks[i], weights[i] = stack, s.Nanos.Total()
		total += weights[i]
	}
	type object = map[string]any
	title := printable(opts.Title)
	return json.NewEncoder(w).Encode(object{
		"$schema": speedscopeSchema, "exporter": "probe", "name": title, "shared": object{"frames": frames},
		"profiles": []object{{
			"type": "sampled", "name": title, "unit": "nanoseconds", "startValue": 0, "endValue": total, "samples": stacks, "weights": weights,
		}},
	})
}
