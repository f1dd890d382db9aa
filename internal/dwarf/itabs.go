package dwarf

import (
	"cmp"
	"iter"
	"reflect"
	"slices"
)

// Itab is the table through which an interface calls the methods of one type.
type Itab struct {
	Addr            Addr
	Interface, Type Addr // their descriptors
	// Methods has the code of each of Type.InterfaceMethods. One that the linker
	// found to be never called is runtime.unreachableMethod, or 0.
	Methods []Addr
}

// ItabMethods is the position in an itab of the first method's code.
const ItabMethods = 24

// Itab reads the itab at a, if the file has one there.
func (b *Binary) Itab(a Addr) (Itab, bool) {
	const itabType, itabHash = 8, 16
	head := b.Bytes(a, ItabMethods)
	if head == nil || a%8 != 0 {
		return Itab{}, false
	}
	t := Itab{Addr: a}
	if t.Interface, _ = b.Pointer(a); b.KindAt(t.Interface) != reflect.Interface {
		return Itab{}, false
	}
	// An itab repeats its type's hash, which tells it from other lists of types.
	t.Type, _ = b.Pointer(a + itabType)
	if b.KindAt(t.Type) == reflect.Invalid || le.Uint32(b.bytesFrom(t.Type)[typeHash:]) != le.Uint32(head[itabHash:]) {
		return Itab{}, false
	}
	_, count := b.interfaceRecords(t.Interface)
	if count == 0 || b.Bytes(a+ItabMethods, 8*count) == nil {
		return Itab{}, false
	}
	t.Methods = make([]Addr, count)
	for i := range t.Methods {
		if code, _ := b.Pointer(a + ItabMethods + Addr(8*i)); b.layout.Text.Contains(code) {
			t.Methods[i] = code
		}
	}
	return t, true
}

// Itabs returns the itabs that the compiler made, in order of address. The
// runtime makes more, from method tables, when a value changes interface.
func (b *Binary) Itabs() []Itab {
	var itabs []Itab
	next := Addr(0)
	for at, value := range b.Pointers(b.layout.Types) {
		if at < next || !b.layout.Types.Contains(value) {
			continue
		}
		if t, ok := b.Itab(at); ok {
			itabs, next = append(itabs, t), at+ItabMethods+Addr(8*len(t.Methods))
		}
	}
	return itabs
}

// Pointers yields the address and value of each aligned word of r that is not
// zero, as Pointer would read it. It yields nothing unless r is in the file.
func (b *Binary) Pointers(r Range) iter.Seq2[Addr, Addr] {
	return func(yield func(Addr, Addr) bool) {
		start := r.Start + -r.Start%8
		data := b.Bytes(start, int(r.End-start))
		next, _ := slices.BinarySearchFunc(b.relocations, start, func(r relocation, a Addr) int { return cmp.Compare(r.at, a) })
		for i := 0; i+8 <= len(data); i += 8 {
			at, value := start+Addr(i), Addr(le.Uint64(data[i:]))
			for ; next < len(b.relocations) && b.relocations[next].at <= at; next++ {
				if b.relocations[next].at == at {
					value = b.relocations[next].value
				}
			}
			if value != 0 && !yield(at, value) {
				return
			}
		}
	}
}
