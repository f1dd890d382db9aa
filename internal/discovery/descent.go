package discovery

import (
	"iter"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/probe/probe/internal/callgraph"
)

// Work is the samples of one kind of request or job, with stacks that begin at
// one root, go on into the goroutines that it waits for, and hold only the
// service's own functions and the first library call below them. If the work runs
// next to none of those, its libraries' functions take their place.
type Work struct {
	tree *callgraph.Node // nil without samples
	kind callgraph.Kind
	// Mean is the duration of one request, or 0 if that is not known.
	Mean   time.Duration
	spawns Spawns
	// short is the samples behind tree, and kept the functions that count as own there.
	short *callgraph.Profile
	kept  map[string]bool
}

const rootFrame = "[request]"

// NewWork takes the samples of p from the outermost function that start accepts,
// or whole if start is nil.
func NewWork(p *callgraph.Profile, own Own, start func(function string) bool) *Work {
	w := &Work{kind: SampleKind(p), kept: map[string]bool{}}
	p, w.spawns = Through(p, own)
	kept := own.answerFrames(p)
	for i, f := range p.Frames {
		kept[i] = kept[i] || start != nil && start(f.Function)
	}

	var b callgraph.Builder
	for _, s := range p.Samples {
		stack := p.Stacks[s.Stack]
		if start != nil {
			first := slices.IndexFunc(stack, func(id int32) bool { return start(p.Frames[id].Function) })
			if first < 0 {
				continue
			}
			stack = stack[first:]
		}
		short, last := []int32{b.Frame(callgraph.Frame{Function: rootFrame})}, -1
		for i, id := range stack {
			if kept[id] {
				short, last = append(short, b.Frame(p.Frames[id])), i
				w.kept[p.Frames[id].Function] = true
			}
		}
		if last >= 0 && last+1 < len(stack) {
			short = append(short, b.Frame(p.Frames[stack[last+1]]))
		}
		b.Add(callgraph.Sample{Kind: s.Kind, Stack: b.Stack(short), State: s.State, Count: s.Count, Nanos: s.Nanos})
	}
	w.short = b.Profile()
	w.tree = w.short.Tree(rootFrame, 0)
	return w
}

// Samples returns how many observations the work rests on.
func (w *Work) Samples() int64 {
	if w == nil || w.tree == nil {
		return 0
	}
	return w.tree.Of(w.kind).Count
}

// Time returns the time that was sampled.
func (w *Work) Time() time.Duration {
	if w.tree == nil {
		return 0
	}
	return w.tree.Of(w.kind).Duration()
}

// Functions returns the service's own functions that were sampled.
func (w *Work) Functions() iter.Seq[string] { return maps.Keys(w.kept) }

// Kind returns the samples that shares are taken from.
func (w *Work) Kind() callgraph.Kind { return w.kind }

// weigh returns a node's part of the work: its time in one request if that is
// known, and else its share.
func (w *Work) weigh(n *callgraph.Node) float64 {
	if n == nil || w.tree.Of(w.kind).Duration() == 0 {
		return 0
	}
	return float64(max(w.Mean, 1)) * float64(n.Of(w.kind).Duration()) / float64(w.tree.Of(w.kind).Duration())
}

// margin returns the uncertainty of weigh, which is 0 for a function that was not seen.
func (w *Work) margin(n *callgraph.Node) float64 {
	if n == nil {
		return 0
	}
	_, margin, _ := n.Of(w.kind).Share(w.tree.Of(w.kind))
	return float64(w.Mean) * margin / 100
}

// Stage is a function on the way down.
type Stage struct {
	*callgraph.Node
	Above   *callgraph.Node // what its share is of
	Spawned bool            // it begins a goroutine that the stage above waited for
	// Time is its time in one request, and Added the rise of that. They are 0
	// where Work.Mean is, and Added also without a baseline.
	Time, Added time.Duration
}

