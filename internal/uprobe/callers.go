package uprobe

import (
	"errors"
	"maps"
	"slices"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/process"
)

// A native function that ends in a tail call never returns: its callee returns for
// it. The callee's exits would be the wrong place to see that, as all its other
// callers would pay, and it may make a tail call in turn. So probes go in the
// function's callers. Those that call it by name are found beforehand, and the
// kernel reports the others as they come.

const (
	maxCallers      = 64 // of one function
	maxKnownCallers = 16 // of those, the ones that are probed before they call
	// maxScanned bounds the code that is searched for those, in each file.
	maxScanned = 64 << 20
)

// probeKnownCallers probes the direct callers of a function, in its own file and,
// through the PLT, in the executable.
func (s *Session) probeKnownCallers(id int) error {
	f := s.functions[id]
	var entries []dwarf.Addr
	for _, body := range f.Bodies {
		entries = append(entries, body.Entry)
	}
	executable := executableOf(s.image)
	files := []file{f.file}
	if f.file.Binary != executable.Binary {
		files = append(files, executable)
	}
	for _, in := range files {
		targets := entries
		entries = nil
		for _, imported := range in.Imports() {
			if imported.Name == f.Bodies[0].Name && imported.Stub.Start != 0 {
				targets = append(targets, imported.Stub.Start)
			}
		}
		for _, addr := range returnAddresses(in.Binary, targets) {
			if err := s.probeCaller(bpf.TimerCallerKey{ReturnAddress: uint64(in.loaded(addr)), Function: uint64(id)}); err != nil {
				return err
			}
		}
	}
	return nil
}

// probeNewCallers probes the callers that the kernel has seen since it last ran.
func (s *Session) probeNewCallers() error {
	var seen uint64
	if err := s.objects.CallersSeen.Get(&seen); err != nil || seen == s.callersSeen {
		return err
	}
	s.callersSeen = seen
	var fresh []bpf.TimerCallerKey
	err := forEachEntry(s.objects.Callers, func(key *bpf.TimerCallerKey, state *bpf.TimerCallerState) {
		if *state == bpf.TimerCallerStateCALLER_SEEN {
			fresh = append(fresh, *key)
		}
	})
	for _, key := range fresh {
		if err == nil && s.phases[key.Function] == bpf.TimerPhasePHASE_ON {
			err = s.image.Guard(func() error { return s.probeCaller(key) })
			s.enforceBudget()
		}
	}
	return err
}

// probeCaller probes a caller, and tells the kernel whether that worked. If it did not, the
// kernel counts that caller's calls as untimed, and the user sees the count but no error.
func (s *Session) probeCaller(key bpf.TimerCallerKey) error {
	state := bpf.TimerCallerStateCALLER_REFUSED
	if s.attachCaller(int(key.Function), process.Addr(key.ReturnAddress)) == nil {
		state = bpf.TimerCallerStateCALLER_PROBED
	}
	return s.objects.Callers.Put(key, state)
}

func (s *Session) attachCaller(id int, returnAddress process.Addr) error {
	f, module := s.functions[id], s.image.ModuleAt(returnAddress-1)
	if module == nil {
		s.image.Modules() // a library may be newer than the last look at the mappings
		module = s.image.ModuleAt(returnAddress - 1)
	}
	if module == nil || module.Binary == nil || f.callers == maxCallers {
		return errors.New("the caller has no file, or is one too many")
	}
	in := fileOf(s.image, module)
	p, err := planCaller(in.Binary, module.Linked(returnAddress))
	if err != nil {
		return err
	}
	sites := p.sites()
	if s.probes+len(sites) > s.linker.maxSites() {
		return errors.New("the session has no room for more probes")
	}
	offsets, err := p.offsets(s.image.Process, in, sites)
	if err != nil {
		return err
	}
	costs, _ := HitCosts() // load has checked the error
	described := map[uint64]bpf.TimerCallerSite{}
	for _, i := range sites {
		// One call's return can be the place of the next call.
		at := uint64(in.loaded(p.insts[i].Addr))
		site := s.callerSites[at]
		site.Function, site.Cost = uint32(id), uint32(costs.of(p.kernelEmulates(i), &s.opts))
		if i == p.resumed {
			site.ReturnAddress = uint64(returnAddress)
		}
		described[at] = site
	}
	if err := fill(s.objects.CallerSites, described); err != nil {
		return err
	}
	maps.Copy(s.callerSites, described)
	if err := s.place(f, s.objects.OnCaller, placement{in.File(), offsets}); err != nil {
		return err
	}
	f.callers, s.probes = f.callers+1, s.probes+len(sites)
	f.callerSites = slices.AppendSeq(f.callerSites, maps.Keys(described))
	f.inLibrary = f.inLibrary || in.Binary != s.image.Binary
	return nil
}

// chargeCallersToActive charges each probe that functions share to one that is still
// timed. The budget could do nothing about the cost of a function that has ended.
func (s *Session) chargeCallersToActive() (err error) {
	for _, id := range s.active() {
		for _, at := range s.functions[id].callerSites {
			if site := s.callerSites[at]; s.phases[site.Function] != bpf.TimerPhasePHASE_ON {
				site.Function = uint32(id)
				s.callerSites[at] = site
				err = errors.Join(err, s.objects.CallerSites.Put(at, site))
			}
		}
	}
	return err
}
