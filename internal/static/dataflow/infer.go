package dataflow

import (
	"reflect"
	"strings"

	"github.com/probe/probe/internal/dwarf"
)

// An inference gives static types to nodes. Both ends of a copy have one type, so
// a type spreads either way, and a node keeps the first that reaches it. Types spread
// forwards first, because backwards they can be wrong: a pointer to a struct is also one
// to its first field.
type inference struct {
	*Program
	forward, backward []node // typed, but not yet propagated to their neighbours
	cells             map[cell]node
	cellOf            map[node]node // for the fields and elements that hold a func value
}

// seed starts from the types that the file states: those of new objects, itabs,
// receivers, and the parameters and results of methods.
func (f *inference) seed() {
	f.cells, f.cellOf, f.newArcs = map[cell]node{}, map[node]node{}, []int32{}
	for n := range node(f.vertices.len) {
		switch v := f.at(n); {
		case v.typ != 0:
			f.forward = append(f.forward, n)
		case v.kind == constantNode:
			f.assign(n, f.itabType(v.address()))
		case v.kind == globalNode:
			f.assign(n, f.itabType(f.word(v.address())))
		}
	}
	declared := map[[2]string]dwarf.Addr{}
	for t := range f.bin.NamedTypes() {
		if _, name, ok := strings.Cut(t.Name, "."); ok && t.Name[0] != '*' && t.Kind != reflect.Interface {
			declared[[2]string{t.Package(), name}] = t.Addr
		}
		methods := t.Methods()
		f.dispatch.addType(methods)
		for _, m := range methods {
			if function, ok := f.FuncAt(m.Code); ok && f.hasNodes(function) {
				f.assignSignature(function, 1, f.types.signature(m.Type))
			}
		}
	}
	for i := range f.funcs {
		if !f.hasNodes(int32(i)) {
			continue
		}
		name := dwarf.ParseName(f.funcs[i].Name)
		receiver, ok := declared[[2]string{name.Package, name.Receiver}]
		switch {
		case !ok || name.Closure != "":
		case strings.Contains(f.funcs[i].Name, ".(*"):
			f.assignPorts(rootOf(int32(i)), paramNode, 0, []typeID{f.types.pointerTo(receiver)})
		default:
			f.assignPorts(rootOf(int32(i)), paramNode, 0, f.types.registers(nil, receiver))
		}
	}
}

// hasNodes reports whether any parameter or result of a function is in the graph.
func (f *inference) hasNodes(function int32) bool { return f.at(rootOf(function)).child != 0 }

func (f *inference) itabType(a dwarf.Addr) typeID {
	if itab, ok := f.dispatch.itabs[a]; ok {
		return f.types.intern(wordType{kind: itabWord, descriptor: itab.Interface})
	}
	return 0
}

func (f *inference) assignSignature(function int32, firstParam int, s *signature) {
	if s != nil && firstParam+len(s.params) <= argumentRegisters {
		f.assignPorts(rootOf(function), paramNode, firstParam, s.params)
		f.assignPorts(rootOf(function), resultNode, 0, s.results)
	}
}

func (f *inference) assignPorts(root node, kind nodeKind, first int, types []typeID) {
	for i, typ := range types {
		if typ != 0 {
			f.assign(f.find(root, kind, int32(first+i)), typ)
		}
	}
}

func (f *inference) assign(n node, typ typeID) {
	if v := f.at(n); n != 0 && typ != 0 && v.typ == 0 {
		v.typ = typ
		f.forward = append(f.forward, n)
	}
}

// propagate passes a type along an arc, in either direction.
func (f *inference) propagate(from, to *vertex, n node) {
	if from.typ == 0 || to.typ != 0 || to.kind == assertedNode {
		return
	}
	// One address, such as that of the zero value, can stand for several types.
	if f.types.words[from.typ].kind == itabWord || !to.polymorphic && from.kind != constantNode {
		f.assign(n, from.typ)
	}
}

func (f *inference) spread() {
	for _, i := range f.newArcs {
		a := f.arcs.at(i)
		f.propagate(f.at(a.from), f.at(a.to), a.to)
		if f.at(a.from).typ == 0 && f.at(a.to).typ != 0 {
			f.propagate(f.at(a.to), f.at(a.from), a.from)
		}
	}
	f.newArcs = f.newArcs[:0]
	for done := 0; len(f.forward) > 0 || done < len(f.backward); {
		for i := 0; i < len(f.forward); i++ {
			f.spreadForward(f.forward[i])
		}
		f.backward, f.forward = append(f.backward, f.forward...), f.forward[:0]
		for ; done < len(f.backward) && len(f.forward) == 0; done++ {
			if v := f.at(f.backward[done]); v.live {
				for i := v.in; i != 0; i = f.arcs.at(i).nextIn {
					from := f.arcs.at(i).from
					f.propagate(v, f.at(from), from)
				}
			}
		}
	}
	f.backward = f.backward[:0]
}

func (f *inference) spreadForward(n node) {
	v := f.at(n)
	for c := v.child; c != 0; c = f.at(c).sibling {
		child := f.at(c)
		if child.kind == interiorNode {
			f.assign(c, f.types.shifted(v.typ, child.offset))
			continue
		}
		typ, where := f.types.loaded(v.typ, child.offset)
		f.assign(c, typ)
		if f.types.words[typ].kind == funcWord {
			f.joinCell(c, where)
		}
	}
	for i := v.out; i != 0; i = f.arcs.at(i).nextOut {
		to := f.arcs.at(i).to
		f.propagate(v, f.at(to), to)
	}
	if w := f.types.words[v.typ]; v.kind == constantNode && w.kind == funcWord {
		if function, ok := f.codeOf(v.address()); ok {
			f.assignSignature(function, 0, f.types.signature(w.descriptor))
		}
	}
}

// joinCell lets what is stored in a field be found wherever that field is read.
func (f *inference) joinCell(field node, where cell) {
	shared := f.cells[where]
	if shared == 0 {
		shared = f.add(vertex{kind: joinNode, live: true, typ: f.at(field).typ})
		f.cells[where] = shared
	}
	f.cellOf[field] = shared
	for i := f.at(field).in; i != 0; i = f.arcs.at(i).nextIn {
		f.connect(f.arcs.at(i).from, shared)
	}
}

// codeOf returns the function of a constant func value. A closure is known by its
// code, and a func value that captures nothing by a word that points at its code.
func (p *Program) codeOf(a dwarf.Addr) (int32, bool) {
	if !p.layout.Text.Contains(a) {
		a = p.word(a)
	}
	return p.FuncAt(a)
}
