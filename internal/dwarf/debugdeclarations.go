package dwarf

import (
	"cmp"
	stddwarf "debug/dwarf"
	"errors"
	"slices"
	"sort"
	"strings"
)

const (
	maxOriginHops = 8
	maxScopeDepth = 16
)

// reference is an entry of either the binary's DWARF or its shared file's.
type reference struct {
	info   *debugInfo
	offset stddwarf.Offset
}

// origin returns the entry that e is an instance or a definition of. Its info is
// nil if there is none, or the shared file is missing.
func (info *debugInfo) origin(e *stddwarf.Entry) reference {
	switch f := cmp.Or(e.AttrField(stddwarf.AttrAbstractOrigin), e.AttrField(stddwarf.AttrSpecification)); {
	case f == nil:
	case f.Class == stddwarf.ClassReference:
		return reference{info, f.Val.(stddwarf.Offset)}
	case f.Class == stddwarf.ClassReferenceAlt && info.shared != nil && info.shared.Data != nil:
		return reference{info.shared, stddwarf.Offset(f.Val.(int64))}
	}
	return reference{}
}

// declarationAt is declaration for an entry that others refer to.
func (d *unitDecoder) declarationAt(at reference, depth int) (declaration, error) {
	found, ok := d.declared[at]
	if ok || at.info == nil || depth > maxScopeDepth {
		return found, nil
	}
	d.declared[at] = found // ends the recursion if the entry is its own scope
	entry, err := d.entry(at)
	if err == nil {
		found, err = d.declaration(at.info, entry, depth)
	}
	d.declared[at] = found
	return found, err
}

func (d *unitDecoder) entry(at reference) (*stddwarf.Entry, error) {
	r := d.readers[at.info]
	if r == nil {
		r = at.info.Reader()
		d.readers[at.info] = r
	}
	r.Seek(at.offset)
	entry, err := at.info.next(r)
	if entry == nil {
		return nil, cmp.Or(err, errors.New("an entry refers past the last one"))
	}
	return entry, err
}

// declaration follows an entry to those that it is an instance or a definition
// of, taking each fact from the first that has it.
func (d *unitDecoder) declaration(info *debugInfo, entry *stddwarf.Entry, depth int) (found declaration, err error) {
	const attrMIPSLinkageName stddwarf.Attr = 0x2007 // before DWARF 4
	external := false
	for range maxOriginHops {
		found.first = reference{info, entry.Offset}
		found.name = cmp.Or(found.name, stringAttr(entry, stddwarf.AttrName))
		found.symbol = cmp.Or(found.symbol, stringAttr(entry, stddwarf.AttrLinkageName), stringAttr(entry, attrMIPSLinkageName))
		found.wrapper = found.wrapper || entry.Val(stddwarf.AttrTrampoline) == true
		external = external || entry.Val(stddwarf.AttrExternal) == true
		found.line = cmp.Or(found.line, intAttr(entry, stddwarf.AttrDeclLine))
		// In Go's abstract entries, the number of a file is valid in no known unit.
		if found.file == "" && (!d.isGo || entry.Val(stddwarf.AttrInline) == nil) {
			found.file = d.file(info, entry, stddwarf.AttrDeclFile)
		}
		origin := info.origin(entry)
		if origin.info == nil {
			break
		}
		info = origin.info
		if entry, err = d.entry(origin); err != nil {
			return found, err
		}
	}
	switch {
	case d.isGo:
		found.name = cmp.Or(found.symbol, found.name)
	case found.symbol != "" || d.isC:
		d.binary.native.mu.Lock()
		defer d.binary.native.mu.Unlock()
		found.name = d.binary.publicName(cmp.Or(found.symbol, found.name))
	case found.name != "":
		if found.name, err = d.qualifiedName(&found, external, depth); err != nil {
			return found, err
		}
	}
	return found, d.binary.chargeItems(3 + (len(found.name)+len(found.symbol))/itemSize)
}

