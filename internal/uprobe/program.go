package uprobe

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/cilium/ebpf"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/goruntime"
)

// The sizes of the kernel's tables. What does not fit is counted as lost.
const (
	maxCalls      = 1 << 16 // in progress at once
	maxDetailed   = 1 << 13 // of those, the ones with callees
	maxCaptured   = 1 << 11 // and the ones with arguments
	maxEdges      = 1 << 16 // callees, times the buckets of their caller's durations
	maxErrorKinds = 1 << 10
	// Unasked probes are on a few slow functions, and should take little memory.
	maxUnaskedCalls = 1 << 13
	maxSeenCallers  = 1 << 12 // probed or not
)

// spareOutliers is room for the entries that races leave in the map of outliers. In a burst of calls that
// each take longer than the last, two processors often displace the same one.
const spareOutliers = 1024

// body is one compiled instance of a timed function.
type body struct {
	*plan
	function      int
	args, results *goruntime.Capture // nil unless they are captured
}

// load loads bpf/timer.c and tells it of the session's sites.
func (s *Session) load() error {
	costs, err := HitCosts()
	if err != nil {
		return err
	}
	sites := map[uint64]bpf.TimerSite{}
	for id, b := range s.bodies {
		for i := range b.sites {
			site := s.describeSite(id, i)
			site.Cost = uint32(costs.of(b.isCheap(i), &s.opts))
			at := uint64(s.functions[b.function].file.loaded(b.insts[i].Addr))
			if other, shared := sites[at]; shared && other.Function != site.Function {
				return fmt.Errorf("%s and %s share code; time one at a time", s.functions[other.Function].Name, s.functions[b.function].Name)
			}
			sites[at] = site
		}
	}
	s.probes = len(sites)
	if len(sites) > s.linker.maxSites() {
		return advice.Errorf("that takes %d probes, and the limit on this kernel is %d; name fewer functions, or %v", len(sites), s.linker.maxSites(), advice.NoCallees)
	}
	sentinels := map[uint64]uint8{}
	if (!s.opts.Unasked || s.opts.Failures) && slices.ContainsFunc(s.bodies, func(b body) bool { return b.error != nil }) {
		for _, data := range s.errors.Sentinels() {
			sentinels[uint64(data)] = 1
		}
	}
	plans := s.capturePlans()

	spec, err := bpf.LoadTimer()
	if err != nil {
		return err
	}
	sizes := map[string]int{
		"sites": len(sites), "sentinels": len(sentinels), "plans": 2 * len(s.bodies), "histograms": len(s.functions),
		"calls": maxCalls, "errors": maxErrorKinds, "outliers": MaxOutliers*len(s.functions) + spareOutliers,
	}
	if s.opts.Unasked {
		sizes["calls"], sizes["outliers"] = maxUnaskedCalls, 0
	}
	if s.opts.Callees {
		sizes["details"], sizes["innermost"], sizes["edges"] = maxDetailed, maxDetailed, maxEdges
	}
	if s.has(again) {
		sizes["looping"] = maxUnaskedCalls
	}
	if s.has(tailCall) {
		sizes["tails"], sizes["callers"], sizes["caller_sites"] = sizes["calls"], maxSeenCallers, s.linker.maxSites()
	}
	if s.hasNative() {
		sizes["snapshots"] = min(sizes["outliers"], 3*MaxOutliers*len(s.functions)+spareOutliers/8)
	}
	if s.opts.Args {
		sizes["arguments"] = maxCaptured
	}
	if s.opts.Failures {
		sizes["failures"] = failureRingBytes
	}
	for name, size := range sizes {
		spec.Maps[name].MaxEntries = uint32(max(size, 1))
	}
	for _, program := range spec.Programs {
		if program.Type == ebpf.Kprobe {
			program.AttachType = s.linker.attachType()
		}
	}
	if err := spec.Variables["settings"].Set(s.settings()); err != nil {
		return err
	}
	target, err := goruntime.Target(s.image.Process, s.opts.Layout)
	if err != nil {
		return err
	}
	if err := s.loadObjects(spec, target); err != nil {
		return err
	}
	return errors.Join(fill(s.objects.Sites, sites), fill(s.objects.Sentinels, sentinels), fill(s.objects.Plans, plans))
}

// loadObjects spares the verifier the program for callers, unless it is needed.
func (s *Session) loadObjects(spec *ebpf.CollectionSpec, target bpf.Target) error {
	if !s.has(tailCall) {
		spec.Programs["on_caller"] = s.linker.emptySpec()
	}
	var all struct {
		bpf.TimerObjects
		PhaseMap *ebpf.Map `ebpf:".data.phases"`
	}
	err := bpf.Load(spec, target, &all)
	s.objects, s.phaseMap = all.TimerObjects, all.PhaseMap
	return err
}

// has reports whether any site of the session has an action.
func (s *Session) has(action uint8) bool {
	return slices.ContainsFunc(s.functions, func(f *timedFunction) bool { return f.actions&action != 0 })
}

func (s *Session) hasNative() bool {
	return slices.ContainsFunc(s.bodies, func(b body) bool { return b.native() })
}

func (s *Session) settings() bpf.TimerSettings {
	layout := s.image.Layout()
	settings := bpf.TimerSettings{
		MinDuration: uint64(s.opts.MinDuration), MaxDuration: math.MaxUint64, Every: uint32(s.opts.Every),
		ImageStart: uint64(s.image.Loaded(min(layout.Text.Start, layout.Types.Start))),
		ImageEnd:   uint64(s.image.Loaded(max(layout.BSS.End, layout.NoPtrBSS.End))),
	}
	if s.opts.MaxDuration > 0 {
		settings.MaxDuration = uint64(s.opts.MaxDuration)
	}
	if s.linker.multi {
		settings.LinkFilters = 1
	}
	if s.opts.Unasked {
		settings.MaxDuration = 0 // nobody looks at their outliers
	}
	if s.opts.Callees {
		settings.Callees = 1
	}
	if s.opts.Callees && s.opts.Layout != nil {
		d := goruntime.ReadDefers(s.image.Binary)
		settings.G_defer, settings.DeferSp, settings.DeferFunc, settings.DeferLink = d.Head, d.SP, d.Func, d.Link
	}
	if s.opts.Args {
		settings.Args = 1
	}
	if s.hasNative() {
		settings.Native = 1
	}
	if s.opts.Failures && s.opts.Layout != nil {
		settings.Failures, settings.G_parent = 1, s.opts.Layout.G.ParentID
	}
	return settings
}

func (s *Session) capturePlans() map[uint32]bpf.TimerPlan {
	plans := map[uint32]bpf.TimerPlan{}
	for id, b := range s.bodies {
		if b.args == nil {
			continue
		}
		for i, capture := range []*goruntime.Capture{b.args, b.results} {
			plan := bpf.TimerPlan{Count: uint64(len(capture.Fetches))}
			copy(plan.Fetches[:], capture.Fetches)
			plans[uint32(2*id+i)] = plan
		}
	}
	return plans
}
