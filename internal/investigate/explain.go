package investigate

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/present"
	"github.com/probe/probe/internal/report"
)

// explainNothing words the answer for a subject that no sample fell in.
func (t *evidence) explainNothing() {
	t.next = advice.Textf("Send it some load and ask again, or look for the function with %v.", advice.Search)
	// The subject may be a route that takes any method.
	all := t.history.Between(time.Time{}, time.Time{}).Endpoints
	earlier := slices.IndexFunc(all, func(e callgraph.Endpoint) bool {
		return e.Latency.Total() > 0 && t.subject.Endpoint != "" && (e.Name == t.subject.Endpoint || strings.HasSuffix(e.Name, " "+t.subject.Endpoint))
	})
	switch {
	case t.profile.Measured == 0:
		t.finding, t.next = fmt.Sprintf("Nothing of %s has been sampled.", t.view.Service), advice.Textf("Measure it with %v, and ask again.", advice.Attach)
	case t.name() == "":
		t.finding = fmt.Sprintf("%s did no work while it was measured.", t.view.Service)
	case t.traffic != nil && t.traffic.Latency.Total() > 0:
		p95, _ := t.traffic.Percentile(0.95)
		t.finding = fmt.Sprintf("%s has a p95 of %v ms, and no function stands out in its few samples.", t.name(), api.InMillis(p95))
		if t.timeable(t.handler) {
			t.next = advice.Textf("Time its calls with %v.", advice.TraceCallees(t.handler))
		}
	case earlier >= 0:
		p95, _ := all[earlier].Percentile(0.95)
		t.finding = fmt.Sprintf("%s had no requests in the latest measurement. Before that its p95 was %v ms.", all[earlier].Name, api.InMillis(p95))
	default:
		t.finding = fmt.Sprintf("%s did not run while the service was measured.", t.name())
	}
}

// explainTime words the answer for a bottleneck. over says what its share is of.
func (t *evidence) explainTime(over string) {
	r := t.reply
	b, last := r.Bottleneck, r.Path[len(r.Path)-1]
	if stop := report.StopOf(t.profile); stop.Whole() {
		t.finding, t.next = stop.Finding(), advice.Textf(report.AfterStop)
		return
	}
	var sentences []string
	say := func(format string, args ...any) { sentences = append(sentences, fmt.Sprintf(format, args...)) }
	switch change := t.history.Endpoints[t.subject.Endpoint]; {
	case len(r.Stuck) > 0:
		say("%s hangs: %d of its goroutines have waited for %.1f s or more.", t.name(), r.Stuck[0].Goroutines, report.WaitedSeconds(r.Stuck[0]))
	case change.Slower:
		say("The p95 of %s rose from %v ms to %v ms.", t.name(), api.InMillis(change.Baseline.P95()), api.InMillis(change.Current.P95()))
	case change.Judged():
		say("%s is no slower than before, with a p95 of %v ms.", t.name(), api.InMillis(change.Current.P95()))
	case r.Endpoint != nil && r.Endpoint.P95LatencyMs != nil:
		say("%s has a p95 of %v ms, with no baseline to compare.", t.name(), *r.Endpoint.P95LatencyMs)
	default:
		over = "the time of " + t.name()
	}
	if last.AddedMs != nil {
		say("%s grew most, by %v ms a request, and takes %.0f%% of %s%s.", dwarf.ShortName(b.FunctionName), *last.AddedMs, b.PathPct, over, howSpent(b))
	} else {
		say("%s takes %.0f%% of %s%s.", dwarf.ShortName(b.FunctionName), b.PathPct, over, howSpent(b))
	}
	next := b.FunctionName
	if h := r.LockHolder; h != nil {
		next = h.FunctionName
		holder := dwarf.ShortName(h.FunctionName)
		if h.Bottleneck.FunctionName != h.FunctionName {
			holder += ", whose time goes to " + dwarf.ShortName(h.Bottleneck.FunctionName)
		}
		say("The lock is probably held by %s%s.", holder, howSpent(h.Bottleneck))
	}
	t.finding = strings.Join(sentences, " ")
	t.next = advice.Textf("See its callers and callees with %v.", advice.Context(next))
	// A function that is inlined has no calls to time, but the one around it has.
	for _, step := range slices.Backward(r.Path) {
		if len(r.Stuck) == 0 && !step.Inlined && r.LockHolder == nil && t.timeable(step.FunctionName) {
			t.next = advice.Textf("Time each call with %v, or see its neighbours with %v.", advice.TraceCallees(step.FunctionName), advice.Context(next))
			break
		}
	}
}

// timeable reports whether a function of the build, or of a library, can be traced.
func (t *evidence) timeable(function string) bool {
	return discovery.Timeable(discovery.Lookup(t.graph.Functions, function)) || discovery.Timeable(discovery.Lookup(discovery.SampledFunctions(t.profile), function))
}

func howSpent(b *api.Bottleneck) string {
	spent := present.Spent(b.CPUPct, b.WaitReason)
	if spent != "" && b.Call != "" {
		spent += ", in " + dwarf.ShortName(b.Call)
	}
	return present.InBrackets(spent)
}