// qualifiedName builds a function's name from the scopes around its declaration. GCC
// gives no linkage name to a function that other units cannot call.
func (d *unitDecoder) qualifiedName(function *declaration, external bool, depth int) (string, error) {
	parts := []string{withoutTemplateArguments(function.name)}
	scopes := d.binary.unitScopes(function.first.info.unitAt(function.first.offset))
	i := sort.Search(len(scopes), func(i int) bool { return scopes[i].start >= function.first.offset }) - 1
	for i >= 0 && scopes[i].end <= function.first.offset {
		i = scopes[i].parent
	}
	if i >= 0 && external && scopes[i].tag == stddwarf.TagNamespace {
		return function.name, nil // extern "C", or Rust's no_mangle
	}
	if i >= 0 && function.line == 0 && scopes[i].name == "" {
		// A lambda's position is that of its type.
		closure, err := d.entry(reference{function.first.info, scopes[i].start})
		if err != nil {
			return "", err
		}
		function.file, function.line = d.file(function.first.info, closure, stddwarf.AttrDeclFile), intAttr(closure, stddwarf.AttrDeclLine)
	}
	for ; i >= 0 && len(parts) < maxScopeDepth; i = scopes[i].parent {
		name := scopes[i].name
		switch tag := scopes[i].tag; {
		case tag == stddwarf.TagSubprogram:
			outer, err := d.declarationAt(reference{function.first.info, scopes[i].start}, depth+1)
			if err != nil {
				return "", err
			}
			return joinScopes(append(parts, outer.name)), nil
		case name != "":
		case tag == stddwarf.TagNamespace:
			name = "(anonymous namespace)"
		default:
			name = "{lambda}" // DWARF does not have its number
		}
		parts = append(parts, name)
	}
	return joinScopes(parts), nil
}

func joinScopes(innermostFirst []string) string {
	slices.Reverse(innermostFirst)
	name := strings.Join(innermostFirst, "::")
	return strings.Clone(name[:min(len(name), 1<<maxDemangledBits)])
}

func withoutTemplateArguments(name string) string {
	start := 0
	for _, operator := range []string{"operator<<", "operator<"} {
		if strings.HasPrefix(name, operator) {
			start = max(start, len(operator))
		}
	}
	if i := strings.IndexByte(name[start:], '<'); i >= 0 {
		return strings.TrimRight(name[:start+i], " ")
	}
	return name
}

// scope is a namespace, a type or a function that declares a type.
type scope struct {
	start, end stddwarf.Offset
	tag        stddwarf.Tag
	parent     int // a lower index, or -1
	name       string
}

// unitScopes lists a unit's scopes in order of start. An entry does not know its
// parent, so that takes a pass over all of them.
func (b *Binary) unitScopes(u *debugUnit) []scope {
	if u == nil {
		return nil
	}
	u.scopesOnce.Do(func() {
		var scopes []scope
		charged := 0      // the most scopes that there have been
		open := []int{-1} // for each entry with children, the scope that they are in
		closeScope := func(at stddwarf.Offset) {
			last := len(open) - 1
			if i := open[last]; i != open[last-1] {
				scopes[i].end = at
				// A function that declares no type is no scope worth keeping.
				if i == len(scopes)-1 && scopes[i].tag == stddwarf.TagSubprogram {
					scopes = scopes[:i]
				}
			}
			open = open[:last]
		}
		// The entry that ends a list has no offset, so a scope ends just after this.
		var latest stddwarf.Offset
		err := b.tryDWARF(func() error {
			return u.walk(func(e *stddwarf.Entry) error {
				if e.Tag == 0 {
					closeScope(latest + 1)
					return nil
				}
				latest = e.Offset
				if !e.Children {
					return nil
				}
				current := open[len(open)-1]
				switch e.Tag {
				case stddwarf.TagNamespace, stddwarf.TagClassType, stddwarf.TagStructType, stddwarf.TagUnionType, stddwarf.TagSubprogram:
					s := scope{start: e.Offset, tag: e.Tag, parent: current}
					if e.Tag != stddwarf.TagSubprogram {
						s.name = strings.Clone(withoutTemplateArguments(stringAttr(e, stddwarf.AttrName)))
					}
					open, scopes = append(open, len(scopes)), append(scopes, s)
					items := max(0, len(scopes)-charged) + len(s.name)/16
					charged = max(charged, len(scopes))
					return b.chargeItems(items)
				default:
					open = append(open, current)
				}
				return nil
			})
		})
		if err == nil {
			u.scopes = scopes
		}
	})
	return u.scopes
}
