package sampler

import (
	"hash/maphash"
	"slices"
	"strings"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/symbols"
)

// maxCached bounds the addresses whose names are kept.
const maxCached = 16 << 10

// codeIndex caches function names and go statements by address. Most names are looked up at the
// flush; these are the few that a pass needs at once.
type codeIndex struct {
	symbols    *symbols.Table
	layout     *goruntime.Layout
	seed       maphash.Seed
	functions  map[process.Addr][]string
	statements map[process.Addr]*goStatement
	stack      []string // a buffer
	// The known go statements, housekeeping apart: by the function that contains them, and by that
	// function's receiver type.
	byCreator, byReceiver map[string][]*goStatement
}

func newCodeIndex(table *symbols.Table, layout *goruntime.Layout) *codeIndex {
	return &codeIndex{
		symbols: table, layout: layout, seed: maphash.MakeSeed(),
		functions: map[process.Addr][]string{}, statements: map[process.Addr]*goStatement{},
		byCreator: map[string][]*goStatement{}, byReceiver: map[string][]*goStatement{},
	}
}

// functionsAt returns the functions at an address, outermost first.
func (c *codeIndex) functionsAt(pc process.Addr) []string {
	names, ok := c.functions[pc]
	if !ok {
		if len(c.functions) >= maxCached {
			clear(c.functions)
		}
		for _, frame := range c.symbols.Frames(pc) {
			names = append(names, frame.Function)
		}
		c.functions[pc] = names
	}
	return names
}

// goStatement is a go statement in the target, and what has been seen of its goroutines.
type goStatement struct {
	pc      process.Addr
	creator string // the function that holds it, after inlining
	// These count its goroutines that were alive during a wait of their parent's. The joined ones
	// ended before the parent returned from that wait, and the detached ones outlived it.
	joined, detached int
}

// fireAndForget reports whether the statement's goroutines are usually not waited for.
func (s *goStatement) fireAndForget() bool { return s.detached >= 2 && s.detached > s.joined }

// statementAt returns the go statement whose return address is goPC, or nil if its goroutines do
// housekeeping.
func (c *codeIndex) statementAt(goPC process.Addr) *goStatement {
	s, ok := c.statements[goPC]
	if ok || len(c.statements) >= maxCached {
		return s
	}
	if names := c.functionsAt(goPC - 1); len(names) > 0 && !isHousekeeping(names[len(names)-1]) {
		s = &goStatement{pc: goPC, creator: names[0]}
		c.byCreator[s.creator] = append(c.byCreator[s.creator], s)
		if r := receiver(names[len(names)-1]); r != "" {
			c.byReceiver[r] = append(c.byReceiver[r], s)
		}
	}
	c.statements[goPC] = s
	return s
}

// housekeepingPrefixes begin the names of the functions that isHousekeeping matches.
var housekeepingPrefixes = []string{
	"[", "runtime.", "runtime/", "time.", "context.", "os/signal.", "database/sql.", "net/http.", "net/http/",
	"golang.org/x/net/http2.", "google.golang.org/grpc.", "google.golang.org/grpc/",
}

// isHousekeeping reports whether a function's goroutines and waits look after
// connections and timers, and are not part of its caller's job.
func isHousekeeping(function string) bool {
	// http.TimeoutHandler runs the real handler on a goroutine of its own.
	return function != "net/http.(*timeoutHandler).ServeHTTP" &&
		slices.ContainsFunc(housekeepingPrefixes, func(prefix string) bool { return strings.HasPrefix(function, prefix) })
}

// receiver returns "pkg.(*T" for a method of *T, and otherwise "".
func receiver(function string) string { return function[:max(strings.LastIndex(function, ")."), 0)] }

// waitKind classifies the waits that a goroutine's children can end.
type waitKind uint8

const (
	otherWait waitKind = iota
	groupWait
	channelWait
)

// stackInfo is what a pass derives from the function names in a stack.
type stackInfo struct {
	id        uint64   // the same for the same stack, also across flushes
	functions []string // outermost first; see distinctFunctions
	wait      waitKind
	serves    bool // it is under a request handler

	// statements caches statementsOf. It is stale once the index holds more go statements than
	// knownStatements.
	statements      []*goStatement
	knownStatements int
}

func (c *codeIndex) infoOf(entry *stackEntry) *stackInfo {
	if entry.info != nil {
		return entry.info
	}
	info := &stackInfo{id: maphash.String(c.seed, asString(entry.pcs))}
	c.stack = c.stack[:0]
	for _, pc := range slices.Backward(entry.pcs) {
		c.stack = append(c.stack, c.functionsAt(pc)...)
	}
	if entry.status == goruntime.Waiting {
		info.wait = classifyWait(c.stack, c.layout.WaitReason(entry.waitReason))
	}
	info.functions = distinctFunctions(c.stack)
	info.serves = slices.ContainsFunc(info.functions, callgraph.Serves)
	entry.info = info
	return info
}

// distinctFunctions returns the first two functions of a stack, and then each other one
// once. All the names of a deep recursion would take twice the room of its addresses.
func distinctFunctions(stack []string) []string {
	kept := min(len(stack), 2)
	seen := map[string]bool{}
	for _, f := range stack[kept:] {
		if !seen[f] {
			seen[f], stack[kept] = true, f
			kept++
		}
	}
	return slices.Clone(stack[:kept])
}

// classifyWait returns the kind of wait, from a parked stack and the runtime's wait reason.
func classifyWait(functions []string, reason string) waitKind {
	for _, f := range slices.Backward(functions) {
		switch {
		case strings.HasPrefix(f, "runtime."), strings.HasPrefix(f, "sync.runtime_"):
		case f == "sync.(*WaitGroup).Wait":
			return groupWait
		case (reason == "chan receive" || reason == "select") && !isHousekeeping(f):
			return channelWait
		default:
			return otherWait
		}
	}
	return otherWait
}

// statementsOf returns the go statements whose goroutines a stack may be waiting for: those in its
// own functions. A Wait method on a WaitGroup stands for all methods of its type, since errgroup,
// for example, starts goroutines in Go and waits for them in Wait.
func (c *codeIndex) statementsOf(info *stackInfo) []*goStatement {
	if info.knownStatements == len(c.statements) {
		return info.statements
	}
	info.statements, info.knownStatements = nil, len(c.statements)
	for _, f := range info.functions {
		statements := c.byCreator[f]
		if info.wait == groupWait && strings.HasSuffix(f, ").Wait") {
			statements = c.byReceiver[receiver(f)]
		}
		for _, s := range statements {
			if !slices.Contains(info.statements, s) {
				info.statements = append(info.statements, s)
			}
		}
	}
	return info.statements
}

// runsOtherClosure reports whether a goroutine runs a closure that none of the waiting functions
// defines. Under errgroup, the caller's closure is the stack's second function.
func runsOtherClosure(stack, waiting []string) bool {
	if len(stack) < 2 || !strings.Contains(stack[1], ".func") {
		return false
	}
	return !slices.ContainsFunc(waiting, func(f string) bool {
		return strings.HasPrefix(stack[0], f+".") || strings.HasPrefix(stack[1], f+".")
	})
}
