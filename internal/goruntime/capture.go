package goruntime

import (
	"fmt"
	"math"
	"reflect"
	"strings"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/redact"
)

// The limits of a capture, as in bpf/capture.h.
const (
	CaptureBytes  = 2048
	MaxFetchBytes = 256
	MaxFetches    = 48
	NoLength      = 0xffff
)

// A capture starts with the integer registers, 9 on amd64 and 16 on arm64, and the
// address of the stack arguments. At a function's entry and at its ret, those are
// a word above the stack pointer: past the return address, or the caller's saved
// link register.
func (a abi) stackArgumentsAt() int { return 8 * len(a.Integers) }
func (a abi) fetchedAt() int        { return a.stackArgumentsAt() + 8 }

// How much of one value is captured.
const (
	maxValueBytes      = 2 * MaxFetchBytes
	maxTextBytes       = 128 // of a string, byte slice or error that is itself a parameter or result
	maxNestedTextBytes = 48
	maxElements        = 8
	maxShownFields     = 32
	maxNodes           = 1024
)

// Why a value is unavailable.
const (
	inFloatRegister = "in a floating-point register, which BPF cannot read"
	overLimit       = "past the capture's size limit"
	unreadable      = "its memory could not be read"
	unknownPlace    = "DWARF omits part of this function's signature, so the place is unknown"
)

// Capture is a plan for copying a function's arguments or results. It also decodes the
// bytes that the plan yields.
type Capture struct {
	Fetches []bpf.TimerFetch // the reads of the target's memory; see struct fetch in bpf/capture.h
	values  []*node
}

// region is a stretch of a capture's bytes.
type region struct {
	at, size int
	fetches  uint64 // a bit for each of those that fill it
}

// part returns what r has of the size bytes at an offset in it.
func (r region) part(offset, size uint64) region {
	offset = min(offset, uint64(r.size))
	return region{r.at + int(offset), int(min(size, uint64(r.size)-offset)), r.fetches}
}

// node is a value, or a part of one, in a plan.
type node struct {
	name        string
	typ         *dwarf.VarType
	own         region // all of it, or its start, or nothing for a struct or array in registers
	unavailable string
	redacted    bool
	nested      bool
	indirect    bool // it was reached through a pointer or slice

	parts  []*node // fields, elements, or what it points to
	text   region  // of a string, byte slice or error
	object region  // of an error
}

// Captures plans the copying of f's arguments, just after its stack check, and of
// its results, at a ret.
func (s *Signatures) Captures(f *dwarf.Func) (args, results *Capture, err error) {
	call, err := s.convention(f)
	if err != nil {
		return nil, nil, err
	}
	args = s.plan(call.params, func(n *node, _ place) {
		if !call.confirmed {
			n.unavailable = unknownPlace
		}
	})
	// A result may have no name, so the function's name says whether it is a secret.
	secretResults := redact.Name(dwarf.ParseName(f.Name).Base)
	results = s.plan(call.results, func(n *node, p place) {
		if call.resultMissing || p.onStack && !call.confirmed {
			n.unavailable = unknownPlace
		}
		n.redacted = n.redacted || secretResults && !p.Type.IsError() && p.Type.Kind != reflect.Bool
	})
	// An empty list would claim that the function has no arguments or no results.
	unlisted := []*node{{name: "#1", typ: &dwarf.VarType{}, unavailable: unknownPlace}}
	if !call.confirmed && len(args.values) == 0 {
		args.values = unlisted
	}
	if call.resultMissing && len(results.values) == 0 {
		results.values = unlisted
	}
	return args, results, nil
}

// planner spends the fetches and bytes of a capture breadth first, so that the
// nested parts of one argument do not crowd out the next argument.
type planner struct {
	Capture
	used  int
	queue []*node
}

// plan lays out a capture. restrict may mark a value as not to be read.
func (a abi) plan(places []place, restrict func(*node, place)) *Capture {
	p := &planner{used: a.fetchedAt()}
	for i, place := range places {
		if place.Name == dictionaryName {
			continue
		}
		n := newNode(place.Variable)
		if n.name == "" || strings.HasPrefix(n.name, "~") {
			n.name = fmt.Sprintf("#%d", i+1)
		}
		p.values = append(p.values, n)
		restrict(n, place)
		switch {
		case n.redacted || n.unavailable != "":
		case place.onStack:
			n.own = p.fetchValue(a.stackArgumentsAt(), place.offset, n.typ.Size)
			p.queue = append(p.queue, n)
		default:
			p.inRegisters(n, place.register)
		}
	}
	for i := 0; i < len(p.queue); i++ {
		p.expand(p.queue[i])
	}
	capture := p.Capture
	return &capture
}

func newNode(v dwarf.Variable) *node {
	return &node{name: v.Name, typ: v.Type, redacted: !v.Type.IsError() && (redact.Name(v.Name) || isSecretType(v.Type.Name))}
}

