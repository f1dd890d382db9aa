package discovery

import (
	"cmp"
	"maps"
	"slices"

	"github.com/probe/probe/internal/callgraph"
)

// maxBusiest bounds what Busiest returns, since it is stored for each measurement.
const maxBusiest = 200

// Busiest returns the functions that hold most of a profile's working wall time,
// callees included, each with its share from 0 to 1.
func Busiest(p *callgraph.Profile, own Own) map[string]float64 {
	classes := own.classify(p)
	shares, counted := map[string]float64{}, map[string]int{}
	var total float64
	for i := range p.Samples {
		s := &p.Samples[i]
		if s.Kind != callgraph.Wall || classes.Activity(s.Stack, s.State) < callgraph.Work {
			continue
		}
		nanos := float64(s.Nanos.Total())
		total += nanos
		for _, frame := range p.Stacks[s.Stack] {
			if name := p.Frames[frame].Function; nanos > 0 && counted[name] != i+1 {
				shares[name], counted[name] = shares[name]+nanos, i+1
			}
		}
	}
	names := slices.SortedFunc(maps.Keys(shares), func(a, b string) int { return cmp.Or(cmp.Compare(shares[b], shares[a]), cmp.Compare(a, b)) })
	busiest := map[string]float64{}
	for _, name := range names[:min(len(names), maxBusiest)] {
		busiest[name] = shares[name] / total
	}
	return busiest
}
