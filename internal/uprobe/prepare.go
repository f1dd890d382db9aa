package uprobe

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cilium/ebpf"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/goruntime"
)

// prepare plans the probes on functions, and loads the program for them.
func (s *Session) prepare(functions []Function) (err error) {
	signatures := goruntime.NewSignatures(s.image.Binary)
	for id, f := range functions {
		in := fileOf(s.image, f.Module)
		if in.Binary == nil || len(f.Bodies) == 0 {
			return fmt.Errorf("cannot time %s: no file that can be read has its code", f.Name)
		}
		if whole := slices.DeleteFunc(slices.Clone(f.Bodies), isFragment); len(whole) > 0 {
			f.Bodies = whole // each of which finds its own fragments
		}
		s.functions = append(s.functions, &timedFunction{Function: f, file: in, inLibrary: in.Binary != s.image.Binary, abandoned: map[bpf.TimerCallKey]uint64{}})
		for _, fn := range f.Bodies {
			if i := slices.IndexFunc(s.bodies, func(b body) bool { return b.bin == in.Binary && b.fn.Entry == fn.Entry }); i >= 0 {
				return fmt.Errorf("%s and %s are the same code; name it once", functions[s.bodies[i].function].Name, f.Name)
			}
			if err := s.addBody(id, fn, signatures); err != nil {
				return fmt.Errorf("cannot time %s: %w", fn.Name, err)
			}
		}
	}
	if s.slot, err = claimSlot(s.image.Process); errors.Is(err, ErrTooManySessions) {
		return err
	} else if err != nil {
		s.functions[0].warn(fmt.Sprintf("the budget cannot take other sessions on this process into account: %v", err))
	}
	return s.load()
}

func (s *Session) addBody(function int, fn *dwarf.Func, signatures *goruntime.Signatures) (err error) {
	f := s.functions[function]
	if err := refusal(f.file.Binary, fn); err != nil {
		return err
	}
	b, needs := body{function: function}, needs{callees: s.opts.Callees}
	switch {
	case fn.Flags&dwarf.FuncNative != 0:
		needs.bodies = f.Bodies
		if s.opts.Args {
			f.warn(fmt.Sprintf("the arguments of %s are unavailable: only those of Go functions can be read", f.Name))
		}
	case f.inLibrary:
		return errors.New("it is Go code in a library, whose runtime probe does not read")
	case s.opts.Layout == nil:
		return goruntime.ErrUnknownLayout
	default:
		s.readSignature(&b, fn, &needs, signatures)
	}
	if b.plan, err = placeSites(f.file.Binary, fn, needs); err != nil {
		return err
	}
	for _, actions := range b.sites {
		f.actions |= actions[fallsThrough] | actions[taken]
		if both := enter | exit; !s.opts.Unasked && actions[fallsThrough]&actions[taken]&both == both {
			f.warn(fmt.Sprintf("%s is so short that one probe is both its entry and its exit: its count is exact, but its latency is the probe's own", f.Name))
		}
	}
	s.bodies = append(s.bodies, b)
	return nil
}

// readSignature finds where a Go function has its error and its values.
func (s *Session) readSignature(b *body, fn *dwarf.Func, needs *needs, signatures *goruntime.Signatures) {
	findError := signatures.ErrorResult
	if s.opts.Unasked && !s.opts.Failures {
		findError = signatures.ErrorResultWithoutDWARF // which can take seconds to read
	}
	if slot, ok := findError(fn); ok {
		needs.error = &slot
	}
	if !s.opts.Args {
		return
	}
	var err error
	if b.args, b.results, err = signatures.Captures(fn); err != nil {
		f := s.functions[b.function]
		f.warn(fmt.Sprintf("the arguments of %s are unavailable: %v", f.Name, err))
		b.args = nil
	}
	needs.values = err == nil
}

// attach gives each function links of its own, so that the budget can drop one.
func (s *Session) attach() error {
	offsets := make([][]dwarf.Offset, len(s.functions))
	for _, b := range s.bodies {
		more, err := b.offsets(s.image.Process, s.functions[b.function].file, slices.Collect(maps.Keys(b.sites)))
		if err != nil {
			return err
		}
		offsets[b.function] = append(offsets[b.function], more...)
	}
	if err := s.watchForks(); err != nil {
		return err
	}
	for id, f := range s.functions {
		// Callers come first: no cost is run up while the code is searched for them.
		if f.actions&tailCall != 0 && !s.opts.Unasked {
			if err := s.probeKnownCallers(id); err != nil {
				return fmt.Errorf("cannot time %s: %w", f.Name, err)
			}
		}
		slices.Sort(offsets[id])
		if err := s.place(f, s.objects.OnHit, placement{f.file.File(), slices.Compact(offsets[id])}); err != nil {
			return fmt.Errorf("cannot time %s: %w", f.Name, err)
		}
		f.from = time.Now()
		s.setPhase(bpf.TimerPhasePHASE_ON, id)
		s.enforceBudget()
	}
	return nil
}

// place attaches probes that last as long as a function is timed.
func (s *Session) place(f *timedFunction, prog *ebpf.Program, p placement) error {
	attached, err := s.attachTo(prog, p)
	if err == nil {
		f.links, f.placements = append(f.links, attached), append(f.placements, p)
	}
	return err
}

func (s *Session) attachTo(prog *ebpf.Program, p placement) (*lease, error) {
	return s.linker.attachTo(s.keeper, s.image.Process, p, prog, s.phaseMap)
}
