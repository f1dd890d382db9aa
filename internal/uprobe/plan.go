package uprobe

import (
	"fmt"
	"slices"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/static"
)

// The actions of a site, as bpf/timer.h describes them.
const (
	enter       = uint8(bpf.TimerActionACTION_ENTER)
	call        = uint8(bpf.TimerActionACTION_CALL)
	exit        = uint8(bpf.TimerActionACTION_EXIT)
	errorIsNil  = uint8(bpf.TimerActionACTION_ERROR_IS_NIL)
	readError   = uint8(bpf.TimerActionACTION_READ_ERROR)
	tailCall    = uint8(bpf.TimerActionACTION_TAIL)
	again       = uint8(bpf.TimerActionACTION_AGAIN)
	runDeferred = uint8(bpf.TimerActionACTION_RUN_DEFERRED)
)

// The outcomes of an instruction. Only a branch has two.
const (
	fallsThrough = 0
	taken        = 1
)

// needs says what the probes on a function must be able to see.
type needs struct {
	callees   bool
	values    bool                 // arguments and results, in their registers
	arguments bool                 // arguments alone
	error     *goruntime.ErrorSlot // nil unless the last result is known to be an error
	// bodies are all those of a native function. A jump to one continues the call.
	bodies []*dwarf.Func
}

// plan is the instructions to probe in one function.
type plan struct {
	*code
	needs
	// sites holds the actions for each outcome. A site with none is there to
	// end a callee's time.
	sites map[int][2]uint8
}

// planSites chooses where to probe a function, or says why it must not be.
func planSites(bin *dwarf.Binary, fn *dwarf.Func, needs needs) (*plan, error) {
	if err := refusal(bin, fn); err != nil {
		return nil, err
	}
	return placeSites(bin, fn, needs)
}

func placeSites(bin *dwarf.Binary, fn *dwarf.Func, needs needs) (*plan, error) {
	code, err := readCode(bin, fn)
	if err != nil {
		return nil, err
	}
	p := &plan{code: code, needs: needs, sites: map[int][2]uint8{}}
	placeEntry := p.placeEntry
	if p.native() {
		placeEntry = p.placeNativeEntry
	}
	entry, err := placeEntry()
	if err != nil {
		return nil, err
	}
	p.placeExits(entry)
	if p.native() {
		if err := p.placeJumps(entry); err != nil {
			return nil, err
		}
	}
	if needs.callees {
		p.placeCalls()
	}
	for i := range p.sites {
		_, _, ok := p.frame(i)
		if !ok && p.sites[i][fallsThrough] == call {
			return nil, advice.Errorf("it realigns its stack, so its calls cannot be told from those of other frames; %v", advice.NoCallees)
		}
		if !ok || !p.probeable(i) {
			return nil, fmt.Errorf("the instruction at %#x is not safe to probe", p.insts[i].Addr)
		}
	}
	return p, nil
}

// Timeable returns the reason why a function cannot be timed, or nil.
func Timeable(bin *dwarf.Binary, fn *dwarf.Func) error {
	if isFragment(fn) && slices.ContainsFunc(bin.Lookup(fn.Name), func(f *dwarf.Func) bool { return !isFragment(f) }) {
		return nil // it is probed as part of its function
	}
	_, err := planSites(bin, fn, needs{})
	return err
}

func refusal(bin *dwarf.Binary, fn *dwarf.Func) error {
	switch {
	case fn.Flags&dwarf.FuncNative != 0 && bin.File() != nil && bin.IsResolver(fn):
		return advice.Errorf("it is an IFUNC resolver, which runs once to choose the code that calls really reach; %v", advice.TraceCaller)
	case fn.Flags&dwarf.FuncNative != 0:
		return nativeRefusal(bin, fn)
	case dwarf.ParseName(fn.Name).InRuntime():
		return advice.Errorf("it is part of the Go runtime, where a probe can stall the whole service; %v", advice.TraceCaller)
	case fn.Flags&dwarf.FuncAssembly != 0:
		return advice.Errorf("it is written in assembly, which need not keep Go's conventions; %v", advice.TraceCaller)
	}
	return nil
}

