// Package callgraph holds the model of what was measured, and the arithmetic
// that turns stacks and timings into each callee's share of its caller.
// It does no I/O.
package callgraph

import (
	"fmt"
	"slices"
	"time"
)

// Frame is one level of a stack, at one call site.
type Frame struct {
	Function  string `json:"function,omitzero"` // linker name, or a name in brackets for code without one
	File      string `json:"file,omitzero"`
	Line      int    `json:"line,omitzero"`       // the line that was executing
	StartLine int    `json:"start_line,omitzero"` // the line that declares the function; 0 if unknown
	Inlined   bool   `json:"inlined,omitzero"`    // the function was inlined into the frame before it
	Address   uint64 `json:"address,omitzero"`    // link-time address in its module; 0 for code without a file
	// Module is empty for the executable. Otherwise it is a library's path as the
	// target sees it, or one of the names below.
	Module string `json:"module,omitzero"`
	// ModuleID is the GNU build ID of the executable or library in hex, if it has one.
	ModuleID string `json:"module_id,omitzero"`
}

// The modules that are not files.
const (
	KernelModule = "[kernel]"
	VDSOModule   = "[vdso]"
	JITModule    = "[jit]"
)

// Kind says which instrument took a sample.
type Kind uint8

const (
	// Wall samples cover every goroutine, whether it runs or waits.
	Wall Kind = iota
	// CPU samples cover only code that is on a processor.
	CPU
)

func (k Kind) String() string {
	if k == CPU {
		return "cpu"
	}
	return "wall"
}

// NumFolds is the number of folds, which are groups that sampling passes are assigned to at random.
// The spread between folds gives each share its margin.
const NumFolds = 8

// Folds is sampled time in nanoseconds, by the fold of the pass that saw it.
type Folds [NumFolds]int64

// Total returns the time in all folds.
func (f *Folds) Total() int64 {
	var sum int64
	for _, ns := range f {
		sum += ns
	}
	return sum
}

// Add adds other to f, fold by fold.
func (f *Folds) Add(other *Folds) {
	for i, ns := range other {
		f[i] += ns
	}
}

// Sample is all that one instrument saw of one stack in one state.
type Sample struct {
	Kind  Kind  `json:"kind,omitzero"`
	Stack int32 `json:"stack,omitzero"` // index into Profile.Stacks
	State State `json:"state,omitzero"` // Running for every CPU sample
	Count int64 `json:"count,omitzero"` // observations behind Nanos
	Nanos Folds `json:"nanos,omitzero"`
	Label
	Awaited Awaited `json:"awaited,omitzero"`
}

// Label says which request a goroutine served, itself or for the goroutine that
// started it. It is zero if that is not known.
type Label struct {
	Endpoint string `json:"endpoint,omitzero"`
	// Slow marks the slowest twentieth of that endpoint's requests in one flush.
	Slow bool `json:"slow,omitzero"`
}

// Wait describes the goroutines that had been waiting at one place, without
// having moved, when the profile ended.
type Wait struct {
	Stack      int32         `json:"stack,omitzero"` // index into Profile.Stacks
	State      State         `json:"state,omitzero"`
	Goroutines int           `json:"goroutines,omitzero"` // a lower bound where goroutines are read in part
	Longest    time.Duration `json:"longest_ns,omitzero"` // a lower bound: the wait may predate the profile
}

// Profile is a set of samples from one build over one period.
type Profile struct {
	From     time.Time     `json:"from,omitzero"`
	To       time.Time     `json:"to,omitzero"`
	Measured time.Duration `json:"measured_ns,omitzero"` // time under measurement; less than To-From across gaps
	Frames   []Frame       `json:"frames,omitzero"`
	Stacks   [][]int32     `json:"stacks,omitzero"` // indexes into Frames, outermost frame first
	Samples  []Sample      `json:"samples,omitzero"`
	Waits    []Wait        `json:"waits,omitzero"`
	// Thinned means that there were too many stacks to keep, so some stand for others. See Thinner.
	Thinned bool `json:"thinned,omitzero"`
}

// Check reports the first index in p that points nowhere.
func (p *Profile) Check() error {
	for i, stack := range p.Stacks {
		if len(stack) == 0 {
			return fmt.Errorf("stack %d is empty", i)
		}
		for _, frame := range stack {
			if frame < 0 || int(frame) >= len(p.Frames) {
				return fmt.Errorf("stack %d names frame %d of %d", i, frame, len(p.Frames))
			}
		}
	}
	for i, s := range p.Samples {
		if s.Stack < 0 || int(s.Stack) >= len(p.Stacks) {
			return fmt.Errorf("sample %d names stack %d of %d", i, s.Stack, len(p.Stacks))
		}
		if a := s.Awaited; a.State != "" && (a.Stack < 0 || int(a.Stack) >= len(p.Stacks)) {
			return fmt.Errorf("sample %d awaits stack %d of %d", i, a.Stack, len(p.Stacks))
		}
	}
	for i, w := range p.Waits {
		if w.Stack < 0 || int(w.Stack) >= len(p.Stacks) {
			return fmt.Errorf("wait %d names stack %d of %d", i, w.Stack, len(p.Stacks))
		}
	}
	return nil
}

// Has reports whether p holds a sample of the given kind.
func (p *Profile) Has(kind Kind) bool {
	return slices.ContainsFunc(p.Samples, func(s Sample) bool { return s.Kind == kind })
}

// Filter returns a profile with the samples that keep accepts. It shares its
// frames and stacks with p.
func (p *Profile) Filter(keep func(*Sample) bool) *Profile {
	out := *p
	out.Samples = nil
	for i := range p.Samples {
		if keep(&p.Samples[i]) {
			out.Samples = append(out.Samples, p.Samples[i])
		}
	}
	return &out
}

// Names of frames that stand for something other than a function.
const (
	// CutFrame replaces the middle of a stack that was too deep to keep whole, or
	// the outer frames of one that could not be followed to its first.
	CutFrame = "[cut]"
	// UnsampledFrame holds the time of goroutines that were seen running but
	// never caught by the CPU sampler.
	UnsampledFrame = "[running]"
)
