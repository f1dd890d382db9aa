package dwarf

import (
	"reflect"
	"strings"
)

// MethodTypes finds the func types that descriptors record for methods, by the
// method's entry. The linker keeps such a type only if something else needs it.
//
// A stripped file has no list of its types, so this looks for the records
// themselves (abi.Method): four 32-bit offsets, of a name, a type and two
// functions, of which the name must be that of the second function.
func (b *Binary) MethodTypes() map[Addr]*Type {
	const recordSize, funcAlignment = 16, 16
	types, text := b.layout.Types, b.layout.Text
	data := b.Bytes(types.Start, int(types.End-types.Start))
	found := map[Addr]*Type{}
	for i := 0; i+recordSize <= len(data); i += 4 {
		name, funcType, code := le.Uint32(data[i:]), le.Uint32(data[i+4:]), le.Uint32(data[i+12:])
		entry := text.Start + Addr(code)
		if code == 0 || entry%funcAlignment != 0 || funcType%8 != 0 || !text.Contains(entry) ||
			int(name) >= len(data) || int(funcType)+typeCommonSize > len(data) ||
			reflect.Kind(data[funcType+typeKind]&typeKindMask) != reflect.Func {
			continue
		}
		f, method := b.FuncAt(entry), b.reflectName(types.Start+Addr(name))
		if f == nil || f.Entry != entry || len(method) == 0 || !strings.HasSuffix(f.Name, "."+string(method)) {
			continue
		}
		if t, err := b.Type(types.Start + Addr(funcType)); err == nil {
			found[entry] = t
		}
	}
	return found
}

// Results returns the results of a func type, without what their pointers and
// slices refer to.
func (t *Type) Results() ([]Variable, error) {
	const (
		countsSize, uncommonSize = 8, 16
		hasUncommon, variadic    = 1 << 0, 1 << 15
	)
	b := t.binary
	data := b.Bytes(t.Addr, typeCommonSize+countsSize)
	if t.Kind != reflect.Func || data == nil {
		return nil, errDamagedType
	}
	params, count := le.Uint16(data[typeCommonSize:]), le.Uint16(data[typeCommonSize+2:])&^variadic
	at := t.Addr + typeCommonSize + countsSize + 8*Addr(params)
	if data[typeFlags]&hasUncommon != 0 {
		at += uncommonSize
	}
	results := make([]Variable, count)
	budget := maxTypeFootprint
	for i := range results {
		descriptor, _ := b.Pointer(at + Addr(8*i))
		var err error
		if results[i].Type, err = b.varType(descriptor, 0, &budget); err != nil {
			return nil, err
		}
	}
	return results, nil
}

func (b *Binary) varType(descriptor Addr, depth int, budget *int) (*VarType, error) {
	const arrayLen = 64
	t, err := b.Type(descriptor)
	if *budget--; err != nil || depth > maxTypeDepth || *budget < 0 {
		return nil, errDamagedType
	}
	v := &VarType{Name: t.Name, Kind: t.Kind, Size: t.Size}
	switch t.Kind {
	case reflect.Array:
		elem, _ := b.Pointer(descriptor + typeElem)
		length, _ := b.Pointer(descriptor + arrayLen)
		v.Len = uint64(length)
		if v.Elem, err = b.varType(elem, depth+1, budget); err != nil {
			return nil, err
		}
	case reflect.Struct:
		fields, err := t.Fields()
		if err != nil {
			return nil, err
		}
		for _, f := range fields {
			fieldType, err := b.varType(f.Type, depth+1, budget)
			if err != nil {
				return nil, err
			}
			v.Fields = append(v.Fields, Variable{f.Name, fieldType, f.Offset})
		}
	}
	return v, v.finish()
}
