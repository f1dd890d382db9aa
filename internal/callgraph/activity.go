package callgraph

import (
	"hash/maphash"
	"slices"
	"strings"
	"time"
)

// Activity says whether time in a stack is work that somebody waits for. It
// decides what a report leads with, and never changes a share.
type Activity uint8

// The activities, from the least to the most worth reporting.
const (
	// Idle is a goroutine with nothing to do: a parked worker, an accept loop.
	Idle Activity = iota
	// Periodic is the service's own loop between two rounds, as at a ticker.
	Periodic
	// Work is running, or waiting in the middle of a job.
	Work
	// Request is anything under a request handler.
	Request
)

// Classifier tells the activity of a profile's stacks.
type Classifier struct {
	profile *Profile
	roles   []role // of each frame
	seed    maphash.Seed
	names   []uint64 // the hash of each frame's function
	parked  map[int32]bool
	lines   map[callPath]int // the line at which a call path was seen, or severalLines
}

// role is what a function's presence in a stack means.
type role uint8

const (
	roleOwn      role = 1 << iota
	roleServer        // everything below it serves one request
	roleDispatch      // passes a request on to the next handler
	roleClient        // calls another service
	roleParent        // runs another program, perhaps for good
	roleAccept
	roleAllocator // waits only for the collector
)

// callPath is the hash of a function and of the path of calls that led to it.
type callPath uint64

const severalLines = -1

// A wait that has lasted parkedAfter is idleness, and under a request or at a lock one of
// stuckAfter is a hang. In a shorter profile, most of its length is enough.
const parkedAfter, stuckAfter = 5 * time.Second, 2 * time.Second

func (p *Profile) lasted(w Wait, limit time.Duration) bool {
	return w.State != Stopped && w.Longest >= min(limit, p.Measured*8/10)
}

// Classify prepares to classify p's stacks. own tells the service's own
// functions from those of libraries.
func Classify(p *Profile, own func(function string) bool) *Classifier {
	c := &Classifier{profile: p, roles: make([]role, len(p.Frames)), parked: map[int32]bool{}, lines: map[callPath]int{}}
	c.seed = maphash.MakeSeed()
	for i, f := range p.Frames {
		c.names = append(c.names, maphash.String(c.seed, f.Function))
		c.roles[i] = roleOf(f.Function)
		if own(f.Function) {
			c.roles[i] |= roleOwn
		}
	}
	for _, w := range p.Waits {
		if p.lasted(w, parkedAfter) {
			c.parked[w.Stack] = true
		}
	}
	// A call path can be seen at two lines only if two stacks share it. Once the stacks are sorted,
	// each shares its longest prefix with a neighbour, so only that prefix is visited.
	sorted := slices.SortedFunc(slices.Values(p.Stacks), slices.Compare)
	for i, stack := range sorted {
		shared := 0
		for _, j := range []int{i - 1, i + 1} {
			if j >= 0 && j < len(sorted) {
				shared = max(shared, commonStart(stack, sorted[j]))
			}
		}
		c.visitOwnFrames(stack[:min(shared+1, len(stack))], func(at callPath, line int) {
			if seen, ok := c.lines[at]; ok && seen != line {
				line = severalLines
			}
			c.lines[at] = line
		})
	}
	return c
}

func commonStart(a, b []int32) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// awaitingWork are the C library's calls in which an event loop or a listener rests.
var awaitingWork = []string{"epoll_wait", "epoll_pwait", "epoll_pwait2", "accept", "accept4", "pause", "sigwait", "sigwaitinfo", "sigtimedwait", "sigsuspend"}

