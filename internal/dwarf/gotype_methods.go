package dwarf

import (
	"iter"
	"reflect"
)

// Method is a method of an interface or of a concrete type.
type Method struct {
	Name string
	// Type is the descriptor of its func type, without the receiver. Code is the
	// entry that an itab would have, which takes the receiver as an interface holds
	// it. Each is 0 if the linker dropped it. An interface's methods have no Code.
	Type, Code Addr
}

// KindAt returns the kind of the descriptor at a, or reflect.Invalid. It checks
// less than Type does, and allocates nothing.
func (b *Binary) KindAt(a Addr) reflect.Kind {
	if a%8 != 0 || !b.layout.Types.Contains(a) {
		return reflect.Invalid
	}
	return descriptorKind(b.bytesFrom(a))
}

func descriptorKind(data []byte) reflect.Kind {
	if len(data) < typeCommonSize {
		return reflect.Invalid
	}
	kind, align := reflect.Kind(data[typeKind]&typeKindMask), data[typeAlign]
	if align == 0 || align > 8 || align&(align-1) != 0 || align != data[typeFieldAlign] ||
		kind > reflect.UnsafePointer || le.Uint64(data[8:]) > le.Uint64(data) || le.Uint64(data) >= 1<<40 {
		return reflect.Invalid
	}
	return kind
}

// NamedTypes yields the descriptors that have room for methods: those of declared
// types, and of pointers and structs that have methods. A stripped file has no
// list of them, so this tries every address.
func (b *Binary) NamedTypes() iter.Seq[*Type] {
	return func(yield func(*Type) bool) {
		types := b.layout.Types
		data := b.Bytes(types.Start, int(types.End-types.Start))
		for i := int(-types.Start % 8); i+typeCommonSize <= len(data); i += 8 {
			if data[i+typeFlags]&typeHasUncommon == 0 || descriptorKind(data[i:]) == reflect.Invalid {
				continue
			}
			if t, err := b.Type(types.Start + Addr(i)); err == nil && !yield(t) {
				return
			}
		}
	}
}

// InterfaceMethods returns the methods of an interface type, embedded ones
// included, in the order of its itabs. It returns nil for other types.
func (t *Type) InterfaceMethods() []Method {
	if t.Kind != reflect.Interface {
		return nil
	}
	_, records, _ := t.binary.sliceAt(t.Addr+typeMethods, interfaceMethodSize, maxMethods)
	return t.binary.methods(records, interfaceMethodSize)
}

// Methods returns the method table of a concrete type, promoted methods included.
// T and *T have separate tables.
func (t *Type) Methods() []Method {
	b := t.binary
	at, data := t.uncommon()
	if data == nil {
		return nil
	}
	count := int(le.Uint16(data[4:]))
	records := b.Bytes(at+Addr(le.Uint32(data[8:])), concreteMethodSize*count)
	if records == nil || count > maxMethods {
		return nil
	}
	return b.methods(records, concreteMethodSize)
}

// methods reads records of 32-bit offsets: of a name, a type and, in the longer
// form, code. It returns nil if any is damaged.
func (b *Binary) methods(records []byte, size int) []Method {
	const dropped, maxMethodName = ^uint32(0), 1 << 10
	methods := make([]Method, len(records)/size)
	for i := range methods {
		record, m := records[i*size:], &methods[i]
		name := b.reflectName(b.layout.Types.Start + Addr(le.Uint32(record)))
		if len(name) == 0 || len(name) > maxMethodName {
			return nil
		}
		m.Name = string(name)
		if offset := le.Uint32(record[4:]); offset != dropped && offset != 0 {
			m.Type = b.layout.Types.Start + Addr(offset)
		}
		if size == concreteMethodSize && le.Uint32(record[8:]) != dropped {
			m.Code = b.layout.Text.Start + Addr(le.Uint32(record[8:]))
		}
	}
	return methods
}

// kindPartSizes has the size of what follows the common part of a descriptor, for the
// kinds that have more. That of a map has grown with the releases.
var kindPartSizes = [typeKindMask + 1]Addr{
	reflect.Pointer: 8, reflect.Slice: 8, reflect.Func: 8, reflect.Chan: 16,
	reflect.Array: 24, reflect.Struct: 32, reflect.Interface: 32,
}

// uncommon returns the abi.UncommonType, which follows the part for the kind. Its
// bytes are nil if there is none.
func (t *Type) uncommon() (Addr, []byte) {
	if t.binary.Bytes(t.Addr, typeCommonSize)[typeFlags]&typeHasUncommon == 0 {
		return 0, nil
	}
	if t.Kind != reflect.Map {
		at := t.Addr + typeCommonSize + kindPartSizes[t.Kind]
		return at, t.binary.Bytes(at, uncommonTypeSize)
	}
	// It is searched for. It ends with the offset of its methods, which is its own
	// size, and a zero.
	for at := t.Addr + 88; at <= t.Addr+160; at += 8 {
		data := t.binary.Bytes(at, uncommonTypeSize)
		if data != nil && le.Uint64(data[8:]) == uncommonTypeSize && le.Uint16(data[4:]) > 0 {
			return at, data
		}
	}
	return 0, nil
}

// Package returns the import path of the package that declares t, or "".
func (t *Type) Package() string {
	_, data := t.uncommon()
	if data == nil || le.Uint32(data) == 0 {
		return ""
	}
	return string(t.binary.reflectName(t.binary.layout.Types.Start + Addr(le.Uint32(data))))
}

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
	_, records, _ := b.sliceAt(t.Interface+typeMethods, interfaceMethodSize, maxMethods)
	count := len(records) / interfaceMethodSize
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
