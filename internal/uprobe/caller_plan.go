package uprobe

import (
	"errors"
	"slices"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
)

// callerPlan is the probes that tell how a call from one place has ended.
type callerPlan struct {
	*code
	// resumed is an instruction that runs soon after the call has returned. An exception
	// or a longjmp can also lead there, but only through one of bypasses.
	resumed  int
	bypasses []int
}

// planCaller plans for the call that returns to an address.
func planCaller(bin *dwarf.Binary, returnAddress dwarf.Addr) (*callerPlan, error) {
	c, err := readCaller(bin, returnAddress-1)
	if err != nil {
		return nil, err
	}
	after, ok := c.index(returnAddress)
	if !ok || after == 0 || !c.hasNext(after-1) || !c.insts[after-1].Calls() {
		return nil, errors.New("no call returns there")
	}
	p := &callerPlan{code: c, resumed: outside, bypasses: []int{after - 1}}
	for i, unshared := after, true; ; i++ {
		if c.steppable(i) && (p.resumed == outside || unshared && c.kernelEmulates(i)) {
			p.resumed = i
		}
		unshared = unshared && c.isOnlyWayToNext(i)
		if c.isCheap(i) || !c.trivial(i) || c.movesSP(i) || !c.hasNext(i) || !unshared && p.resumed != outside {
			break
		}
	}
	for i, in := range c.insts {
		if in.Jumps() && after <= c.target[i] && c.target[i] <= p.resumed {
			p.bypasses = append(p.bypasses, i)
		}
	}
	unsafe := func(i int) bool { return i == outside || c.insts[i].Op == disasm.Trap || !c.steppable(i) }
	if slices.ContainsFunc(p.sites(), unsafe) {
		return nil, errors.New("the instructions around the call are not safe to probe")
	}
	return p, nil
}

func (p *callerPlan) sites() []int {
	return slices.Compact(slices.Sorted(slices.Values(append(p.bypasses, p.resumed))))
}

// readCaller reads the whole of the function that has a piece at pc.
func readCaller(bin *dwarf.Binary, pc dwarf.Addr) (*code, error) {
	candidates := []*dwarf.Func{bin.FuncAt(pc)}
	if f := candidates[0]; f != nil && isFragment(f) {
		candidates = bin.Lookup(f.Name)
	}
	for _, f := range candidates {
		if f == nil || f.Flags&dwarf.FuncNative == 0 || nativeRefusal(bin, f) != nil {
			continue
		}
		if c, err := readCode(bin, f); err == nil && c.pieceAt(pc) != outside {
			return c, nil
		}
	}
	return nil, errors.New("the caller cannot be probed")
}

// returnAddresses finds what looks like a direct call of one of targets. It does
// not decode, which planCaller does for the few that it finds.
func returnAddresses(bin *dwarf.Binary, targets []dwarf.Addr) (found []dwarf.Addr) {
	if len(targets) == 0 {
		return nil
	}
	defer bin.Release()
	funcs, scanned := bin.Funcs(), 0
	for i := 0; i < len(funcs) && scanned < maxScanned && len(found) < maxKnownCallers; i++ {
		if funcs[i].Flags&dwarf.FuncNative == 0 {
			continue
		}
		code := bin.Code(&funcs[i])
		scanned += len(code)
		for returnAddress, target := range disasm.ArchOf(bin.Arch).ApparentCalls(code, funcs[i].Entry) {
			if slices.Contains(targets, target) {
				found = append(found, returnAddress)
			}
		}
	}
	return found[:min(len(found), maxKnownCallers)]
}
