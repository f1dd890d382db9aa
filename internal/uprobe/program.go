package uprobe

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/cilium/ebpf"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/goruntime"
)

// The sizes of the kernel's tables. What does not fit is counted as lost.
const (
	maxCalls      = 1 << 16 // in progress at once
	maxDetailed   = 1 << 13 // of those, the ones with callees
	maxCaptured   = 1 << 11 // and the ones with arguments
	maxEdges      = 1 << 16 // callees, times the buckets of their caller's durations
	maxErrorKinds = 1 << 10
	// Unasked probes are on few and slow functions, and should be light.
	maxUnaskedCalls = 1 << 13
)

// inMemory is IN_MEMORY of bpf/timer.h.
const inMemory = 0xff

// registerWords gives the place in struct pt_regs of each register, by its
// hardware number.
var registerWords = [16]uint8{10, 11, 12, 5, 19, 4, 13, 14, 9, 8, 7, 6, 3, 2, 1, 0}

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
			site.Cost = uint32(costs.of(b.emulated(i), &s.opts))
			sites[uint64(s.image.Loaded(b.insts[i].Addr))] = site
		}
	}
	if len(sites) > s.linker.maxSites() {
		return fmt.Errorf("that takes %d probes, and the limit on this kernel is %d; name fewer functions, or leave out --callees", len(sites), s.linker.maxSites())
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
		"calls": maxCalls, "errors": maxErrorKinds, "outliers": 3 * MaxOutliers * len(s.functions),
	}
	if s.opts.Unasked {
		sizes["calls"], sizes["outliers"] = maxUnaskedCalls, 0
	}
	if s.opts.Callees {
		sizes["details"], sizes["innermost"], sizes["edges"] = maxDetailed, maxDetailed, maxEdges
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
	spec.Programs["on_hit"].AttachType = s.linker.attachType()
	if err := spec.Variables["settings"].Set(s.settings()); err != nil {
		return err
	}
	target, err := goruntime.Target(s.image.Process, s.opts.Layout)
	if err != nil {
		return err
	}
	if err := bpf.Load(spec, target, &s.objects); err != nil {
		return err
	}
	return errors.Join(fill(s.objects.Sites, sites), fill(s.objects.Sentinels, sentinels), fill(s.objects.Plans, plans))
}

func fill[K comparable, V any](m *ebpf.Map, entries map[K]V) error {
	for key, value := range entries {
		if err := m.Put(key, value); err != nil {
			return fmt.Errorf("filling %v: %w", m, err)
		}
	}
	return nil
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
	if s.opts.Args {
		settings.Args = 1
	}
	if s.opts.Failures {
		settings.Failures, settings.G_parent = 1, s.opts.Layout.G.ParentID
	}
	return settings
}

func (s *Session) describeSite(bodyID, i int) bpf.TimerSite {
	b := s.bodies[bodyID]
	in := b.insts[i]
	frameSize, _ := s.image.SPDelta(b.fn, in.Addr) // planSites has checked it
	site := bpf.TimerSite{
		Function: uint8(b.function), Body: uint32(bodyID), FrameSize: uint32(frameSize),
		Actions: b.sites[i], Condition: in.Cond,
	}
	if b.keepsG {
		site.G_inR14 = 1
	}
	if site.Actions[fallsThrough]&call != 0 {
		if site.Callee = s.callees.identify(b.fn, in); site.Callee == 0 {
			site.CalleeRegister = registerWords[in.Reg]
		}
	}
	switch e := b.error; {
	case e == nil:
	case e.Register < 0:
		site.ErrorRegister[0], site.ErrorOffset = inMemory, uint32(e.StackOffset)
	default:
		site.ErrorRegister = [2]uint8{registerWords[resultRegisters[e.Register]], registerWords[resultRegisters[e.Register+1]]}
	}
	return site
}

func (s *Session) capturePlans() map[uint32]bpf.TimerPlan {
	plans := map[uint32]bpf.TimerPlan{}
	for id, b := range s.bodies {
		if b.args == nil {
			continue
		}
		for i, capture := range []*goruntime.Capture{b.args, b.results} {
			plan := bpf.TimerPlan{Count: uint64(len(capture.Fetches))}
			for j, f := range capture.Fetches {
				plan.Fetches[j] = bpf.TimerFetch{Offset: f.Offset, From: f.From, To: f.To, Size: f.Size, LengthAt: f.LengthAt, ElementSize: f.ElementSize}
			}
			plans[uint32(2*id+i)] = plan
		}
	}
	return plans
}

// offsets returns where in the file the sites are, once it has seen that the
// process really runs the code that they were chosen from.
func (s *Session) offsets(b body) ([]dwarf.Offset, error) {
	running := make([]byte, len(b.bytes))
	if err := s.image.Process.Read(s.image.Loaded(b.fn.Entry), running); err != nil {
		return nil, err
	}
	for _, in := range b.insts {
		// Another session's breakpoint replaces the first byte of an instruction.
		const int3 = 0xcc
		if at := in.Addr - b.fn.Entry; running[at] == int3 && in.Op != disasm.Trap {
			running[at] = b.bytes[at]
		}
	}
	if !slices.Equal(running, b.bytes) {
		return nil, fmt.Errorf("cannot time %s: its code in memory differs from %s, so something has patched it", b.fn.Name, s.image.Path)
	}
	var offsets []dwarf.Offset
	for _, i := range slices.Sorted(maps.Keys(b.sites)) {
		offset, ok := s.image.Offset(b.insts[i].Addr)
		if !ok {
			return nil, fmt.Errorf("cannot time %s: address %#x is not in the file", b.fn.Name, b.insts[i].Addr)
		}
		offsets = append(offsets, offset)
	}
	return offsets, nil
}

// entries calls visit for each entry of a hash map, which may be changing.
func entries[K, V any](m *ebpf.Map, visit func(*K, *V)) error {
	batch := min(m.MaxEntries(), max(64<<10/m.ValueSize(), 32))
	keys, values := make([]K, batch), make([]V, batch)
	for cursor := new(ebpf.MapBatchCursor); ; {
		n, err := m.BatchLookup(cursor, keys, values, nil)
		for i := range n {
			visit(&keys[i], &values[i])
		}
		if errors.Is(err, ebpf.ErrKeyNotExist) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("reading %v: %w", m, err)
		}
	}
}
