package discovery

import (
	"slices"

	"github.com/probe/probe/internal/callgraph"
)

// enoughLabelled is a number of samples beyond which more add little.
const enoughLabelled = 200

// Requests returns the samples that were taken while an endpoint's requests ran.
// Those that carry its label are exact, and cover its middleware too. Where they
// are few, as when requests were counted in windows or began before the probes
// did, all the samples under its handler stand in, if it has that to itself.
func Requests(p *callgraph.Profile, own Own, endpoint, soleHandler string) *callgraph.Profile {
	classes := own.classify(p)
	labelled := func(s *callgraph.Sample) bool {
		return s.Endpoint == endpoint && classes.Activity(s.Stack, s.State) == callgraph.Request
	}
	handled := func(s *callgraph.Sample) bool {
		return s.Endpoint == "" && slices.ContainsFunc(p.Stacks[s.Stack], func(id int32) bool { return p.Frames[id].Function == soleHandler })
	}
	stuck := map[int32]bool{}
	for _, w := range p.Waits {
		stuck[w.Stack] = stuck[w.Stack] || classes.Stuck(w)
	}
	var exact, others int64
	for i := range p.Samples {
		if s := &p.Samples[i]; s.Kind == callgraph.Wall && labelled(s) {
			exact += s.Count
		} else if s.Kind == callgraph.Wall && handled(s) {
			others += s.Count
		}
	}
	few := exact < min(enoughLabelled, others) || exact == 0
	return p.Filter(func(s *callgraph.Sample) bool { return labelled(s) || (few || stuck[s.Stack]) && handled(s) })
}

// StuckIn returns the hangs in the stacks that some samples of p have.
func StuckIn(p, part *callgraph.Profile, own Own) []Stuck {
	sampled := map[int32]bool{}
	for i := range part.Samples {
		sampled[part.Samples[i].Stack] = true
	}
	within := *p
	within.Waits = slices.DeleteFunc(slices.Clone(p.Waits), func(w callgraph.Wait) bool { return !sampled[w.Stack] })
	return findStuck(&within, own.classify(p))
}
