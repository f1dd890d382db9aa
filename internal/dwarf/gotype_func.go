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
	const funcAlignment = 16
	types, text := b.layout.Types, b.layout.Text
	data := b.Bytes(types.Start, int(types.End-types.Start))
	found := map[Addr]*Type{}
	for i := 0; i+concreteMethodSize <= len(data); i += 4 {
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

// parameterList finds the array of a func type's parameters and then results.
func (t *Type) parameterList() (at Addr, params, results int, ok bool) {
	const countsSize, variadic = 8, 1 << 15
	data := t.binary.Bytes(t.Addr, typeCommonSize+countsSize)
	if t.Kind != reflect.Func || data == nil {
		return 0, 0, 0, false
	}
	at = t.Addr + typeCommonSize + countsSize
	if data[typeFlags]&typeHasUncommon != 0 {
		at += uncommonTypeSize
	}
	return at, int(le.Uint16(data[typeCommonSize:])), int(le.Uint16(data[typeCommonSize+2:]) &^ variadic), true
}

// Parameters returns the descriptors of a func type's parameters and results. It
// returns nothing for other types.
func (t *Type) Parameters() (params, results []Addr) {
	const maxParameters = 256
	at, in, out, ok := t.parameterList()
	if !ok || in+out > maxParameters {
		return nil, nil
	}
	all := make([]Addr, in+out)
	for i := range all {
		all[i], _ = t.binary.Pointer(at + Addr(8*i))
	}
	return all[:in:in], all[in:]
}

// Results returns the results of a func type, without what their pointers and
// slices refer to.
func (t *Type) Results() ([]Variable, error) {
	b := t.binary
	at, params, count, ok := t.parameterList()
	if !ok {
		return nil, errDamagedType
	}
	results := make([]Variable, count)
	budget := maxTypeCount
	for i := range results {
		descriptor, _ := b.Pointer(at + Addr(8*(params+i)))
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
	*budget--
	if err != nil || depth > maxTypeDepth || *budget < 0 {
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
	return v, v.validate()
}
