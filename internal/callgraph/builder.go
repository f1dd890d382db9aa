package callgraph

import (
	"encoding/binary"
	"time"
)

// Builder makes a Profile in which no frame, stack or sample occurs twice.
// Its zero value is ready.
type Builder struct {
	profile Profile
	frames  map[Frame]int32
	stacks  map[string]int32
	samples map[sampleKey]int
	waits   map[sampleKey]int
	key     []byte
}

type sampleKey struct {
	kind    Kind
	stack   int32
	state   State
	label   Label
	awaited Awaited
}

// put sets a key in a map, which it makes first if it is nil.
func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

// Frame returns the index of a frame, which it adds if that is new.
func (b *Builder) Frame(f Frame) int32 {
	id, ok := b.frames[f]
	if !ok {
		id = int32(len(b.profile.Frames))
		put(&b.frames, f, id)
		b.profile.Frames = append(b.profile.Frames, f)
	}
	return id
}

// Stack returns the index of a stack, given outermost frame first, which it
// copies if that is new.
func (b *Builder) Stack(frames []int32) int32 {
	b.key = b.key[:0]
	for _, frame := range frames {
		b.key = binary.AppendUvarint(b.key, uint64(frame))
	}
	id, ok := b.stacks[string(b.key)]
	if !ok {
		id = int32(len(b.profile.Stacks))
		put(&b.stacks, string(b.key), id)
		b.profile.Stacks = append(b.profile.Stacks, append([]int32(nil), frames...))
	}
	return id
}

// Add adds a sample of a stack that Stack returned.
func (b *Builder) Add(s Sample) {
	key := sampleKey{s.Kind, s.Stack, s.State, s.Label, s.Awaited}
	if i, ok := b.samples[key]; ok {
		b.profile.Samples[i].Count += s.Count
		b.profile.Samples[i].Nanos.Add(&s.Nanos)
		return
	}
	put(&b.samples, key, len(b.profile.Samples))
	b.profile.Samples = append(b.profile.Samples, s)
}

// AddWait adds waiting goroutines at a stack that Stack returned.
func (b *Builder) AddWait(w Wait) {
	key := sampleKey{stack: w.Stack, state: w.State}
	if i, ok := b.waits[key]; ok {
		old := &b.profile.Waits[i]
		old.Goroutines += w.Goroutines
		old.Longest = max(old.Longest, w.Longest)
		return
	}
	put(&b.waits, key, len(b.profile.Waits))
	b.profile.Waits = append(b.profile.Waits, w)
}

// Cover extends the profile's period to include a later one, of which measured was under
// measurement.
func (b *Builder) Cover(from, to time.Time, measured time.Duration) {
	if b.profile.From.IsZero() {
		b.profile.From = from
	}
	b.profile.To = Later(b.profile.To, to)
	b.profile.Measured += measured
}

// Append adds a profile of a later period, whose waits replace the earlier ones.
func (b *Builder) Append(p *Profile) {
	b.Cover(p.From, p.To, p.Measured)
	b.profile.Thinned = b.profile.Thinned || p.Thinned
	frames := make([]int32, len(p.Frames))
	for i, f := range p.Frames {
		frames[i] = b.Frame(f)
	}
	stacks := make([]int32, len(p.Stacks))
	var renumbered []int32
	for i, stack := range p.Stacks {
		renumbered = renumbered[:0]
		for _, frame := range stack {
			renumbered = append(renumbered, frames[frame])
		}
		stacks[i] = b.Stack(renumbered)
	}
	for _, s := range p.Samples {
		s.Stack = stacks[s.Stack]
		if s.Awaited.State != "" {
			s.Awaited.Stack = stacks[s.Awaited.Stack]
		}
		b.Add(s)
	}
	b.profile.Waits = nil
	clear(b.waits)
	for _, w := range p.Waits {
		w.Stack = stacks[w.Stack]
		b.AddWait(w)
	}
}

// Profile returns the profile, which later calls on b change.
func (b *Builder) Profile() *Profile { return &b.profile }
