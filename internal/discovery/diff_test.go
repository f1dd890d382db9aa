package discovery

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
)

// simulate serves 300 requests that spend costs, in milliseconds, in as many
// functions, and takes 1,000 samples of them.
func simulate(random *rand.Rand, costs []float64) Unit {
	var b callgraph.Builder
	var total float64
	for _, cost := range costs {
		total += cost
	}
	frame := func(name string) int32 { return b.Frame(callgraph.Frame{Function: name, File: "main.go"}) }
	for range 1000 {
		i := 0
		for at := random.Float64() * total; at > costs[i]; i++ {
			at -= costs[i]
		}
		s := callgraph.Sample{Stack: b.Stack([]int32{frame("main.handle"), frame(fmt.Sprint("main.step", i)), frame("time.Sleep")}), State: callgraph.Sleep, Count: 1}
		s.Nanos[random.IntN(callgraph.NumFolds)] = 2e7
		b.Add(s)
	}
	u := Unit{Work: NewWork(b.Profile(), nil, nil), Calls: minutes(0, 1, 300, logNormal(random, total, 0.15, 0))[0]}
	u.Work.Mean = u.Calls.Mean()
	return u
}

func TestDiffTellsATenthFromNoise(t *testing.T) {
	random := rand.New(rand.NewPCG(9, 10))
	const tries = 200
	var invented, found, bystanders int
	for try := range tries {
		costs := []float64{40, 20, 10, 10, 5, 5, 4, 3, 2, 1}
		old := simulate(random, costs)
		if shifts, _ := Diff(old, simulate(random, costs)); len(shifts) > 0 {
			invented++
		}
		slowed := try % len(costs)
		costs[slowed] += 10
		shifts, _ := Diff(old, simulate(random, costs))
		var first Shift
		for _, s := range shifts {
			if !s.Inherited && s.Frame.Function != fmt.Sprint("main.step", slowed) {
				bystanders++
			}
			if !s.Inherited && s.Added > first.Added {
				first = s
			}
		}
		if first.Frame.Function == fmt.Sprint("main.step", slowed) && first.Call == "time.Sleep" && (first.Added-10*time.Millisecond).Abs() < 2*first.Margin {
			found++
		}
	}
	if invented > tries/50 || found < tries*95/100 || bystanders > tries/25 {
		t.Errorf("of %d tries, %d invented a change, and %d found the real one with %d others", tries, invented, found, bystanders)
	}
}

func TestDiffSeesAChangeThatAnotherHides(t *testing.T) {
	random := rand.New(rand.NewPCG(11, 12))
	shifts, whole := Diff(simulate(random, []float64{60, 10, 30}), simulate(random, []float64{30, 40, 30}))
	if whole != 0 || len(shifts) != 2 || shifts[0].Added > -20*time.Millisecond || shifts[1].Added < 20*time.Millisecond {
		t.Errorf("the whole changed by %v, and its parts by %+v", whole, shifts)
	}
}

func TestDiffListsBothOfTwoSmallChanges(t *testing.T) {
	random := rand.New(rand.NewPCG(13, 14))
	const tries = 100
	var both int
	for range tries {
		shifts, _ := Diff(simulate(random, []float64{60, 20, 10, 10}), simulate(random, []float64{60, 20, 17, 17}))
		if len(slices.DeleteFunc(shifts, func(s Shift) bool { return s.Frame.Function < "main.step2" })) == 2 {
			both++
		}
	}
	if both < tries*85/100 {
		t.Errorf("%d of %d tries found both", both, tries)
	}
}
