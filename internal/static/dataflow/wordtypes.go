package dataflow

import (
	"reflect"
	"sort"

	"github.com/probe/probe/internal/dwarf"
)

// A typeID is a wordType in a typeTable. Type 0 is unknown, or of no use here.
type typeID int32

type wordKind uint8

const (
	pointerWord wordKind = iota + 1 // points at an offset in a value of the type
	sliceWord                       // likewise, in an array of such values
	itabWord                        // the first word of an interface with methods
	funcWord
)

// A wordType is the static type of one word.
type wordType struct {
	descriptor dwarf.Addr
	offset     int32
	kind       wordKind
}

// A typeInfo is the part of a type's descriptor that the analysis needs. It is zero if there is none.
type typeInfo struct {
	name   string
	kind   reflect.Kind
	size   int64
	elem   dwarf.Addr
	fields []member
}

type member struct {
	offset     int64
	descriptor dwarf.Addr
}

// A signature has the type of each register of a func type's parameters and results.
type signature struct {
	params, results []typeID
	// identity is the same for func types that differ only in name.
	identity uint64
}

// A cell is where a word lies: a field of a struct type, or failing that any
// variable or element of the word's own type.
type cell struct {
	descriptor dwarf.Addr
	offset     int64
}

type typeTable struct {
	bin        *dwarf.Binary
	words      []wordType
	ids        map[wordType]typeID
	infos      map[dwarf.Addr]*typeInfo
	signatures map[dwarf.Addr]*signature
}

// maxNesting bounds the depth of structs and arrays, which a damaged file can make circular.
const maxNesting = 16

func newTypeTable(bin *dwarf.Binary) *typeTable {
	return &typeTable{
		bin: bin, words: []wordType{{}}, ids: map[wordType]typeID{},
		infos: map[dwarf.Addr]*typeInfo{}, signatures: map[dwarf.Addr]*signature{},
	}
}

func (t *typeTable) intern(w wordType) typeID {
	id := t.ids[w]
	if id == 0 && t.bin.KindAt(w.descriptor) != reflect.Invalid {
		id = typeID(len(t.words))
		t.ids[w], t.words = id, append(t.words, w)
	}
	return id
}

func (t *typeTable) pointerTo(descriptor dwarf.Addr) typeID {
	return t.reference(pointerWord, descriptor)
}

func (t *typeTable) sliceOf(descriptor dwarf.Addr) typeID { return t.reference(sliceWord, descriptor) }

// reference gives no type to pointers to numbers and strings, which cannot lead to a function.
func (t *typeTable) reference(kind wordKind, descriptor dwarf.Addr) typeID {
	if k := t.bin.KindAt(descriptor); k < reflect.Array || k == reflect.String || k == reflect.UnsafePointer {
		return 0
	}
	return t.intern(wordType{kind: kind, descriptor: descriptor})
}

func (t *typeTable) describe(descriptor dwarf.Addr) *typeInfo {
	if s := t.infos[descriptor]; s != nil {
		return s
	}
	s := &typeInfo{}
	t.infos[descriptor] = s
	typ, err := t.bin.Type(descriptor)
	if err != nil {
		return s
	}
	s.kind, s.size = typ.Kind, int64(typ.Size)
	switch typ.Kind {
	case reflect.Struct:
		fields, _ := typ.Fields() // a damaged struct has none
		s.fields = make([]member, len(fields))
		for i, f := range fields {
			s.fields[i] = member{int64(f.Offset), f.Type}
		}
	case reflect.Array, reflect.Chan, reflect.Map, reflect.Pointer, reflect.Slice:
		if elem, err := typ.Elem(); err == nil {
			s.name, s.elem = typ.Name, elem.Addr
		}
	case reflect.Interface:
		if len(typ.InterfaceMethods()) > 0 {
			s.elem = descriptor
		}
	}
	return s
}

// firstWord returns the type of the first word of a value that is no struct or array.
func (t *typeTable) firstWord(descriptor dwarf.Addr) typeID {
	switch t.bin.KindAt(descriptor) {
	case reflect.Pointer, reflect.Chan:
		return t.pointerTo(t.describe(descriptor).elem)
	case reflect.Slice:
		return t.sliceOf(t.describe(descriptor).elem)
	case reflect.Interface:
		return t.intern(wordType{kind: itabWord, descriptor: t.describe(descriptor).elem})
	case reflect.Func:
		return t.intern(wordType{kind: funcWord, descriptor: descriptor})
	}
	return 0
}

