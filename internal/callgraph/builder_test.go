package callgraph

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// stackOf adds a stack written as "outer:12 +inlined inner", where 12 is a line.
func stackOf(b *Builder, text string) int32 {
	var frames []int32
	for word := range strings.FieldsSeq(text) {
		var f Frame
		word, f.Inlined = strings.CutPrefix(word, "+")
		name, line, _ := strings.Cut(word, ":")
		f.Function = name
		f.Line, _ = strconv.Atoi(line)
		frames = append(frames, b.Frame(f))
	}
	return b.Stack(frames)
}

// add adds n samples of a millisecond, spread evenly over the folds.
func add(b *Builder, kind Kind, state State, n int64, stack string) int32 {
	s := Sample{Kind: kind, Stack: stackOf(b, stack), State: state, Count: n}
	for i := range s.Nanos {
		s.Nanos[i] = n * int64(time.Millisecond) / NumFolds
	}
	b.Add(s)
	return s.Stack
}

func TestAppendAddsSamplesAndReplacesWaits(t *testing.T) {
	var early, late, sum, want Builder
	add(&early, Wall, Sleep, 1, "a b")
	early.AddWait(Wait{add(&early, Wall, Mutex, 2, "a c"), Mutex, 7, time.Second})
	early.Cover(time.Unix(10, 0), time.Unix(20, 0), 9*time.Second)
	late.AddWait(Wait{add(&late, Wall, Mutex, 4, "a c"), Mutex, 1, 3 * time.Second})
	late.AddWait(Wait{stackOf(&late, "a c"), Mutex, 2, 2 * time.Second})
	add(&late, CPU, Running, 8, "a b")
	add(&late, Wall, Running, 16, "a b")
	late.Cover(time.Unix(30, 0), time.Unix(40, 0), 10*time.Second)
	sum.Append(early.Profile())
	sum.Append(late.Profile())

	add(&want, Wall, Sleep, 1, "a b")
	want.AddWait(Wait{add(&want, Wall, Mutex, 6, "a c"), Mutex, 3, 3 * time.Second})
	add(&want, CPU, Running, 8, "a b")
	add(&want, Wall, Running, 16, "a b")
	want.Cover(time.Unix(10, 0), time.Unix(40, 0), 19*time.Second)
	if diff := cmp.Diff(want.Profile(), sum.Profile()); diff != "" {
		t.Error(diff)
	}
	p := sum.Profile()
	if len(p.Frames) != 3 || len(p.Stacks) != 2 || len(p.Samples) != 4 || len(p.Waits) != 1 || p.Samples[1].Count != 6 {
		t.Errorf("something occurs twice in %+v", p)
	}
	if sum.Append(&Profile{}); !p.To.Equal(time.Unix(40, 0)) {
		t.Errorf("an empty profile moved the end to %v", p.To)
	}
}

func TestBuilderCopiesStacksAndTellsThemApart(t *testing.T) {
	var b Builder
	frames := []int32{1, 1}
	first := b.Stack(frames)
	frames[0] = 129
	if b.Stack(frames) == first || b.Stack([]int32{129}) == first || b.Stack([]int32{1, 1}) != first || b.Profile().Stacks[first][0] != 1 {
		t.Errorf("stacks are %v", b.Profile().Stacks)
	}
}

func TestCheckFindsIndexesThatPointNowhere(t *testing.T) {
	for name, damage := range map[string]func(*Profile){
		"empty stack": func(p *Profile) { p.Stacks[0] = nil },
		"frame":       func(p *Profile) { p.Stacks[0][1] = 2 },
		"sample":      func(p *Profile) { p.Samples[0].Stack = -1 },
		"wait":        func(p *Profile) { p.Waits[0].Stack = 1 },
	} {
		var b Builder
		b.AddWait(Wait{Stack: add(&b, Wall, Sleep, 1, "a b")})
		if err := b.Profile().Check(); err != nil {
			t.Fatal(err)
		}
		if damage(b.Profile()); b.Profile().Check() == nil {
			t.Errorf("a bad %s passes", name)
		}
	}
}
