package sampler

import (
	"slices"
	"strings"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/symbols"
	"github.com/probe/probe/internal/unwind"
)

// profileBuilder builds one profile, turning addresses into frames.
type profileBuilder struct {
	callgraph.Builder
	symbols *symbols.Table
	layout  *goruntime.Layout
	frames  map[process.Addr][]int32
	stack   []int32

	nameKernel   func(pc uint64) callgraph.Frame
	kernelFrames map[uint64]callgraph.Frame
	kernel       map[kernelStack][]int32
}

func newProfileBuilder(table *symbols.Table, layout *goruntime.Layout) *profileBuilder {
	return &profileBuilder{
		symbols: table, layout: layout, frames: map[process.Addr][]int32{},
		nameKernel: table.Kernel, kernelFrames: map[uint64]callgraph.Frame{}, kernel: map[kernelStack][]int32{},
	}
}

// addStack adds the stack for pcs to the profile, and returns its id and its state.
func (b *profileBuilder) addStack(pcs []process.Addr, attrs stackAttrs) (int32, callgraph.State) {
	b.stack = b.stack[:0]
	if attrs.cut {
		b.stack = append(b.stack, b.Frame(callgraph.Frame{Function: callgraph.CutFrame}))
	}
	for _, pc := range slices.Backward(pcs) {
		ids, ok := b.frames[pc]
		if pc == unwind.Gap {
			ids = []int32{b.Frame(callgraph.Frame{Function: callgraph.CutFrame})}
		} else if !ok {
			for _, frame := range b.symbols.Frames(pc) {
				// The walk of a Go stack skips from the innermost vDSO function to the Go caller, so
				// the whole vDSO gets one name.
				if b.layout != nil && frame.Module == callgraph.VDSOModule {
					frame = callgraph.Frame{Function: frame.Module, Module: frame.Module}
				}
				ids = append(ids, b.Frame(frame))
			}
			b.frames[pc] = ids
		}
		b.stack = append(b.stack, ids...)
	}
	// Preemption looks like a call, but the time belongs to the function that
	// was interrupted.
	if i := b.indexOf("runtime.asyncPreempt"); i > 0 {
		b.stack = b.stack[:i]
	}
	if len(b.stack) == 0 {
		b.stack = append(b.stack, b.Frame(callgraph.Frame{Function: "[starting]"}))
	}
	return b.Stack(b.stack), b.state(attrs)
}

// unsampled returns the stack for running time that no CPU sample explains.
func (b *profileBuilder) unsampled(startPC process.Addr) int32 {
	var stack []int32
	if startPC != startedByC {
		for _, frame := range b.symbols.Frames(startPC) {
			stack = append(stack, b.Frame(frame))
		}
	}
	return b.Stack(append(stack, b.Frame(callgraph.Frame{Function: callgraph.UnsampledFrame})))
}

// join concatenates the stacks of a parent and its children, with a GoFrame between each pair.
func (b *profileBuilder) join(stacks []int32) int32 {
	var joined []int32
	for i, stack := range stacks {
		if i > 0 {
			joined = append(joined, b.Frame(callgraph.Frame{Function: callgraph.GoFrame}))
		}
		joined = append(joined, b.Profile().Stacks[stack]...)
	}
	return b.Stack(joined)
}

// indexOf returns the position in b.stack of the outermost function with a prefix, or -1.
func (b *profileBuilder) indexOf(prefix string) int {
	frames := b.Profile().Frames
	return slices.IndexFunc(b.stack, func(id int32) bool { return strings.HasPrefix(frames[id].Function, prefix) })
}

// inC reports whether b.stack ends in C code, and not in a callback from C.
func (b *profileBuilder) inC() bool {
	for _, id := range slices.Backward(b.stack) {
		if function := b.Profile().Frames[id].Function; strings.HasPrefix(function, "runtime.cgocall") {
			return function == "runtime.cgocall"
		}
	}
	return false
}

// awaitsReply lists the functions in which clients wait for their connection's
// reading goroutine.
var awaitsReply = []string{
	"net/http.(*persistConn).roundTrip",
	"net/http.(*http2ClientConn).roundTrip",
	"net/http.(*http2ClientConn).RoundTrip",
	"net/http/internal/http2.(*ClientConn).roundTrip",
	"golang.org/x/net/http2.(*ClientConn).RoundTrip",
	"google.golang.org/grpc.(*csAttempt).recvMsg",
}

// state names what the goroutine with b.stack was doing, in the same words on every Go release.
func (b *profileBuilder) state(attrs stackAttrs) callgraph.State {
	if attrs.reason != "" {
		return b.refineFutex(attrs.reason)
	}
	switch attrs.status {
	case goruntime.Runnable:
		return callgraph.Runnable
	case goruntime.InSyscall:
		if b.inC() {
			return callgraph.Cgo
		}
		return callgraph.Syscall
	case goruntime.Waiting:
	default:
		return callgraph.Running
	}
	switch reason := b.layout.WaitReason(attrs.waitReason); {
	case reason == "IO wait" && b.indexOf("os.(*File).") >= 0:
		return callgraph.Pipe
	case reason == "IO wait":
		return callgraph.Network
	case reason == "select" && slices.ContainsFunc(awaitsReply, func(f string) bool { return b.indexOf(f) >= 0 }):
		return callgraph.Reply
	case reason == "preempted":
		return callgraph.Runnable
	case reason == "sync.Cond.Wait":
		return callgraph.Cond
	case strings.Contains(reason, "Mutex."),
		reason == "semacquire" && b.indexOf("sync.runtime_SemacquireMutex") >= 0: // before Go 1.20
		return callgraph.Mutex
	case strings.HasPrefix(reason, "sync.WaitGroup.Wait"),
		reason == "semacquire" && b.indexOf("sync.(*WaitGroup).Wait") >= 0: // before Go 1.24
		return callgraph.Group
	default:
		return callgraph.State(reason)
	}
}