// inInterface returns the type of the data word of an interface that holds a type.
func (t *typeTable) inInterface(descriptor dwarf.Addr) typeID {
	if kind := t.bin.KindAt(descriptor); kind == reflect.Pointer || kind == reflect.Func {
		return t.firstWord(descriptor)
	}
	if s := t.describe(descriptor); s.size == 8 && len(s.fields) == 1 && t.bin.KindAt(s.fields[0].descriptor) == reflect.Pointer {
		return t.firstWord(s.fields[0].descriptor)
	}
	return t.pointerTo(descriptor)
}

// shifted returns the type of a pointer plus an offset.
func (t *typeTable) shifted(pointer typeID, offset int32) typeID {
	w := t.words[pointer]
	size := t.describe(w.descriptor).size
	w.offset += offset
	if w.kind == sliceWord && size > 0 {
		w.offset = int32(int64(w.offset) % size)
	}
	if w.kind > sliceWord || w.offset < 0 || int64(w.offset) >= size {
		return 0
	}
	return t.intern(w)
}

// loaded returns the type and the cell of the word at an offset from a pointer.
func (t *typeTable) loaded(pointer typeID, from int32) (typeID, cell) {
	w := t.words[pointer]
	if w.kind != pointerWord && w.kind != sliceWord {
		return 0, cell{}
	}
	descriptor, offset, repeats := w.descriptor, int64(w.offset)+int64(from), w.kind == sliceWord
	var where cell
	for range maxNesting {
		kind := t.bin.KindAt(descriptor)
		if kind < reflect.Array || kind == reflect.String {
			break
		}
		s := t.describe(descriptor)
		if repeats && s.size > 0 {
			offset = (offset%s.size + s.size) % s.size
		}
		if offset < 0 || offset >= s.size {
			break
		}
		repeats = kind == reflect.Array
		switch {
		case repeats:
			descriptor, where = s.elem, cell{}
		case kind == reflect.Struct:
			i := sort.Search(len(s.fields), func(i int) bool { return s.fields[i].offset > offset }) - 1
			if i < 0 {
				return 0, cell{}
			}
			where = cell{descriptor, offset}
			descriptor, offset = s.fields[i].descriptor, offset-s.fields[i].offset
		case offset != 0:
			return 0, cell{}
		case where == cell{}:
			return t.firstWord(descriptor), cell{descriptor: descriptor}
		default:
			return t.firstWord(descriptor), where
		}
	}
	return 0, cell{}
}

// registers appends the type of each integer register that a value takes. A value
// that does not fit goes on the stack, and takes none.
func (t *typeTable) registers(dst []typeID, descriptor dwarf.Addr) []typeID {
	budget := 4 * maxNesting
	if more, ok := t.flatten(dst, descriptor, &budget); ok && len(more) <= argumentRegisters {
		return more
	}
	return dst
}

func (t *typeTable) flatten(dst []typeID, descriptor dwarf.Addr, budget *int) (_ []typeID, ok bool) {
	*budget--
	if *budget < 0 {
		return dst, false
	}
	switch t.bin.KindAt(descriptor) {
	case reflect.Float32, reflect.Float64, reflect.Complex64, reflect.Complex128:
		return dst, true
	case reflect.String, reflect.Interface:
		return append(dst, t.firstWord(descriptor), 0), true
	case reflect.Slice:
		return append(dst, t.firstWord(descriptor), 0, 0), true
	case reflect.Array:
		s := t.describe(descriptor)
		if s.size == 0 || s.size != t.describe(s.elem).size {
			return dst, s.size == 0
		}
		return t.flatten(dst, s.elem, budget)
	case reflect.Struct:
		for _, f := range t.describe(descriptor).fields {
			dst, ok = t.flatten(dst, f.descriptor, budget)
			if !ok {
				return dst, false
			}
		}
		return dst, true
	}
	return append(dst, t.firstWord(descriptor)), true
}

// signature returns that of a func type, or nil.
func (t *typeTable) signature(descriptor dwarf.Addr) *signature {
	s, ok := t.signatures[descriptor]
	if ok {
		return s
	}
	if typ, err := t.bin.Type(descriptor); err == nil && typ.Kind == reflect.Func {
		const prime = 1099511628211
		params, results := typ.Parameters()
		s = &signature{identity: uint64(len(params)) + 1}
		for _, p := range params {
			s.params, s.identity = t.registers(s.params, p), s.identity*prime^uint64(p)
		}
		for _, p := range results {
			s.results, s.identity = t.registers(s.results, p), s.identity*prime^uint64(p)
		}
	}
	t.signatures[descriptor] = s
	return s
}
