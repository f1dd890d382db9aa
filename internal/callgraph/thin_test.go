package callgraph

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"
)

// wander returns a second of samples, nearly all of different stacks. Each of a stack's
// levels is one of three functions, which are the same at every level if it is recursive.
func wander(random *rand.Rand, samples, depth int, recursive bool) *Profile {
	var b Builder
	b.Cover(time.Unix(1, 0), time.Unix(2, 0), time.Second)
	root := b.Frame(Frame{Function: "main"})
	ways := make([][3]int32, depth) // each is root until its frame has been added
	for range samples {
		stack := append(make([]int32, 0, 1+depth), root)
		for level := range depth {
			if recursive {
				level = 0
			}
			way := random.IntN(3)
			if ways[level][way] == root {
				ways[level][way] = b.Frame(Frame{Function: fmt.Sprint("level", level, "way", way)})
			}
			stack = append(stack, ways[level][way])
		}
		s := Sample{Stack: b.Stack(stack), State: Running, Count: 1, Label: Label{Endpoint: fmt.Sprint("/", random.IntN(2))}}
		s.Nanos[random.IntN(NumFolds)] = 1e6 + random.Int64N(2e6)
		b.Add(s)
	}
	add(&b, Wall, Running, 1, "main rare")
	b.AddWait(Wait{Stack: stackOf(&b, "main stuck"), State: Mutex, Goroutines: 3})
	return b.Profile()
}

func byLabel(p *Profile) map[Label]Amount {
	sums := map[Label]Amount{}
	for i := range p.Samples {
		sum := sums[p.Samples[i].Label]
		sum.Add(&p.Samples[i])
		sums[p.Samples[i].Label] = sum
	}
	return sums
}

func byCall(p *Profile) map[[2]string]Amount {
	calls := map[[2]string]Amount{}
	for name, sum := range p.Sums(Wall) {
		calls[[2]string{name}] = sum.Self
		for callee, amount := range sum.Callees {
			calls[[2]string{name, callee}] = *amount
		}
	}
	return calls
}

func TestDigestOfRecursionIsBoundedAndKeepsEveryCallsTime(t *testing.T) {
	t.Parallel()
	var digest Digest
	var whole Builder
	random := seeded()
	for range 12 {
		p := wander(random, 3000, 100, true)
		digest.Append(p)
		whole.Append(p)
		if size := digest.Profile().Size(); size > 2*digestBytes {
			t.Fatalf("it takes %d bytes", size)
		}
	}
	got, want := digest.Profile(), whole.Profile()
	if err := got.Check(); err != nil || !got.Thinned || got.Measured != want.Measured {
		t.Fatalf("thinned: %v, measured %v, %v", got.Thinned, got.Measured, err)
	}
	if !reflect.DeepEqual(byLabel(got), byLabel(want)) {
		t.Error("the endpoints' totals have changed")
	}
	if !reflect.DeepEqual(byCall(got), byCall(want)) {
		t.Error("the time of some call has changed")
	}
	if len(got.Waits) != 1 || got.Frames[got.Stacks[got.Waits[0].Stack][1]].Function != "stuck" {
		t.Errorf("the waits are %v", got.Waits)
	}
}

func TestMarginsCoverWhatThinningChanges(t *testing.T) {
	t.Parallel()
	random, missed, shares := seeded(), 0, 0
	var drift float64
	for range 10 {
		whole := wander(random, 10_000, 12, false)
		thin := whole.Thin(whole.Size() / 20)
		if size := thin.Size(); size > whole.Size()/18 || !reflect.DeepEqual(byLabel(thin), byLabel(whole)) {
			t.Fatalf("it takes %d bytes of %d, or its totals have changed", size, whole.Size())
		}
		got, want := thin.Sums(Wall), whole.Sums(Wall)
		if got["rare"] == nil || got["rare"].Total != want["rare"].Total {
			t.Fatal("a rare stack that is like no other was lost")
		}
		for level := range 12 {
			name := fmt.Sprint("level", level, "way0")
			pct, margin, _ := got[name].Total.Share(&got["main"].Total)
			truth, _, _ := want[name].Total.Share(&want["main"].Total)
			if shares, drift = shares+1, drift+pct-truth; math.Abs(pct-truth) > margin {
				missed++
			}
		}
	}
	if missed > shares/10 || math.Abs(drift/float64(shares)) > 0.6 {
		t.Errorf("%d of %d margins miss, and the mean error is %.2f points", missed, shares, drift/float64(shares))
	}
}

func TestThinningKeepsTotalsOfAnySamples(t *testing.T) {
	t.Parallel()
	random := seeded()
	for range 50 {
		p := wander(random, 300, 8, random.IntN(2) == 0)
		for i := range p.Samples[1:] {
			s := &p.Samples[i]
			s.Count = random.Int64N(3) * random.Int64N(40)
			for fold := range s.Nanos {
				s.Nanos[fold] = random.Int64N(2) * random.Int64N(2) * random.Int64N(1e9)
			}
			if random.IntN(4) == 0 {
				s.Awaited = Awaited{Stack: random.Int32N(int32(len(p.Stacks))), State: Mutex}
			}
		}
		thin := p.Thin(random.IntN(p.Size() / 2))
		if err := thin.Check(); err != nil || !reflect.DeepEqual(byLabel(thin), byLabel(p)) {
			t.Fatalf("the totals have changed, or %v", err)
		}
	}
}

func TestPartsOfAProfileAddUpToIt(t *testing.T) {
	whole := wander(seeded(), 2000, 30, false)
	const size = 50_000
	parts := whole.Split(size)
	var sum Builder
	for _, part := range parts {
		sum.Append(part)
	}
	if slices.ContainsFunc(parts, func(p *Profile) bool { return p.Size() > size*11/10 || p.Measured == 0 }) {
		t.Errorf("one of %d parts is too large, or has no time", len(parts))
	}
	if got := sum.Profile(); got.Measured != whole.Measured || len(got.Waits) != 1 || !reflect.DeepEqual(got.Samples, whole.Samples) || !reflect.DeepEqual(byCall(got), byCall(whole)) {
		t.Error("the parts differ from the whole")
	}
}
