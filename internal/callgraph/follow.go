package callgraph

// Awaited is where a goroutine was while the one that started it waited for it.
// Of several, each observation picks one at random, so the wait is divided
// equally among those still running, and the last to finish gets the rest.
type Awaited struct {
	// Stack indexes Profile.Stacks. If that goroutine waited for one of its own,
	// the stack goes on with a GoFrame and that one's.
	Stack int32
	State State // empty if nothing was awaited
}

// GoFrame stands between the stack of a goroutine and that of one it waits for.
const GoFrame = "[go]"

// Followed returns p with each wait for another goroutine continued, after a
// GoFrame, into that goroutine's stack and state. Every total stays the same.
func (p *Profile) Followed() *Profile {
	out := *p
	out.Frames = append(p.Frames[:len(p.Frames):len(p.Frames)], Frame{Function: GoFrame})
	out.Stacks = p.Stacks[:len(p.Stacks):len(p.Stacks)]
	out.Samples = make([]Sample, len(p.Samples))
	for i, s := range p.Samples {
		if s.Awaited.State != "" {
			stack := append(append(append([]int32(nil), p.Stacks[s.Stack]...), int32(len(p.Frames))), p.Stacks[s.Awaited.Stack]...)
			s.Stack, s.State, s.Awaited = int32(len(out.Stacks)), s.Awaited.State, Awaited{}
			out.Stacks = append(out.Stacks, stack)
		}
		out.Samples[i] = s
	}
	return &out
}
