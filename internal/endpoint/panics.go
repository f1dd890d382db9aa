package endpoint

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/unwind"
)

// maxKnownPCs bounds the addresses whose frames are remembered.
const maxKnownPCs = 4096

// panicKind is in order of severity.
type panicKind uint8

const (
	noPanic        panicKind = iota
	containedPanic           // it ended no handler, but may explain a status that is an error
	abortPanic               // http.ErrAbortHandler, which is how a proxy hangs up
	handlerPanic
)

// requestPanic is a request's most severe panic, or the first of those.
type requestPanic struct {
	kind   panicKind
	origin *callgraph.Panic
	value  [2]uint64
}

// panicTracker holds the panics of the requests in flight.
type panicTracker struct {
	image    *process.Image
	unwinder *unwind.Unwinder
	rules    *recoveryRules // nil until the first panic
	known    map[process.Addr][]panicFrame
	event    *bpf.RequestsPanic
	pending  map[requestID]requestPanic
}

func newPanicTracker(image *process.Image) panicTracker {
	return panicTracker{
		image: image, unwinder: unwind.New(image), known: map[process.Addr][]panicFrame{},
		event: new(bpf.RequestsPanic), pending: map[requestID]requestPanic{},
	}
}

func (p *panicTracker) add(event []byte) {
	decode(p.event, event)
	id := requestID{p.event.Goid, p.event.Start}
	var this requestPanic // stays zero if the executable has been truncated
	_ = p.image.Guard(func() error { this = p.describe(p.event); return nil })
	first := p.pending[id]
	if this.kind <= first.kind {
		return
	}
	if this.kind == handlerPanic && first.kind == containedPanic && this.value == first.value {
		this.origin = first.origin // it was recovered, and raised again later
	}
	p.pending[id] = this
}

// take returns the panic of a request that has ended.
func (p *panicTracker) take(r *record) requestPanic {
	if r.Panics == 0 {
		return requestPanic{}
	}
	id := requestID{r.Goid, r.Start}
	found := p.pending[id]
	delete(p.pending, id)
	return found
}

func (p *panicTracker) describe(e *bpf.RequestsPanic) requestPanic {
	if p.rules == nil {
		p.rules = newRecoveryRules(p.image.Binary)
	}
	origin := &callgraph.Panic{Type: "unknown", Count: 1}
	if t, err := p.image.Type(p.image.Linked(process.Addr(e.Type))); err == nil {
		origin.Type = t.Name
	}
	stack := p.unwind(e)
	if f, ok := stack.origin(); ok {
		origin.Function, origin.File, origin.Line = f.Function, f.File, f.Line
	}
	kind := containedPanic
	switch {
	case origin.Type == "*errors.errorString" && p.isAbortHandler(process.Addr(e.Data)):
		return requestPanic{kind: abortPanic}
	case e.Flags&uint32(bpf.RequestsFlagFLAG_UNWOUND) != 0 || p.rules.endsHandler(stack):
		kind = handlerPanic
	case p.rules.isControlFlow(stack, strings.HasPrefix(strings.TrimPrefix(origin.Type, "*"), "runtime.")):
		return requestPanic{}
	}
	return requestPanic{kind, origin, [2]uint64{e.Type, e.Data}}
}

func (p *panicTracker) unwind(e *bpf.RequestsPanic) (c recovery) {
	sp, frameSP := process.Addr(e.Sp), process.Addr(e.FrameSp)
	inner, _ := p.unwinder.Goroutine(nil, unwind.Start{PC: process.Addr(e.Pc), SP: sp, LR: process.Addr(e.Lr)}, unwind.Stack{Base: sp, Bytes: e.Inner[:e.InnerLen]})
	outer, _ := p.unwinder.Goroutine(nil, unwind.Start{PC: process.Addr(e.FramePc), SP: frameSP}, unwind.Stack{Base: frameSP, Bytes: e.Outer[:e.OuterLen]})
	for _, pc := range inner {
		c.ended = append(c.ended, p.framesAt(pc)...)
	}
	c.inIndirectCall = true
	if len(inner) > 0 && sp+process.Addr(e.InnerLen) == frameSP {
		last := p.framesAt(inner[len(inner)-1])
		c.inIndirectCall = len(last) > 0 && last[0].indirect
	}
	for i, pc := range outer {
		frames := p.framesAt(pc)
		if i == 0 && len(frames) > 0 {
			frames = frames[len(frames)-1:] // a function that defers is never inlined
		}
		c.callers = append(c.callers, frames...)
	}
	return c
}

// framesAt returns the functions that an instruction is part of, innermost first.
func (p *panicTracker) framesAt(pc process.Addr) []panicFrame {
	frames, ok := p.known[pc]
	if ok {
		return frames
	}
	at := p.image.Linked(pc)
	for i, f := range p.image.Frames(at) {
		if !f.Wrapper {
			frames = append(frames, panicFrame{f, dwarf.ParseName(f.Function), i == 0 && p.callsIndirectly(at)})
		}
	}
	if len(p.known) == maxKnownPCs {
		clear(p.known)
	}
	p.known[pc] = frames
	return frames
}

func (p *panicTracker) callsIndirectly(at dwarf.Addr) bool {
	fn := p.image.FuncAt(at)
	insts, _ := disasm.DecodeFor(p.image.Arch, nil, p.image.Code(fn), fn.Entry) // what precedes a failure is right
	return slices.ContainsFunc(insts, func(in disasm.Inst) bool { return in.Op == disasm.CallIndirect && in.Addr <= at && at < in.End() })
}

// isAbortHandler recognises http.ErrAbortHandler by its text, since a stripped binary does not name
// its variables.
func (p *panicTracker) isAbortHandler(data process.Addr) bool {
	const text = "net/http: abort Handler"
	var header [16]byte
	if p.image.Process.Read(data, header[:]) != nil || binary.NativeEndian.Uint64(header[8:]) != uint64(len(text)) {
		return false
	}
	return string(p.image.Bytes(p.image.Linked(process.Addr(binary.NativeEndian.Uint64(header[:]))), len(text))) == text
}
