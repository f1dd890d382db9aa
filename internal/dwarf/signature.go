package dwarf

import (
	"errors"
	"reflect"
)

// Signature is the parameters and results of a Go function, in order.
type Signature struct{ Params, Results []Variable }

// Variable is a parameter, a result or a field.
type Variable struct {
	Name   string
	Type   *VarType
	Offset uint64 // of a field
}

// VarType is how a Go value is laid out in memory.
type VarType struct {
	Name string
	Kind reflect.Kind
	Size uint64
	Len  uint64 // of an array
	// Elem is the element of an array, and that of a pointer or slice unless it
	// is unknown or too many references away.
	Elem      *VarType
	Fields    []Variable
	HasItab   bool // an interface with methods
	typeCount int  // how many types a walk of its fields and array elements visits
}

// IsError reports whether t is the predeclared type error.
func (t *VarType) IsError() bool { return t.Kind == reflect.Interface && t.Name == "error" }

const (
	maxTypeDepth = 64
	maxTypeCount = 1 << 16
	maxVariables = 1024
)

var errDamagedType = errors.New("a type is damaged, nests too deeply or is too large")

// fixedSizes has the size of every kind but arrays and structs.
var fixedSizes = map[reflect.Kind]uint64{
	reflect.Bool: 1, reflect.Int8: 1, reflect.Uint8: 1, reflect.Int16: 2, reflect.Uint16: 2,
	reflect.Int32: 4, reflect.Uint32: 4, reflect.Float32: 4,
	reflect.Int: 8, reflect.Uint: 8, reflect.Int64: 8, reflect.Uint64: 8, reflect.Uintptr: 8,
	reflect.Float64: 8, reflect.Complex64: 8, reflect.Complex128: 16,
	reflect.Pointer: 8, reflect.UnsafePointer: 8, reflect.Map: 8, reflect.Chan: 8, reflect.Func: 8,
	reflect.String: 16, reflect.Interface: 16, reflect.Slice: 24,
}

// validate checks that the parts of t lie inside it, and are not too many to walk.
func (t *VarType) validate() error {
	const maxSize = 1 << 48
	t.typeCount = 1
	switch t.Kind {
	case reflect.Struct:
		for _, f := range t.Fields {
			if f.Offset > t.Size || f.Type.Size > t.Size-f.Offset {
				return errDamagedType
			}
			t.typeCount += f.Type.typeCount
		}
	case reflect.Array:
		if t.Elem == nil || t.Elem.Size > 0 && t.Len != t.Size/t.Elem.Size {
			return errDamagedType
		}
		t.typeCount += t.Elem.typeCount
	default:
		t.Size = fixedSizes[t.Kind]
		if t.Size == 0 {
			return errDamagedType
		}
	}
	if t.Size > maxSize || t.typeCount > maxTypeCount {
		return errDamagedType
	}
	return nil
}
