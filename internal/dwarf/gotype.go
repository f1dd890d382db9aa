package dwarf

import (
	"fmt"
	"reflect"
)

// Byte positions in a type descriptor (internal/abi/type.go). What follows the
// common part depends on the kind.
const (
	typeHash       = 16
	typeFlags      = 20
	typeAlign      = 21
	typeFieldAlign = 22
	typeKind       = 23
	typeName       = 40
	typeCommonSize = 48
	typeElem       = 48 // of an array, channel, pointer or slice
	typeMapElem    = 56
	typeFields     = 56 // a slice, of name, type and offset
	typeMethods    = 56 // of an interface: a slice of name and type offsets

	structFieldSize     = 24
	interfaceMethodSize = 8
	concreteMethodSize  = 16
	typeKindMask        = 1<<5 - 1
	uncommonTypeSize    = 16
	typeHasUncommon     = 1 << 0
	typeExtraStar       = 1 << 1 // the name is stored as that of the pointer type

	maxFields  = 1 << 16
	maxMethods = 1 << 12
)

// Type is a type descriptor of the Go runtime. Reflection needs those, so they
// survive stripping.
type Type struct {
	Addr Addr
	Name string // as reflect prints it, such as "*http.Request"
	Kind reflect.Kind
	Size uint64

	binary *Binary
}

// Field is a field of a struct.
type Field struct {
	Name   string
	Offset uint64
	Type   Addr
}

// Type reads the descriptor at a. It fails on most addresses that hold none.
func (b *Binary) Type(a Addr) (*Type, error) {
	types := b.layout.Types
	data := b.Bytes(a, typeCommonSize)
	if data == nil || !types.Contains(a) || a%8 != 0 {
		return nil, notTypeError(a)
	}
	t := &Type{Addr: a, Kind: reflect.Kind(data[typeKind] & typeKindMask), Size: le.Uint64(data), binary: b}
	pointerBytes := le.Uint64(data[8:])
	if t.Kind == reflect.Invalid || t.Kind > reflect.UnsafePointer || pointerBytes > t.Size {
		return nil, notTypeError(a)
	}
	name := b.reflectName(types.Start + Addr(le.Uint32(data[typeName:])))
	if data[typeFlags]&typeExtraStar != 0 {
		if len(name) == 0 || name[0] != '*' {
			return nil, notTypeError(a)
		}
		name = name[1:]
	}
	if len(name) == 0 {
		return nil, notTypeError(a)
	}
	t.Name = string(name)
	return t, nil
}

// notTypeError is formatted only on demand, because scans try addresses by the million.
type notTypeError Addr

func (e notTypeError) Error() string {
	return fmt.Sprintf("no Go type descriptor at %#x", uint64(e))
}

// reflectName returns the text of an abi.Name, which is a byte of flags and then
// a string that follows its length, or nil.
func (b *Binary) reflectName(a Addr) []byte {
	data := b.bytesFrom(a)
	if len(data) == 0 || !b.layout.Types.Contains(a) {
		return nil
	}
	text, _ := cutLengthPrefixed(data[1:], maxNameSize)
	return text
}

// Elem returns the element type of an array, channel, map, pointer or slice.
func (t *Type) Elem() (*Type, error) {
	position := Addr(typeElem)
	switch t.Kind {
	case reflect.Array, reflect.Chan, reflect.Pointer, reflect.Slice:
	case reflect.Map:
		position = typeMapElem
	default:
		return nil, fmt.Errorf("type %q is a %v, which has no element type", t.Name, t.Kind)
	}
	elem, _ := t.binary.Pointer(t.Addr + position)
	return t.binary.Type(elem)
}

// Fields returns the fields of a struct, in order.
func (t *Type) Fields() ([]Field, error) {
	if t.Kind != reflect.Struct {
		return nil, fmt.Errorf("type %q is a %v, which has no fields", t.Name, t.Kind)
	}
	damaged := func() error { return fmt.Errorf("the descriptor of type %q at %#x is damaged", t.Name, t.Addr) }
	b := t.binary
	array, data, ok := b.sliceAt(t.Addr+typeFields, structFieldSize, maxFields)
	if !ok {
		return nil, damaged()
	}
	shift := b.fieldOffsetShift()
	fields := make([]Field, len(data)/structFieldSize)
	nameBudget := 4 * maxNameSize
	for i := range fields {
		at := array + Addr(i*structFieldSize)
		nameAddr, _ := b.Pointer(at)
		name, offset := b.reflectName(nameAddr), le.Uint64(data[i*structFieldSize+16:])>>shift
		nameBudget -= len(name)
		if name == nil || offset > t.Size || nameBudget < 0 {
			return nil, damaged()
		}
		fields[i] = Field{Name: string(name), Offset: offset}
		fields[i].Type, _ = b.Pointer(at + 8)
	}
	return fields, nil
}

// fieldOffsetShift is 1 for Go 1.18, which kept "embedded" in the low bit of a
// field's offset. Go 1.19 has the same pclntab, so it is recognised by a function
// that came with its memory limit.
func (b *Binary) fieldOffsetShift() int {
	if b.pclntab.hasStartLines || len(b.Lookup("runtime.(*gcControllerState).memoryLimitHeapGoal")) > 0 {
		return 0
	}
	return 1
}
