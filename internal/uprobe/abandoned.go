package uprobe

import (
	"errors"
	"slices"

	"github.com/cilium/ebpf"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/unwind"
)

// A panic or Goexit skips a function's return, so its call stays in the kernel's map of
// open calls: it is abandoned. The kernel counts it as unfinished when another call takes
// its key. This file finds the rest, by looking for their frames in the target.

// openCall is an entry in that map.
type openCall struct {
	key  bpf.TimerCallKey
	call bpf.TimerCall
}

// abandon notes a call whose frame is gone. The call may simply have returned since the
// map was read. It is abandoned only if its entry is still there, and the probes are too.
func (s *Session) abandon(c openCall) {
	var still bpf.TimerCall
	if s.objects.Calls.Lookup(c.key, &still) == nil && still.Start == c.call.Start && s.keeper.removed() == nil {
		s.functions[c.call.Function].abandoned[c.key] = c.call.Start
	}
}

// findAbandoned updates the abandoned calls of functions.
func (s *Session) findAbandoned(ids []int) error {
	byG, byThread := map[process.Addr][]openCall{}, map[uint64][]openCall{}
	err := forEachEntry(s.objects.Calls, func(key *bpf.TimerCallKey, call *bpf.TimerCall) {
		switch f := s.functions[call.Function]; {
		case !slices.Contains(ids, int(call.Function)) || f.abandoned[*key] == call.Start:
		case f.native():
			byThread[call.Goid] = append(byThread[call.Goid], openCall{*key, *call})
		default:
			byG[process.Addr(key.G)] = append(byG[process.Addr(key.G)], openCall{*key, *call})
		}
	})
	if err != nil {
		return err
	}
	unwinder := unwind.New(s.image)
	err = s.image.Guard(func() error {
		for g, calls := range byG {
			stack, err := s.readFrames(g, unwinder)
			if err != nil {
				return err
			}
			for _, c := range calls {
				if stack.lacks(c.call.Goid, c.key.Depth, s.bodies[c.key.Body].fn) {
					s.abandon(c)
				}
			}
		}
		return s.findAbandonedNative(byThread, unwinder)
	})
	if errors.Is(err, process.ErrGone) {
		return nil
	}
	return err
}

// frames is what could be read of one goroutine's stack.
type frames struct {
	g       goruntime.G
	entries map[uint32]dwarf.Addr // of the function at each depth
	reached uint32                // all frames at least this deep are in entries
}

// lacks reports whether a call is certainly no longer on the stack.
func (f *frames) lacks(goid uint64, depth uint32, fn *dwarf.Func) bool {
	if f.g.Status == goruntime.Dead || f.g.ID != goid {
		return true
	}
	return f.entries != nil && depth >= f.reached && f.entries[depth] != fn.Entry
}

func (s *Session) readFrames(addr process.Addr, unwinder *unwind.Unwinder) (frames, error) {
	readG := func() (goruntime.G, error) {
		b := make([]byte, s.opts.Layout.GBytes())
		err := s.image.Process.Read(addr, b)
		return s.opts.Layout.DecodeG(b), err
	}
	g, err := readG()
	if err != nil || g.Status == goruntime.Dead || g.Status == goruntime.Running {
		return frames{g: g}, err
	}
	stack := unwind.Stack{Base: g.SP, Bytes: make([]byte, min(g.StackHi-g.SP, unwind.MaxStackBytes))}
	stackErr := s.image.Process.Read(g.SP, stack.Bytes)
	pcs, end := unwinder.Goroutine(nil, unwind.Start{PC: g.PC, SP: g.SP, LR: g.LR, Resumed: true}, stack)
	if again, err := readG(); err != nil || stackErr != nil || again != g || end == unwind.Foreign {
		return frames{g: g}, err
	}
	linked := make([]dwarf.Addr, len(pcs))
	for i, pc := range pcs {
		linked[i] = s.image.Linked(pc)
	}
	found := framesAt(s.image.Binary, g, linked)
	if end == unwind.Complete {
		found.reached = 0
	}
	return found, nil
}

// injected are the functions whose calls a signal handler fakes. On arm64 it first
// saves the link register in 16 bytes that belong to no frame: see pushCall in
// runtime/signal_arm64.go.
var injected = []string{"runtime.asyncPreempt", "runtime.sigpanic", "runtime.sigpanic0"}

// framesAt works out the depths of a goroutine's frames, given innermost first.
func framesAt(bin *dwarf.Binary, g goruntime.G, pcs []dwarf.Addr) frames {
	found := frames{g: g, entries: map[uint32]dwarf.Addr{}}
	sp, pushed := g.SP, process.Addr(disasm.ArchOf(bin.Arch).PushedByCall)
	for _, pc := range pcs {
		fn := bin.FuncAt(pc)
		size, _ := bin.SPDelta(fn, pc)
		found.reached = uint32(g.StackHi - (sp + process.Addr(size) + 8))
		sp += process.Addr(size) + pushed
		if bin.Arch == "arm64" && slices.Contains(injected, fn.Name) {
			sp += 16
		}
		found.entries[found.reached] = fn.Entry
	}
	return found
}

// sweep deletes abandoned calls from the kernel's map, which a target that panics now and
// then would otherwise fill. A call that cannot be deleted is tried at the next sweep.
func (s *Session) sweep() {
	_ = s.findAbandoned(s.active())
	for _, f := range s.functions {
		for key, start := range f.abandoned {
			var call bpf.TimerCall
			if s.objects.Calls.Lookup(key, &call) == nil && call.Start == start {
				// A new call can take the place at any moment, and the kernel then
				// counts the old one itself.
				err := s.objects.Calls.LookupAndDelete(key, &call)
				if err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
					// Before Linux 5.14, hash maps cannot look up and delete in one step. A new
					// call that has just taken the key is then counted as the old one.
					err = s.objects.Calls.Delete(key)
				}
				switch {
				case errors.Is(err, ebpf.ErrKeyNotExist):
				case err != nil:
					continue
				case call.Start == start:
					f.swept++
				default:
					f.sweptLive++
				}
			}
			delete(f.abandoned, key)
		}
	}
}
