package sampler

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
)

func randomG(random *rand.Rand) goruntime.G {
	return goruntime.G{
		StartPC: process.Addr(random.IntN(1 + random.IntN(8))), Status: goruntime.Status(random.IntN(5)),
		StackHi: 64, SP: process.Addr(random.IntN(2)),
	}
}

func TestStrataStayConsistentUnderRandomUpdates(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var table goroutineTable
	for now := time.Duration(0); now < 5*time.Minute; now += 100 * time.Millisecond {
		if random.IntN(50) == 0 || now == 0 {
			for _, s := range table.grow(make([]process.Addr, 2)) {
				table.update(s, randomG(random), now)
			}
		}
		s, g := table.slots[random.IntN(len(table.slots))], randomG(random)
		if random.IntN(2) == 0 {
			g = s.g
		}
		if want := g != s.g || g.Status == goruntime.Running; table.update(s, g, now) != want || want && !s.stratum.key.active {
			t.Fatalf("at %v, a move is misjudged", now)
		}
		members := 0
		for i, st := range table.strata {
			if members += len(st.slots); int(st.position) != i || table.byKey[st.key] != st || len(st.slots) == 0 {
				t.Fatalf("at %v, stratum %d is %+v", now, i, st)
			}
		}
		for _, s := range table.slots {
			if st := s.stratum; table.byKey[st.key] != st || st.slots[s.position] != s || st.key.startPC != s.g.StartPC {
				t.Fatalf("at %v, %+v is misplaced", now, s)
			}
		}
		if members != len(table.slots) || len(table.byKey) != len(table.strata) {
			t.Fatalf("at %v, strata hold %d of %d slots", now, members, len(table.slots))
		}
	}
}

func TestDrawsGiveEverySlotAMeanWeightOfOne(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var table goroutineTable
	for _, s := range table.grow(make([]process.Addr, 200)) {
		table.update(s, randomG(random), 0)
	}
	for _, quota := range []float64{0.5, 2, 7.3, 200} {
		const passes = 10_000
		weights := map[*slot]float64{}
		var picks []pick
		for range passes {
			picks = table.draw(table.draw(picks[:0], true, quota, random), false, quota, random)
			for _, p := range picks {
				weights[p.slot] += p.weight / passes
			}
		}
		for _, s := range table.slots {
			chance := min(quota/float64(len(s.stratum.slots)), 1)
			if fiveSigma := 5 * math.Sqrt((1-chance)/chance/passes); math.Abs(weights[s]-1) > fiveSigma+1e-9 {
				t.Errorf("quota %v: one of %d slots has a mean weight of %v", quota, len(s.stratum.slots), weights[s])
			}
		}
	}
}

func TestStuckGoroutineAmongIdleOnesIsAlwaysDrawn(t *testing.T) {
	var table goroutineTable
	idle := goruntime.G{Status: goruntime.Waiting, StackHi: 4096, SP: 3000}
	for _, s := range table.grow(make([]process.Addr, 1000)) {
		table.update(s, idle, 0)
	}
	stuck, deeper := table.slots[500], idle
	deeper.SP = 1000
	table.update(stuck, deeper, time.Second)
	table.update(stuck, deeper, time.Second+activeFor)
	picks := table.draw(nil, false, 2, rand.New(rand.NewPCG(1, 2)))
	if len(picks) != 3 || picks[2].slot != stuck || picks[2].weight != 1 || stuck.seen-stuck.since != activeFor {
		t.Errorf("picks = %+v, stuck = %+v", picks, stuck)
	}
}
