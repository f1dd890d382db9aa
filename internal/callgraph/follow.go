package callgraph

import "slices"

// Awaited is where a child goroutine was while its parent waited for it. With several children, each
// observation picks one at random. So the wait is divided equally among those still running, and the
// last to finish gets the rest.
type Awaited struct {
	// Stack indexes Profile.Stacks. If that goroutine waited for one of its own,
	// the stack goes on with a GoFrame and that one's.
	Stack int32 `json:"stack,omitzero"`
	State State `json:"state,omitzero"` // empty if nothing was awaited
}

// GoFrame stands between the stack of a goroutine and that of one it waits for.
const GoFrame = "[go]"

// Followed returns p with each wait for another goroutine continued, after a
// GoFrame, into that goroutine's stack and state. Every total stays the same.
func (p *Profile) Followed() *Profile {
	out := *p
	out.Frames = append(slices.Clip(p.Frames), Frame{Function: GoFrame})
	out.Stacks = slices.Clip(p.Stacks)
	out.Samples = make([]Sample, len(p.Samples))
	joined := map[[2]int32]int32{}
	for i, s := range p.Samples {
		if s.Awaited.State != "" {
			pair := [2]int32{s.Stack, s.Awaited.Stack}
			if _, ok := joined[pair]; !ok {
				joined[pair] = int32(len(out.Stacks))
				out.Stacks = append(out.Stacks, slices.Concat(p.Stacks[s.Stack], []int32{int32(len(p.Frames))}, p.Stacks[s.Awaited.Stack]))
			}
			s.Stack, s.State, s.Awaited = joined[pair], s.Awaited.State, Awaited{}
		}
		out.Samples[i] = s
	}
	return &out
}
