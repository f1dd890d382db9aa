package callgraph

import (
	"math/rand/v2"
	"testing"
)

func TestEveryPlaceWithSeveralLinesIsFound(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		p := &Profile{}
		for i := range 6 {
			p.Frames = append(p.Frames, Frame{Function: string(rune('a' + i/2)), Line: 1 + i%2})
		}
		for range 1 + random.IntN(40) {
			stack := make([]int32, 1+random.IntN(6))
			for i := range stack {
				stack[i] = random.Int32N(6)
			}
			p.Stacks = append(p.Stacks, stack)
		}
		c, lines := Classify(p, func(function string) bool { return function != "c" }), map[callPath]int{}
		for _, stack := range p.Stacks {
			c.visitOwnFrames(stack, func(at callPath, line int) { lines[at] |= line })
		}
		for at, seen := range lines {
			if got, want := c.lines[at] == severalLines, seen == 1|2; got != want {
				t.Fatalf("a place has several lines: %v, want %v, in %v", got, want, p.Stacks)
			}
		}
	}
}