// Descent is the way from the start of some work to the deepest of the service's
// own functions that holds most of it.
type Descent struct {
	Stages []Stage
	Root   *callgraph.Node
	// Call is the library function in which the last stage spends most, if any.
	Call string
	// Spread means that the last stage's time goes to many callees, none dominant.
	Spread bool
	// Compared means that the way is that of most growth.
	Compared bool
	// Rise is then the growth of a whole request, and Margin that of the last stage's Added.
	Rise, Margin time.Duration
}

// Descend walks down the callees that take most time or, given a baseline, those
// whose time in a request has grown most.
func (w *Work) Descend(baseline *Work) Descent {
	d := Descent{Root: w.tree}
	if w.Samples() == 0 {
		return d
	}
	var before *callgraph.Node
	if baseline.Samples() > 0 && w.Mean > 0 && baseline.Mean > 0 {
		before = baseline.tree
	}
	d.Compared = before != nil
	gain := func(now, then *callgraph.Node) float64 {
		if then == nil {
			return w.weigh(now)
		}
		return w.weigh(now) - baseline.weigh(then)
	}
	at := w.tree
	for {
		// What no own callee has is the function's, whichever library spends it.
		var best, bestBefore *callgraph.Node
		rest := gain(at, before)
		for _, child := range at.Children {
			if then := childNamed(before, child.Frame.Function); w.continues(child) {
				rest -= gain(child, then)
				if best == nil || gain(child, then) > gain(best, bestBefore) {
					best, bestBefore = child, then
				}
			}
		}
		if best == nil || gain(best, bestBefore) <= max(rest, gain(at, before)/dominates) {
			d.Spread = best != nil && rest < gain(at, before)/dominates
			break
		}
		stage := Stage{Node: best, Above: at, Spawned: w.spawns[[2]string{at.Frame.Function, best.Frame.Function}]}
		at, before = best, bestBefore
		if w.Mean > 0 {
			stage.Time = time.Duration(w.weigh(at))
		}
		if d.Compared {
			stage.Added = time.Duration(gain(at, before))
			d.Rise, d.Margin = w.Mean-baseline.Mean, time.Duration(math.Hypot(w.margin(at), baseline.margin(before)))
		}
		d.Stages = append(d.Stages, stage)
	}
	for _, child := range at.Children {
		if !w.continues(child) && child.Frame.File != "" && gain(child, childNamed(before, child.Frame.Function)) > gain(at, before)/dominates {
			d.Call = child.Frame.Function
			break
		}
	}
	return d
}

// continues reports whether a node is more than the library call that ends a stack.
func (w *Work) continues(n *callgraph.Node) bool { return w.kept[n.Frame.Function] }

func childNamed(n *callgraph.Node, function string) *callgraph.Node {
	if n != nil {
		if i := slices.IndexFunc(n.Children, func(c *callgraph.Node) bool { return c.Frame.Function == function }); i >= 0 {
			return n.Children[i]
		}
	}
	return nil
}

// EndpointWork returns the work of an endpoint's requests, and the samples of p that
// it is made of.
func EndpointWork(p *callgraph.Profile, own Own, e *callgraph.Endpoint, soleHandler string) (*Work, *callgraph.Profile) {
	part := Requests(p, own, e.Name, soleHandler)
	w := NewWork(part, own, nil)
	w.Mean = MeanLatency(e)
	return w, part
}

// FunctionWork is EndpointWork for a function's calls, whose mean it leaves unknown.
func FunctionWork(p *callgraph.Profile, own Own, function string) (*Work, *callgraph.Profile) {
	is := func(name string) bool { return name == function }
	part := p.Focus(is)
	return NewWork(part, own, is), part
}

// MeanLatency is 0 if no request has ended.
func MeanLatency(e *callgraph.Endpoint) time.Duration {
	return e.Total / time.Duration(max(e.Latency.Total(), 1))
}

// CallsOf returns an endpoint's requests, which were counted in t, as anomalies are
// looked for in them.
func CallsOf(t *callgraph.Traffic, e *callgraph.Endpoint) Calls {
	e = e.Observed()
	return Calls{From: t.From, To: t.To, Latency: e.Latency, Max: e.Max, Checked: e.Checked(), Errors: e.Errors}
}
