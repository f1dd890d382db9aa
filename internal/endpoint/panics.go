package endpoint

import (
	"encoding/binary"
	"slices"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/unwind"
)

// panicKind is in order of gravity.
type panicKind uint8

const (
	noPanic  panicKind = iota
	aborting           // http.ErrAbortHandler, which is how a proxy hangs up
	fault
)

// controlFlow has the values with which the standard library unwinds its own
// recursion. It recovers them, and returns an error.
var controlFlow = []string{"json.jsonError", "gob.gobError", "template.ExecError", "template.writeError", "fmt.scanError"}

// panicked is the first of a request's gravest panics.
type panicked struct {
	kind   panicKind
	origin *callgraph.Panic // of a fault, unless its event was lost
}

// panics holds those of the requests in flight.
type panics struct {
	image    *process.Image
	unwinder *unwind.Unwinder
	event    *bpf.RequestsPanic
	pending  map[requestID]panicked
}

func newPanics(image *process.Image) panics {
	return panics{image, unwind.New(image), new(bpf.RequestsPanic), map[requestID]panicked{}}
}

func (p *panics) add(event []byte) {
	decode(p.event, event)
	id := requestID{p.event.Goid, p.event.Start}
	this := panicked{kind: fault} // which stands if the executable has been truncated
	_ = p.image.Guard(func() error { this = p.describe(p.event); return nil })
	if first, ok := p.pending[id]; !ok || this.kind > first.kind {
		p.pending[id] = this
	}
}

// take returns the panic of a request that has ended.
func (p *panics) take(r *record) panicked {
	if r.Panics == 0 {
		return panicked{}
	}
	id := requestID{r.Goid, r.Start}
	found, ok := p.pending[id]
	delete(p.pending, id)
	if !ok {
		return panicked{kind: fault}
	}
	return found
}

func (p *panics) describe(e *bpf.RequestsPanic) panicked {
	origin := &callgraph.Panic{Type: "unknown", Count: 1}
	if t, err := p.image.Type(p.image.Linked(process.Addr(e.Type))); err == nil {
		origin.Type = t.Name
	}
	switch {
	case slices.Contains(controlFlow, origin.Type):
		return panicked{}
	case origin.Type == "*errors.errorString" && p.isAbortHandler(process.Addr(e.Data)):
		return panicked{kind: aborting}
	}
	sp := process.Addr(e.Sp)
	pcs, _ := p.unwinder.Goroutine(nil, unwind.Start{PC: process.Addr(e.Pc), SP: sp, LR: process.Addr(e.Lr)}, unwind.Stack{Base: sp, Bytes: e.Stack[:e.StackLen]})
	for _, pc := range pcs {
		for _, frame := range p.image.Frames(p.image.Linked(pc)) {
			if !frame.Wrapper && !inRuntime(frame.Function) {
				origin.Function, origin.File, origin.Line = frame.Function, frame.File, frame.Line
				return panicked{fault, origin}
			}
		}
	}
	return panicked{fault, origin}
}

// isAbortHandler goes by the error's text, since a stripped binary does not name
// its variables.
func (p *panics) isAbortHandler(data process.Addr) bool {
	const text = "net/http: abort Handler"
	var header [16]byte
	if p.image.Process.Read(data, header[:]) != nil || binary.NativeEndian.Uint64(header[8:]) != uint64(len(text)) {
		return false
	}
	return string(p.image.Bytes(p.image.Linked(process.Addr(binary.NativeEndian.Uint64(header[:]))), len(text))) == text
}

func inRuntime(function string) bool {
	name := dwarf.ParseName(function)
	return name.Package == "" || name.InRuntime()
}