func roleOf(function string) role {
	has := func(test func(string, string) bool, parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return test(function, part) })
	}
	switch {
	case has(strings.HasSuffix, "net/http.serverHandler.ServeHTTP", "serverConn).runHandler",
		"google.golang.org/grpc.(*Server).handleStream", "net/rpc.(*service).call"):
		return roleServer | roleDispatch
	case has(strings.HasSuffix, ".ServeHTTP", "gin.(*Context).Next", "_Handler", "_Handler.func1"):
		return roleDispatch
	case has(strings.HasPrefix, "net/http.(*Client).", "database/sql.", "net.(*Dialer).", "net.(*Resolver).",
		"google.golang.org/grpc.(*ClientConn).Invoke", "net/rpc.(*Client).Call"):
		return roleClient
	case strings.HasPrefix(function, "os/exec."):
		return roleParent
	case function == "internal/poll.(*FD).Accept", slices.Contains(awaitingWork, function):
		return roleAccept
	case strings.HasPrefix(function, "runtime.mallocgc"):
		return roleAllocator
	}
	return 0
}

// Serves reports whether all that a function calls serves one request.
func Serves(function string) bool { return roleOf(function)&roleServer != 0 }

// visitOwnFrames visits the service's own frames in a stack, outermost first. It stops at a request
// handler, below which most stacks differ and all of them are work.
func (c *Classifier) visitOwnFrames(stack []int32, visit func(at callPath, line int)) {
	var path uint64
	for _, id := range stack {
		if c.roles[id]&roleServer != 0 {
			return
		}
		if c.roles[id]&roleOwn != 0 {
			visit(callPath(path^c.names[id]), c.profile.Frames[id].Line)
		}
		path = maphash.Comparable(c.seed, [2]uint64{path, uint64(id)})
	}
}

// Activity classifies a stack in a state.
func (c *Classifier) Activity(stackID int32, state State) Activity {
	stack := c.profile.Stacks[stackID]
	var roles role
	for _, id := range stack {
		roles |= c.roles[id]
	}
	switch {
	case roles&roleServer != 0:
		return Request
	case state == Running, state == Runnable, state == Mutex, roles&roleAllocator != 0:
		return Work
	case roles&roleOwn == 0, roles&roleAccept != 0:
		return Idle
	case state == Stopped: // which says nothing of whether it had work
		return Periodic
	case roles&roleClient != 0: // however long the answer takes
		return Work
	case c.parked[stackID]:
		return Idle
	case roles&roleParent != 0, state == Cgo, state != Cond && c.returns(stack):
		return Work
	}
	return Periodic
}

// returns reports whether the innermost own function of a stack is known to
// return, because a caller of it was also seen on another line. One that never
// does is the goroutine's main loop, and its waits are for the next job.
func (c *Classifier) returns(stack []int32) (returns bool) {
	callerMoved := false
	c.visitOwnFrames(stack, func(at callPath, _ int) {
		returns = callerMoved
		callerMoved = callerMoved || c.lines[at] == severalLines
	})
	return returns
}

// Stuck reports whether a wait that is still going on is a hang rather than
// idleness: under a request handler or at a lock, and not brief.
func (c *Classifier) Stuck(w Wait) bool {
	return c.profile.lasted(w, stuckAfter) && (w.State == Mutex || c.Activity(w.Stack, w.State) == Request)
}

// Entry returns the function at which a stack's job begins: the handler behind
// any routers and middleware, or else the outermost of the service's own
// functions, or else the outermost.
func (c *Classifier) Entry(stackID int32) Frame {
	stack := c.profile.Stacks[stackID]
	is := func(r role) func(int32) bool { return func(id int32) bool { return c.roles[id]&r != 0 } }
	if slices.ContainsFunc(stack, is(roleServer)) {
		last := len(stack) - 1
		for !is(roleDispatch)(stack[last]) {
			last--
		}
		// An own ServeHTTP method is the handler itself.
		if !is(roleOwn)(stack[last]) && last+1 < len(stack) {
			last++
		}
		stack = stack[last:]
	}
	return c.profile.Frames[stack[max(slices.IndexFunc(stack, is(roleOwn)), 0)]]
}

// Innermost returns the innermost of the service's own frames in a stack, or
// its entry if it has none.
func (c *Classifier) Innermost(stackID int32) Frame {
	for _, id := range slices.Backward(c.profile.Stacks[stackID]) {
		if c.roles[id]&roleOwn != 0 {
			return c.profile.Frames[id]
		}
	}
	return c.Entry(stackID)
}
