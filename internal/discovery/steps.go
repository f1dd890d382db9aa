package discovery

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/dwarf"
)

// Step is a function in a call tree that has been cut to what matters.
type Step struct {
	*callgraph.Node
	Own  bool
	tier tier
	// Via names the functions between the step above and this one. They were left
	// out because they only pass their time on.
	Via   []string
	Steps []*Step // most time first
}

// All visits s and the steps below it, each before its own.
func (s *Step) All() iter.Seq[*Step] {
	return func(yield func(*Step) bool) { s.visit(yield) }
}

func (s *Step) visit(yield func(*Step) bool) bool {
	return yield(s) && !slices.ContainsFunc(s.Steps, func(c *Step) bool { return !c.visit(yield) })
}

// Bottleneck returns the deepest of the service's own functions on the path
// that takes most time. If it has none, that is the deepest of a dependency's, or else of
// the standard library's, or else s. The path ends where time spreads over many callees.
func (s *Step) Bottleneck(kind callgraph.Kind) *Step {
	deepest := s
	for at := s; len(at.Steps) > 0 && at.Steps[0].Of(kind).Duration() > max(at.Self.Of(kind).Duration(), at.Of(kind).Duration()/dominates); {
		at = at.Steps[0]
		if at.tier >= max(deepest.tier, standardLibrary) &&
			(!isNameless(at.Frame) || isNameless(deepest.Frame) || at.tier > deepest.tier) {
			deepest = at
		}
	}
	return deepest
}

const (
	// A callee is on the dominant path if it has over one part in this many of
	// its caller's time.
	dominates = 3
	// passesOn is the share of its time that a function must spend in one callee
	// to be left out.
	passesOn = 0.95
	// minStepShare is the least share of the whole tree that gets a step.
	minStepShare = 0.01
	// maxChain is the longest run of own functions that pass their time on and
	// are all shown.
	maxChain = 3
)

type pruner struct {
	kind  callgraph.Kind
	own   Own
	least float64 // time that a step must have
}

// prune keeps at most limit steps of a tree, those with most time first, and
// returns how many it kept.
func prune(tree *callgraph.Node, kind callgraph.Kind, own Own, limit int) (*Step, int) {
	p := pruner{kind: kind, own: own}
	p.least = minStepShare * p.time(tree)
	root := p.step(tree)

	type candidate struct{ parent, step *Step }
	var frontier []candidate
	offer := func(parent *Step) {
		// A library's insides say little, unless they call back or are all there is.
		if parent.Own || !root.Own || p.callsOwn(parent.Node) {
			for _, child := range parent.Children {
				if p.time(child) >= p.least && p.time(child) > 0 {
					frontier = append(frontier, candidate{parent, p.skipChain(child, root.Own, parent == root && isClosure(root.Node))})
				}
			}
		}
	}
	offer(root)
	kept := 1
	for ; kept < limit && len(frontier) > 0; kept++ {
		slices.SortStableFunc(frontier, func(a, b candidate) int { return cmp.Compare(p.time(b.step.Node), p.time(a.step.Node)) })
		best := frontier[0]
		frontier = frontier[1:]
		best.parent.Steps = append(best.parent.Steps, best.step)
		offer(best.step)
	}
	return root, kept
}

func (p *pruner) step(n *callgraph.Node) *Step {
	tier := p.own.tier(n.Frame)
	return &Step{Node: n, Own: tier == ownCode, tier: tier}
}

// isNameless reports a function of a stripped native program, which goes by its offset.
func isNameless(f callgraph.Frame) bool { return strings.Contains(f.Function, "+0x") }

func isClosure(n *callgraph.Node) bool { return dwarf.ParseName(n.Frame.Function).Closure != "" }

func (p *pruner) time(n *callgraph.Node) float64 { return float64(n.Of(p.kind).Duration()) }

func (p *pruner) callsOwn(n *callgraph.Node) bool {
	return slices.ContainsFunc(n.Children, func(c *callgraph.Node) bool {
		return p.time(c) >= p.least && (p.own.Frame(c.Frame) || p.callsOwn(c))
	})
}

// skipChain returns the step for n or, if n starts a run of functions that pass
// their time on, for a function further down that run. If wantName,
// that is the first with a name: below a router's closure, it is the real handler.
func (p *pruner) skipChain(n *callgraph.Node, wantOwn, wantName bool) *Step {
	chain := []*callgraph.Node{n}
	for at := n; len(at.Children) > 0 && p.time(at.Children[0]) >= passesOn*p.time(n); {
		at = at.Children[0]
		chain = append(chain, at)
	}
	least := ownCode
	if !wantOwn {
		least = runtimeCode
		for _, link := range chain {
			least = max(least, min(p.own.tier(link.Frame), dependency))
		}
	}
	var shownAt []int
	for i, link := range chain {
		if p.own.tier(link.Frame) >= least {
			shownAt = append(shownAt, i)
		}
	}
	if named := slices.DeleteFunc(slices.Clone(shownAt), func(i int) bool { return isNameless(chain[i].Frame) }); len(named) > 0 {
		shownAt = named
	}
	if least == runtimeCode {
		shownAt = shownAt[:1] // the call that was made says more than how it waits
	}
	shown := 0
	named := slices.IndexFunc(shownAt, func(i int) bool { return !isClosure(chain[i]) })
	switch {
	case wantName && named >= 0:
		shown = shownAt[named]
	case len(shownAt) > maxChain:
		shown = shownAt[len(shownAt)-1]
	case len(shownAt) > 0:
		shown = shownAt[0]
	}
	step := p.step(chain[shown])
	for _, link := range chain[:shown] {
		step.Via = append(step.Via, link.Frame.Function)
	}
	return step
}
