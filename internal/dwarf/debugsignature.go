package dwarf

import (
	"cmp"
	stddwarf "debug/dwarf"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/go-delve/delve/pkg/dwarf/godwarf"
)

// maxReferences is how many pointers and slices are followed from a variable.
const maxReferences = 2

// SignatureReader reads the signatures of Go functions from DWARF. It decodes
// only the units and types that it is asked about, and remembers them. It is not
// safe for concurrent use.
type SignatureReader struct {
	binary *Binary
	info   *debugInfo
	funcs  map[*debugUnit]map[Addr]stddwarf.Offset
	types  map[typeKey]*VarType
}

type typeKey struct {
	offset     stddwarf.Offset
	references int
}

// SignatureReader returns a reader, which loads DWARF when it is first used.
func (b *Binary) SignatureReader() *SignatureReader {
	return &SignatureReader{binary: b, funcs: map[*debugUnit]map[Addr]stddwarf.Offset{}, types: map[typeKey]*VarType{}}
}

// Read returns what DWARF lists for f. The receiver is the first parameter. The
// compiler leaves out some parameters that have no name, and often the
// dictionary of a generic function, which ArgFrame can reveal.
func (s *SignatureReader) Read(f *Func) (sig Signature, err error) {
	if s.info, err = s.binary.dwarf(); err != nil {
		return sig, err
	}
	// debug/dwarf is not hardened against bad input.
	defer func() {
		if r := recover(); isFault(r) {
			panic(r)
		} else if r != nil {
			err = fmt.Errorf("DWARF is damaged: %v", r)
		}
	}()
	offset, err := s.find(f)
	if err != nil {
		return sig, err
	}
	_, children, err := s.entryAndChildren(offset)
	if err != nil {
		return sig, err
	}
	for _, child := range children {
		if child.Tag != stddwarf.TagFormalParameter {
			continue
		}
		if origin, ok := child.Val(stddwarf.AttrAbstractOrigin).(stddwarf.Offset); ok {
			if child, err = s.entry(origin, nil); err != nil {
				return sig, err
			}
		}
		v, err := s.variable(child, maxReferences, 0)
		if err != nil {
			return sig, err
		}
		list := &sig.Params
		if isResult, _ := child.Val(stddwarf.AttrVarParam).(bool); isResult {
			list = &sig.Results
		}
		// A function that defers lists its unnamed results twice.
		if v.Name == "_" || !slices.ContainsFunc(*list, func(other Variable) bool { return other.Name == v.Name }) {
			*list = append(*list, v)
		}
		if len(*list) > maxVariables {
			return sig, fmt.Errorf("%w: more than %d parameters or results", ErrTooLarge, maxVariables)
		}
	}
	return sig, nil
}

var errNotInDWARF = errors.New("DWARF does not describe the function")

func (s *SignatureReader) find(f *Func) (stddwarf.Offset, error) {
	unit := s.binary.unitOf(f)
	if unit == nil {
		return 0, errNotInDWARF
	}
	if s.funcs[unit] == nil {
		funcs := map[Addr]stddwarf.Offset{}
		_, err := s.entry(unit.entry.Offset, func(e *stddwarf.Entry) {
			if entry, ok := e.Val(stddwarf.AttrLowpc).(uint64); ok && e.Tag == stddwarf.TagSubprogram {
				funcs[Addr(entry)] = e.Offset
			}
		})
		if err != nil {
			return 0, err
		}
		s.funcs[unit] = funcs
	}
	offset, ok := s.funcs[unit][f.Entry]
	if !ok {
		return 0, errNotInDWARF
	}
	return offset, nil
}

// entry reads an entry, and gives its children to visit unless that is nil.
func (s *SignatureReader) entry(offset stddwarf.Offset, visit func(*stddwarf.Entry)) (*stddwarf.Entry, error) {
	r := s.info.Reader()
	r.Seek(offset)
	parent, err := r.Next()
	if parent == nil {
		return nil, cmp.Or(err, errors.New("a DWARF entry refers past the last one"))
	}
	if visit == nil || !parent.Children {
		return parent, nil
	}
	depth := 0
	for range s.info.infoSize {
		e, err := r.Next()
		switch {
		case e == nil, e.Tag == 0 && depth == 0:
			return parent, err
		case e.Tag == 0:
			depth--
		case depth == 0:
			visit(e)
		}
		if e.Children {
			depth++
		}
	}
	return nil, errors.New("DWARF's entries do not end")
}

func (s *SignatureReader) entryAndChildren(offset stddwarf.Offset) (e *stddwarf.Entry, children []*stddwarf.Entry, err error) {
	e, err = s.entry(offset, func(child *stddwarf.Entry) {
		if len(children) <= maxFields {
			children = append(children, child)
		}
	})
	return e, children, err
}

func (s *SignatureReader) variable(e *stddwarf.Entry, references, depth int) (v Variable, err error) {
	v.Name = stringAttr(e, stddwarf.AttrName)
	v.Offset = uint64(intAttr(e, stddwarf.AttrDataMemberLoc))
	v.Type, err = s.typeOf(e, stddwarf.AttrType, references, depth)
	return v, err
}

// typeOf reads the type to which an attribute of e refers.
func (s *SignatureReader) typeOf(e *stddwarf.Entry, attribute stddwarf.Attr, references, depth int) (*VarType, error) {
	offset, ok := e.Val(attribute).(stddwarf.Offset)
	if !ok || depth > maxTypeDepth {
		return nil, errDamagedType
	}
	key := typeKey{offset, references}
	t, known := s.types[key]
	if !known {
		var err error
		t, err = s.readType(offset, references, depth+1)
		if err != nil || t.validate() != nil {
			t = nil
		}
		s.types[key] = t
	}
	if t == nil {
		return nil, errDamagedType
	}
	return t, nil
}

func (s *SignatureReader) readType(offset stddwarf.Offset, references, depth int) (*VarType, error) {
	e, children, err := s.entryAndChildren(offset)
	if err != nil {
		return nil, err
	}
	t := &VarType{Kind: reflect.Kind(intAttr(e, godwarf.AttrGoKind) & typeKindMask), Size: uint64(intAttr(e, stddwarf.AttrByteSize))}
	t.Name = stringAttr(e, stddwarf.AttrName)
	if e.Tag == stddwarf.TagPointerType {
		t.Kind = reflect.Pointer
	}
	switch t.Kind {
	case reflect.Invalid:
		// A typedef. Go writes one for each named type and each type parameter.
		return s.typeOf(e, stddwarf.AttrType, references, depth)
	case reflect.Interface:
		words, err := s.typeOf(e, stddwarf.AttrType, 0, depth)
		if err != nil {
			return nil, err
		}
		t.HasItab = words.Name == "runtime.iface"
	case reflect.Pointer:
		// One instance of a generic function serves all pointers, as *uint8.
		if references > 0 && !strings.HasPrefix(t.Name, "go.shape.*uint8") {
			t.Elem, _ = s.typeOf(e, stddwarf.AttrType, references-1, depth)
		}
	case reflect.Slice:
		if references > 0 {
			t.Elem, _ = s.typeOf(e, godwarf.AttrGoElem, references-1, depth)
		}
	case reflect.Array:
		if len(children) > 0 {
			t.Len = uint64(intAttr(children[0], stddwarf.AttrCount))
		}
		t.Elem, err = s.typeOf(e, stddwarf.AttrType, references, depth)
	case reflect.Struct:
		t.Fields = make([]Variable, len(children))
		for i := 0; i < len(children) && err == nil; i++ {
			t.Fields[i], err = s.variable(children[i], references, depth)
		}
	}
	return t, err
}
