package uprobe

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cilium/ebpf"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/process"
)

// panicFunctions are the only functions of the runtime that may be hooked. They run only
// when a goroutine panics or calls Goexit, and hold no lock of the runtime's.
var panicFunctions = []string{"runtime.gopanic", "runtime.recovery", "runtime.preprintpanics", "runtime.Goexit"}

// Hook is the instructions at which another package's program sees a function
// begin, or return.
type Hook struct{ plan *plan }

// Site is one instruction of a Hook.
type Site struct {
	Addr dwarf.Addr
	// Outcomes has bit 0 set if the site counts when a branch with Condition
	// falls through, and bit 1 when it is taken. Other instructions have both.
	Condition   bpf.TimerCondition
	Outcomes    uint8
	GInRegister bool
	Cost        time.Duration // of a hit, without the program's work
}

// HookEntry chooses a site that each call passes once, with its arguments still
// in their registers.
func HookEntry(bin *dwarf.Binary, fn *dwarf.Func) (Hook, error) { return hook(bin, fn, enter) }

// HookExits chooses sites of which each return passes at least one.
func HookExits(bin *dwarf.Binary, fn *dwarf.Func) (Hook, error) { return hook(bin, fn, exit) }

func hook(bin *dwarf.Binary, fn *dwarf.Func, action uint8) (Hook, error) {
	if err := refusal(bin, fn); err != nil && !slices.Contains(panicFunctions, fn.Name) {
		return Hook{}, err
	}
	p, err := placeSites(bin, fn, needs{arguments: true})
	if err != nil {
		return Hook{}, err
	}
	for i, actions := range p.sites {
		p.sites[i] = [2]uint8{actions[fallsThrough] & action, actions[taken] & action}
	}
	maps.DeleteFunc(p.sites, func(_ int, actions [2]uint8) bool { return actions == [2]uint8{} })
	return Hook{p}, nil
}

// Sites returns the hook's instructions, in order.
func (h Hook) Sites(costs Costs) (sites []Site) {
	for _, i := range slices.Sorted(maps.Keys(h.plan.sites)) {
		site := Site{Addr: h.plan.insts[i].Addr, Condition: conditionOf(h.plan.insts[i]), GInRegister: h.plan.keepsG(), Cost: costs.Stepped}
		if h.plan.isCheap(i) {
			site.Cost = costs.Emulated
		}
		for outcome, actions := range h.plan.sites[i] {
			if actions != 0 {
				site.Outcomes |= 1 << outcome
			}
		}
		sites = append(sites, site)
	}
	return sites
}

// Attacher attaches programs to hooks in one process.
type Attacher struct {
	image  *process.Image
	linker linker
	used   *usedKeepers
}

// usedKeepers are those whose removal an Attacher has yet to report, oldest first.
type usedKeepers struct {
	sync.Mutex
	all []*keeper
}

// NewAttacher returns an Attacher that uses uprobe_multi links if it can, unless
// singleLinks is set.
func NewAttacher(image *process.Image, singleLinks bool) Attacher {
	return Attacher{image, newLinker(singleLinks), new(usedKeepers)}
}

// AttachType is the one that programs must be loaded with.
func (a Attacher) AttachType() ebpf.AttachType { return a.linker.attachType() }

// Filters reports whether a program runs only for the process's own hits.
func (a Attacher) Filters() bool { return a.linker.multi }

// Lingers reports whether probes stay for long once they are being detached: the
// kernel removes single links one after another, each after a grace period.
func (a Attacher) Lingers() bool { return !a.linker.multi }

// Attach probes hooks, once it has seen that the process runs the code that they
// were chosen from. The function that it returns removes the probes, and
// waits for a grace period.
func (a Attacher) Attach(prog *ebpf.Program, hooks []Hook) (detach func(), err error) {
	var offsets []dwarf.Offset
	err = a.image.Guard(func() error {
		for _, h := range hooks {
			more, err := h.plan.offsets(a.image.Process, executableOf(a.image), slices.Sorted(maps.Keys(h.plan.sites)))
			if err != nil {
				return err
			}
			offsets = append(offsets, more...)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	k, err := liveKeeper()
	if err != nil {
		return nil, err
	}
	attached, err := a.linker.attachTo(k, a.image.Process, placement{a.image.File(), offsets}, prog, nil)
	if err != nil {
		return nil, err
	}
	a.used.Lock()
	defer a.used.Unlock()
	if !slices.Contains(a.used.all, k) {
		a.used.all = append(a.used.all, k)
	}
	return links{attached}.close, nil
}

// Removed reports, once, that all probes which were attached at some moment have been
// taken away, as happens when probe is stopped. Otherwise it returns nil, for the
// cost of one system call. The probes must still be detached, and can be attached again.
func (a Attacher) Removed() (removal *Removal) {
	a.used.Lock()
	defer a.used.Unlock()
	if len(a.used.all) > 0 {
		removal = a.used.all[0].removed()
		if removal != nil {
			a.used.all = a.used.all[1:]
		}
	}
	return removal
}
