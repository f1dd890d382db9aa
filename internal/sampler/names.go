package sampler

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
)

// namer builds one profile, turning addresses into frames.
type namer struct {
	callgraph.Builder
	symbols *Symbols
	layout  *goruntime.Layout
	frames  map[process.Addr][]int32
	stack   []int32
}

// name returns the stack for pcs, and the state that it was in.
func (n *namer) name(pcs []process.Addr, s situation) (int32, callgraph.State) {
	n.stack = n.stack[:0]
	if s.cut {
		n.stack = append(n.stack, n.Frame(callgraph.Frame{Function: callgraph.CutFrame}))
	}
	for _, pc := range slices.Backward(pcs) {
		ids, ok := n.frames[pc]
		if !ok {
			for _, frame := range n.symbols.Frames(pc) {
				ids = append(ids, n.Frame(frame))
			}
			n.frames[pc] = ids
		}
		n.stack = append(n.stack, ids...)
	}
	// Preemption looks like a call, but the time belongs to the function that
	// was interrupted.
	if i := n.index("runtime.asyncPreempt"); i > 0 {
		n.stack = n.stack[:i]
	}
	if len(n.stack) == 0 {
		n.stack = append(n.stack, n.Frame(callgraph.Frame{Function: "[starting]"}))
	}
	return n.Stack(n.stack), n.state(s)
}

// unsampled returns the stack for running time that no CPU sample explains.
func (n *namer) unsampled(startPC process.Addr) int32 {
	var stack []int32
	for _, frame := range n.symbols.Frames(startPC) {
		stack = append(stack, n.Frame(frame))
	}
	return n.Stack(append(stack, n.Frame(callgraph.Frame{Function: callgraph.UnsampledFrame})))
}

// join returns the stack that goes through each of the given ones in turn.
func (n *namer) join(stacks []int32) int32 {
	var joined []int32
	for i, stack := range stacks {
		if i > 0 {
			joined = append(joined, n.Frame(callgraph.Frame{Function: callgraph.GoFrame}))
		}
		joined = append(joined, n.Profile().Stacks[stack]...)
	}
	return n.Stack(joined)
}

// index returns the position in n.stack of the outermost function whose name
// has the given prefix, or -1.
func (n *namer) index(prefix string) int {
	frames := n.Profile().Frames
	return slices.IndexFunc(n.stack, func(id int32) bool { return strings.HasPrefix(frames[id].Function, prefix) })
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

// state names what the goroutine with n.stack was doing, in the same words on
// every Go release.
func (n *namer) state(s situation) callgraph.State {
	switch s.status {
	case goruntime.Runnable:
		return callgraph.Runnable
	case goruntime.InSyscall:
		if n.index("runtime.cgocall") >= 0 {
			return callgraph.Cgo
		}
		return callgraph.Syscall
	case goruntime.Waiting:
	default:
		return callgraph.Running
	}
	switch reason := n.layout.WaitReason(s.waitReason); {
	case reason == "IO wait" && n.index("os.(*File).") >= 0:
		return callgraph.Pipe
	case reason == "IO wait":
		return callgraph.Network
	case reason == "select" && slices.ContainsFunc(awaitsReply, func(f string) bool { return n.index(f) >= 0 }):
		return callgraph.Reply
	case reason == "preempted":
		return callgraph.Runnable
	case reason == "sync.Cond.Wait":
		return callgraph.Cond
	case strings.Contains(reason, "Mutex."),
		reason == "semacquire" && n.index("sync.runtime_SemacquireMutex") >= 0: // before Go 1.20
		return callgraph.Mutex
	case strings.HasPrefix(reason, "sync.WaitGroup.Wait"),
		reason == "semacquire" && n.index("sync.(*WaitGroup).Wait") >= 0: // before Go 1.24
		return callgraph.Group
	default:
		return callgraph.State(reason)
	}
}

// Symbols names the addresses of one process. It is not safe for concurrent use.
type Symbols struct {
	image    *process.Image
	mappings []process.Mapping
}

// NewSymbols returns the Symbols of a process as it is mapped now.
func NewSymbols(image *process.Image) *Symbols {
	// Without mappings, as after an exit, only libraries lose their names.
	mappings, _ := image.Process.Mappings()
	return &Symbols{image: image, mappings: mappings}
}

// Frames returns the frames at an address, outermost first. Like the runtime's
// own tracebacks, it leaves out wrappers that the compiler wrote.
func (s *Symbols) Frames(pc process.Addr) []callgraph.Frame {
	linked := s.image.Linked(pc)
	if s.image.FuncAt(linked) == nil {
		return []callgraph.Frame{{Function: s.region(pc)}}
	}
	var frames []callgraph.Frame
	for _, f := range slices.Backward(s.image.Frames(linked)) {
		// systemstack_switch is never called: it marks a stack that is in use.
		if !f.Wrapper && f.Function != "runtime.systemstack_switch" {
			frames = append(frames, callgraph.Frame{
				Function: f.Function, File: f.File, Line: f.Line, StartLine: f.StartLine,
				Inlined: len(frames) > 0, Address: uint64(linked),
			})
		}
	}
	return frames
}

// region names the library or other mapping that holds an address.
func (s *Symbols) region(pc process.Addr) string {
	for _, m := range s.mappings {
		if m.Start <= pc && pc < m.End && m.Path != "" {
			return "[" + strings.Trim(filepath.Base(m.Path), "[]") + "]"
		}
	}
	return "[unknown]"
}
