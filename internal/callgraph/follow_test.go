package callgraph

import (
	"maps"
	"strings"
	"testing"
)

func TestFollowedContinuesWaitsAndLeavesItsSourceAlone(t *testing.T) {
	var b Builder
	parent, child := b.Stack([]int32{b.Frame(Frame{Function: "parent"})}), b.Stack([]int32{b.Frame(Frame{Function: "child"})})
	b.Add(Sample{Stack: parent, State: Group, Nanos: Folds{1}})
	b.Add(Sample{Stack: parent, State: Group, Nanos: Folds{2}, Awaited: Awaited{child, Sleep}})
	b.Add(Sample{Stack: parent, State: Group, Nanos: Folds{4}, Awaited: Awaited{child, Running}, Label: Label{Endpoint: "/a"}})
	b.Add(Sample{Stack: child, State: Sleep, Nanos: Folds{8}})
	fold := func(p *Profile) map[string]int64 {
		lines := map[string]int64{}
		for _, s := range p.Samples {
			var words []string
			for _, id := range p.Stacks[s.Stack] {
				words = append(words, p.Frames[id].Function)
			}
			lines[strings.Join(words, ";")+" "+string(s.State)+s.Endpoint] += s.Nanos.Total()
		}
		return lines
	}
	before, followed := fold(b.Profile()), b.Profile().Followed()
	want := map[string]int64{"parent wait group": 1, "parent;[go];child sleep": 2, "parent;[go];child running/a": 4, "child sleep": 8}
	if got := fold(followed); !maps.Equal(got, want) || len(followed.Stacks) != 3 || followed.Check() != nil {
		t.Errorf("followed: %v in %d stacks", got, len(followed.Stacks))
	}
	if again := fold(followed.Followed()); !maps.Equal(again, want) {
		t.Errorf("followed twice: %v", again)
	}
	if after := fold(b.Profile()); !maps.Equal(after, before) {
		t.Errorf("the source changed from %v to %v", before, after)
	}
}