// always adds an action whatever an instruction's outcome.
func (p *plan) always(i int, action uint8) {
	p.when(i, fallsThrough, action)
	p.when(i, taken, action)
}

func (p *plan) when(i, outcome int, action uint8) {
	actions := p.sites[i]
	actions[outcome] |= action
	p.sites[i] = actions
}

// placeEntry probes an instruction that runs once for each call, and returns
// the first instruction that can be an exit. The function's very first will
// not do: it runs again after the stack has grown.
func (p *plan) placeEntry() (int, error) {
	first, check := 0, -1
	for i, in := range p.insts {
		if in.Op == disasm.Branch && p.growsStack(p.target[i], +1) {
			first, check = i+1, i
		} else if in.Transfers() {
			break
		}
	}
	startsLoop := first == len(p.insts) || p.jumpedTo[first]
	if check >= 0 && (startsLoop || !p.isCheap(first)) {
		// Before Go 1.21 no push follows the check, but its branch is as cheap.
		p.when(check, fallsThrough, enter)
		return first, nil
	}
	if startsLoop {
		return 0, advice.Errorf("it begins with a loop, so a probe at its entry would count each round as a call; %v", advice.TraceCaller)
	}

	for !p.probeable(first) && p.insts[first].Op == disasm.Nop && p.isOnlyWayToNext(first) {
		first++
	}
	return p.enterSoonAfter(first), nil
}

// enterSoonAfter places the entry probe, and returns where. It skips trivial instructions
// to reach a cheap one, or the return, which then shares the probe. It skips none if the
// arguments are wanted, since any instruction may overwrite them.
func (p *plan) enterSoonAfter(first int) int {
	at := first
	for !p.values && !p.arguments && !p.isCheap(at) && p.trivial(at) && p.isOnlyWayToNext(at) {
		at++
	}
	if !p.isCheap(at) && p.insts[at].Op != disasm.Ret {
		at = first
	}
	p.always(at, enter)
	return at
}

// placeCalls probes each call, and something soon after it.
func (p *plan) placeCalls() {
	var placed []int
	for i, in := range p.insts {
		// A call that cannot be probed is one of __tls_get_addr, with its padding.
		if !in.Calls() || p.native() && !p.steppable(i) {
			continue
		}
		switch name := p.nameAt(in.Target); {
		case static.Bookkeeping(name), static.RegistersDefer(name):
			continue
		case static.RunsDeferred(name):
			p.always(i, runDeferred)
		}
		p.always(i, call)
		placed = append(placed, i)
	}
	for _, i := range placed {
		if at, ok := p.returnSite(i); ok {
			p.always(at, 0)
		}
	}
}

// maxSlack is how many instructions after a callee's return may be counted as
// the callee's, in order to reach a cheaper site.
const maxSlack = 24

// returnSite chooses where to notice that a call has returned. A hit of any probe in the
// caller will do. So the best site is one that is probed already, and the next best is a
// cheap one that no other path passes.
func (p *plan) returnSite(callAt int) (at int, ok bool) {
	unshared := true
	var candidates []int
	for i := callAt + 1; i <= callAt+maxSlack && p.hasNext(i-1); i++ {
		if _, probed := p.sites[i]; probed {
			return i, true
		}
		if p.probeable(i) && (unshared || len(candidates) == 0) {
			candidates = append(candidates, i)
		}
		if p.insts[i].Transfers() || !p.probeable(i) && p.insts[i].Op != disasm.Nop && len(candidates) > 0 {
			break
		}
		unshared = unshared && p.isOnlyWayToNext(i)
	}
	if len(candidates) == 0 {
		return 0, false // the callee does not return
	}
	return candidates[max(slices.IndexFunc(candidates, p.isCheap), 0)], true
}
