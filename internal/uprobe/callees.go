package uprobe

import (
	"slices"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/static"
)

// OtherCallees names the callees of one call past the first 31 distinct ones.
const OtherCallees = "[other callees]"

const (
	calleeAll    = uint64(bpf.TimerPseudoCalleeCALLEE_ALL)
	calleeOther  = uint64(bpf.TimerPseudoCalleeCALLEE_OTHER)
	firstInlined = calleeOther + 1
)

// calleeNames translates between callees and the numbers by which the kernel
// knows them: a function's address, or a small number for an inlined one.
type calleeNames struct {
	image   *process.Image
	inlined []string
	behind  map[uint64]string
}

// identify returns the number of the callee at a call site in fn, or 0 if only
// the call's register can tell. A call that is made by inlined code counts as
// time in the function that was inlined, as it does in sampled stacks.
func (n *calleeNames) identify(fn *dwarf.Func, in disasm.Inst) uint64 {
	inlined := ""
	for _, frame := range n.image.Frames(in.Addr) {
		if frame.Function == fn.Name {
			break
		}
		if !frame.Wrapper {
			inlined = frame.Function
		}
	}
	switch {
	case inlined != "":
		if !slices.Contains(n.inlined, inlined) {
			n.inlined = append(n.inlined, inlined)
		}
		return firstInlined + uint64(slices.Index(n.inlined, inlined))
	case in.Op == disasm.Call:
		return uint64(n.image.Loaded(in.Target))
	case in.Reg == disasm.NoReg:
		return calleeOther
	}
	return 0
}

func (n *calleeNames) name(callee uint64) (name string, inlined bool) {
	if callee == calleeOther {
		return OtherCallees, false
	}
	if callee-firstInlined < uint64(len(n.inlined)) {
		return n.inlined[callee-firstInlined], true
	}
	name, known := n.behind[callee]
	if !known {
		name = "[unknown]"
		if f := n.image.FuncAt(n.image.Linked(process.Addr(callee))); f != nil {
			name = behindWrapper(n.image.Binary, f)
		}
		n.behind[callee] = name
	}
	return name, false
}

// behindWrapper returns the function that does the work when f is called. It is
// f itself unless f is a compiler's wrapper with one fixed callee.
func behindWrapper(bin *dwarf.Binary, f *dwarf.Func) string {
	const maxChain = 8
	for range maxChain {
		if f.Flags&dwarf.FuncWrapper == 0 {
			break
		}
		for _, inlined := range bin.InlinedCalls(f) {
			if !inlined.Wrapper {
				return inlined.Function
			}
		}
		var next *dwarf.Func
		insts, _ := disasm.Decode(nil, bin.Code(f), f.Entry)
		for _, in := range insts {
			if to := bin.FuncAt(in.Target); to != nil && to.Entry != f.Entry && !static.Bookkeeping(to.Name) {
				next = to
			}
		}
		if next == nil {
			break
		}
		f = next
	}
	return f.Name
}