// inRegisters places n, whose parts each take a register of their own.
func (p *planner) inRegisters(n *node, register int) {
	parts := n.typ.Fields
	switch integers, floats, _ := registersFor(n.typ); {
	case n.redacted || n.typ.Size == 0:
		return
	case integers == 0 && floats > 0:
		n.unavailable = inFloatRegister
		return
	case n.typ.Kind == reflect.Array:
		parts = []dwarf.Variable{{Type: n.typ.Elem}}
	case n.typ.Kind != reflect.Struct:
		n.own = region{at: 8 * register, size: int(n.typ.Size)}
		p.queue = append(p.queue, n)
		return
	}
	for _, v := range parts[:min(len(parts), maxShownFields)] {
		part := newNode(v)
		part.nested = true
		n.parts = append(n.parts, part)
		p.inRegisters(part, register)
		integers, _, _ := registersFor(v.Type)
		register += integers
	}
}

// expand plans the parts of a value whose own bytes have been planned.
func (p *planner) expand(n *node) {
	t := n.typ
	if t.Size == 0 {
		return
	}
	composite := t.Kind == reflect.Struct || t.Kind == reflect.Array
	if n.own.size == 0 || !composite && uint64(n.own.size) < t.Size {
		n.unavailable = overLimit
		return
	}
	textBytes := uint64(maxTextBytes)
	if n.nested {
		textBytes = maxNestedTextBytes
	}
	pointer, length := n.own.at, n.own.at+8
	switch {
	case t.Kind == reflect.Struct:
		for _, field := range t.Fields[:min(len(t.Fields), maxShownFields)] {
			p.addPart(n, field, n.own)
		}
	case t.Kind == reflect.Array && t.Elem.Kind != reflect.Uint8:
		p.addElements(n, n.own)
	case t.Kind == reflect.String, t.Kind == reflect.Slice && t.Elem != nil && t.Elem.Kind == reflect.Uint8:
		n.text = p.fetch(pointer, 0, textBytes, length, 1)
	case t.Kind == reflect.Slice && t.Elem != nil && t.Elem.Size > 0:
		count := min(maxElements, MaxFetchBytes/t.Elem.Size)
		if n.nested {
			count = min(count, maxElements/2)
		}
		p.addElements(n, p.fetch(pointer, 0, count*t.Elem.Size, length, t.Elem.Size))
	case t.Kind == reflect.Pointer && t.Elem != nil && !n.indirect:
		p.addPart(n, dwarf.Variable{Type: t.Elem}, p.fetchValue(pointer, 0, t.Elem.Size))
	case t.IsError():
		// Describe reads no further than a string's header.
		n.object = p.fetch(n.own.at+8, 0, 16, NoLength, 0)
		if n.object.size > 0 {
			n.text = p.fetch(n.object.at, 0, textBytes, n.object.at+8, 1)
		}
	}
}

func (p *planner) addElements(n *node, in region) {
	size := n.typ.Elem.Size
	for i := uint64(0); i < maxElements && i*size < uint64(in.size); i++ {
		p.addPart(n, dwarf.Variable{Type: n.typ.Elem, Offset: i * size}, in)
	}
}

func (p *planner) addPart(n *node, v dwarf.Variable, in region) {
	if len(p.queue) >= maxNodes {
		return
	}
	part := newNode(v)
	part.own, part.nested = in.part(v.Offset, v.Type.Size), true
	part.indirect = n.indirect || n.typ.Kind == reflect.Pointer || n.typ.Kind == reflect.Slice
	n.parts = append(n.parts, part)
	if !part.redacted {
		p.queue = append(p.queue, part)
	}
}

// fetchValue copies as much as it may of a value, into adjacent bytes.
func (p *planner) fetchValue(pointerAt int, offset, size uint64) region {
	size = min(size, maxValueBytes)
	whole := p.fetch(pointerAt, offset, min(size, MaxFetchBytes), NoLength, 0)
	if whole.size > 0 && size > MaxFetchBytes {
		rest := p.fetch(pointerAt, offset+MaxFetchBytes, size-MaxFetchBytes, NoLength, 0)
		whole.size, whole.fetches = whole.size+rest.size, whole.fetches|rest.fetches
	}
	return whole
}

// fetch adds a read to the plan. The region is empty if there is no room for it.
func (p *planner) fetch(pointerAt int, offset, size uint64, lengthAt int, elementSize uint64) region {
	if size == 0 || len(p.Fetches) == MaxFetches || p.used+int(size) > CaptureBytes || pointerAt%8 != 0 || offset > math.MaxUint32 {
		return region{}
	}
	r := region{p.used, int(size), 1 << len(p.Fetches)}
	p.Fetches = append(p.Fetches, bpf.TimerFetch{
		Offset: uint32(offset), From: uint16(pointerAt), To: uint16(p.used), Size: uint16(size), LengthAt: uint16(lengthAt), ElementSize: uint32(elementSize),
	})
	p.used += int(roundUp(size, 8))
	return r
}
