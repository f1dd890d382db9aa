package sampler

import (
	"math"
	"math/rand/v2"
	"testing"
)

// The passes and the kernel together must count each instant of an off-CPU interval once,
// however late the passes are.
func TestOffCPUTimeIsCountedOnceWhateverThePassesDo(t *testing.T) {
	const period, start = 1000, 100
	for _, lateShare := range []float64{0, 0.2, 1} {
		random := rand.New(rand.NewPCG(1, 2))
		l := latePasses{period: period}
		gap := func() uint64 {
			if random.Float64() < lateShare {
				return 2*period + 1 + random.Uint64N(20*period)
			}
			return period/2 + random.Uint64N(period)
		}
		var truth, counted, since uint64
		var w window
		for range 100_000 {
			since += random.Uint64N(period)
			end := since + 1 + random.Uint64N(start<<random.IntN(8))
			for {
				if since+start <= w.to && w.to < end {
					counted += l.countedByPass(w, since+start)
				}
				if w.to >= end {
					break
				}
				w = l.pass(w.to + gap())
			}
			first, tail := l.countedByKernel(since, since+start, end)
			truth, counted, since = truth+end-since, counted+first+tail, end
		}
		if ratio := float64(counted) / float64(truth); math.Abs(ratio-1) > 0.01 || lateShare == 1 && counted != truth {
			t.Errorf("with %v of the passes late, %d of %d were counted", lateShare, counted, truth)
		}
	}
}
