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

func (b *Binary) interfaceRecords(descriptor Addr) (records []byte, count int) {
	array, _ := b.Pointer(descriptor + typeMethods)
	length := b.Bytes(descriptor+typeMethods+8, 8)
	if length == nil || le.Uint64(length) > maxMethods {
		return nil, 0
	}
	records = b.Bytes(array, 8*int(le.Uint64(length)))
	return records, len(records) / 8
}

// InterfaceMethods returns the methods of an interface type, embedded ones
// included, in the order of its itabs. It returns nil for other types.
func (t *Type) InterfaceMethods() []Method {
	if t.Kind != reflect.Interface {
		return nil
	}
	records, count := t.binary.interfaceRecords(t.Addr)
	return t.binary.methods(records, count, 8)
}

// Methods returns the method table of a concrete type, promoted methods included.
// T and *T have separate tables.
func (t *Type) Methods() []Method {
	const recordSize = 16
	b := t.binary
	at, ok := t.uncommon()
	data := b.Bytes(at, uncommonTypeSize)
	if !ok || data == nil {
		return nil
	}
	count := int(le.Uint16(data[4:]))
	records := b.Bytes(at+Addr(le.Uint32(data[8:])), recordSize*count)
	if records == nil || count > maxMethods {
		return nil
	}
	return b.methods(records, count, recordSize)
}

// methods reads records of 32-bit offsets: of a name, a type and, in the longer
// form, code. It returns nil if any is damaged.
func (b *Binary) methods(records []byte, count, size int) []Method {
	const dropped, maxMethodName = ^uint32(0), 1 << 10
	methods := make([]Method, count)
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
		if size > 8 && le.Uint32(record[8:]) != dropped {
			m.Code = b.layout.Text.Start + Addr(le.Uint32(record[8:]))
		}
	}
	return methods
}

// uncommon finds the abi.UncommonType, which follows the part for the kind.
func (t *Type) uncommon() (Addr, bool) {
	if t.binary.Bytes(t.Addr, typeCommonSize)[typeFlags]&typeHasUncommon == 0 {
		return 0, false
	}
	switch t.Kind {
	case reflect.Pointer, reflect.Slice, reflect.Func:
		return t.Addr + 56, true
	case reflect.Chan:
		return t.Addr + 64, true
	case reflect.Array:
		return t.Addr + 72, true
	case reflect.Struct, reflect.Interface:
		return t.Addr + 80, true
	case reflect.Map:
		// The part for a map has grown with the releases, so the record is searched
		// for. It ends with the offset of its methods, which is its own size, and a zero.
		for at := t.Addr + 88; at <= t.Addr+160; at += 8 {
			data := t.binary.Bytes(at, uncommonTypeSize)
			if data != nil && le.Uint64(data[8:]) == uncommonTypeSize && le.Uint16(data[4:]) > 0 {
				return at, true
			}
		}
		return 0, false
	}
	return t.Addr + typeCommonSize, true
}

// Package returns the import path of the package that declares t, or "".
func (t *Type) Package() string {
	at, ok := t.uncommon()
	data := t.binary.Bytes(at, uncommonTypeSize)
	if !ok || data == nil || le.Uint32(data) == 0 {
		return ""
	}
	return string(t.binary.reflectName(t.binary.layout.Types.Start + Addr(le.Uint32(data))))
}
