package dwarf

import "reflect"

// Itab is the table through which an interface calls the methods of one type.
type Itab struct {
	Addr            Addr
	Interface, Type Addr // their descriptors
	// Methods has the code of each of Type.InterfaceMethods. One that the linker
	// found to be never called is runtime.unreachableMethod, or 0.
	Methods []Addr
}

// Byte positions in an itab, which starts with the interface's descriptor.
const (
	ItabType    = 8 // the concrete type's descriptor
	itabHash    = 16
	ItabMethods = 24 // the first method's code
)

// Itab reads the itab at a, if the file has one there.
func (b *Binary) Itab(a Addr) (Itab, bool) {
	head := b.Bytes(a, ItabMethods)
	if head == nil || a%8 != 0 {
		return Itab{}, false
	}
	t := Itab{Addr: a}
	t.Interface, _ = b.Pointer(a)
	if b.KindAt(t.Interface) != reflect.Interface {
		return Itab{}, false
	}
	// An itab repeats its type's hash, which tells it from other lists of types.
	t.Type, _ = b.Pointer(a + ItabType)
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
