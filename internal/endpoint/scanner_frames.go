package endpoint

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"strings"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/unwind"
)

// A goroutine that is handling a request has the server's frames at the outer end of its
// stack, always at the same depths. They do not change until the handler returns, and
// differ from one request to the next, since they point to it. So one small read tells
// whether a goroutine is in a request, and whether in the same as before, even while it runs.

const (
	wordSize = 8
	// Limits for each function that starts goroutines.
	maxPatterns     = 8
	maxPatternDepth = 8 << 10
)

// entryFunctions are those within which a goroutine is handling a request.
var entryFunctions = append([]string{serveHTTP, bundledWriter.runner, internalWriter.runner, externalWriter.runner, handleStream}, processRPC...)

// returnSlot is a return address, and how far below the stack's end it lies.
type returnSlot struct {
	depth int
	pc    uint64
}

// framePattern is the return addresses that lead to one of entryFunctions, outermost first.
type framePattern []returnSlot

func (s framePattern) depth() int { return s[len(s)-1].depth }

// serverFrames is what has been learned of the goroutines that one function starts.
type serverFrames struct {
	patterns []framePattern
	depth    int // of the deepest
	// runner is the writerKind.runner among those frames, or "" for gRPC.
	runner string
	// subjectDepth is where a pointer to the request was last found, or 0.
	subjectDepth int
}

// stackEnd is a copy of the outer end of a stack.
type stackEnd []byte

func (b stackEnd) at(depth int) uint64 { return binary.NativeEndian.Uint64(b[len(b)-depth:]) }

// frameFinder learns serverFrames by unwinding parked goroutines.
type frameFinder struct {
	image    *process.Image
	unwinder *unwind.Unwinder
	byStart  map[process.Addr]*serverFrames // nil for goroutines that are not a server's
	tried    map[parkSite]bool
}

// parkSite is where a goroutine is parked, as far as its g tells. The depth alone is not enough,
// since a connection's write may be just as deep as a handler's sleep.
type parkSite struct {
	startPC, pc, depth process.Addr
	waitReason         uint8
}

func newFrameFinder(image *process.Image) frameFinder {
	return frameFinder{image, unwind.New(image), map[process.Addr]*serverFrames{}, map[parkSite]bool{}}
}

// of returns what is known of a goroutine's frames, or nil if no server's package started it.
func (f *frameFinder) of(g *goruntime.G) *serverFrames {
	frames, known := f.byStart[g.StartPC]
	if !known {
		if fn := f.image.FuncAt(f.image.Linked(g.StartPC)); fn != nil && slices.ContainsFunc(entryFunctions, func(entry string) bool {
			return strings.HasPrefix(fn.Name, packagePrefix(entry))
		}) {
			frames = new(serverFrames)
		}
		f.byStart[g.StartPC] = frames
	}
	return frames
}

// packagePrefix returns a function's name up to the dot after its import path.
func packagePrefix(function string) string {
	slash := strings.LastIndexByte(function, '/') + 1
	return function[:slash+strings.IndexByte(function[slash:], '.')+1]
}

// fingerprint returns a hash that stays the same while a goroutine is in one request, or 0 if its
// stack matches no known pattern. It leaves out pointers into the stack, which the runtime adjusts
// when it moves a stack. Dead pointers are not adjusted, so it also leaves out those into the former
// stack, which ended at formerEnd.
func (f *frameFinder) fingerprint(frames *serverFrames, g *goruntime.G, end stackEnd, formerEnd process.Addr) uint64 {
	for _, s := range frames.patterns {
		// What lies below the stack pointer is left from earlier calls.
		if s.depth() > len(end) || g.Status != goruntime.Running && int(g.StackHi-g.SP) < s.depth() ||
			slices.ContainsFunc(s, func(slot returnSlot) bool { return end.at(slot.depth) != slot.pc }) {
			continue
		}
		sum, limit := g.ID, uint64(s.depth()+2*wordSize)
		for depth := wordSize; depth < s.depth(); depth += wordSize {
			if value := end.at(depth); uint64(g.StackHi)-value > limit && uint64(formerEnd)-value > limit {
				sum = bits.RotateLeft64(sum^value, 23) * 0x9e3779b97f4a7c15
			}
		}
		return sum | 1
	}
	return 0
}

// learn unwinds a parked goroutine to look for a new pattern, unless another has been unwound at the
// same place. It reports whether it tried.
func (f *frameFinder) learn(frames *serverFrames, g *goruntime.G) bool {
	place := parkSite{g.StartPC, g.PC, g.StackHi - g.SP, g.WaitReason}
	if g.Status == goruntime.Running || f.tried[place] || len(frames.patterns) == maxPatterns || place.depth > unwind.MaxStackBytes {
		return false
	}
	stack := make(stackEnd, place.depth)
	if f.image.Process.Read(g.SP, stack) != nil {
		return true
	}
	pcs, end := f.unwinder.Goroutine(nil, unwind.Start{PC: g.PC, SP: g.SP, LR: g.LR, Resumed: true}, unwind.Stack{Base: g.SP, Bytes: stack})
	if end != unwind.Complete {
		return true // it moved meanwhile, which says nothing of others at that place
	}
	f.tried[place] = true
	s := f.patternOf(pcs, stack)
	if len(s) > 0 && !slices.ContainsFunc(frames.patterns, func(known framePattern) bool { return slices.Equal(known, s) }) {
		frames.patterns, frames.depth = append(frames.patterns, s), max(frames.depth, s.depth())
		frames.runner = f.runnerAmong(pcs[max(len(pcs)-len(s)-1, 0):])
	}
	return true
}

func (f *frameFinder) runnerAmong(pcs []process.Addr) string {
	for _, pc := range pcs {
		fn := f.image.FuncAt(f.image.Linked(pc))
		if fn != nil && slices.ContainsFunc(writerKinds[:], func(k writerKind) bool { return k.runner == fn.Name }) {
			return fn.Name
		}
	}
	return ""
}

// patternOf returns the pattern of a whole stack, or nil if it is not in a request.
func (f *frameFinder) patternOf(pcs []process.Addr, stack stackEnd) (s framePattern) {
	isEntry := func(frame dwarf.Frame) bool { return slices.Contains(entryFunctions, frame.Function) }
	depth := 0
	for _, pc := range slices.Backward(pcs) {
		// The unwinder gives an address inside the call, while the stack holds the one after it.
		frames, slot := f.image.Frames(f.image.Linked(pc)), returnSlot{pc: uint64(pc) + 1}
		if len(frames) > 0 && isEntry(frames[len(frames)-1]) && len(s) > 0 {
			return s
		}
		for slot.depth = depth + wordSize; ; slot.depth += wordSize {
			if slot.depth > min(len(stack), maxPatternDepth) {
				return nil
			}
			if stack.at(slot.depth) == slot.pc {
				break
			}
		}
		s, depth = append(s, slot), slot.depth
		if slices.ContainsFunc(frames, isEntry) {
			return s // it is inlined here
		}
	}
	return nil
}
