package dwarf

import (
	"cmp"
	godwarf "debug/dwarf"
	"errors"
	"io"
	"slices"
	"strings"
)

// unitDecoder holds what the entries of one unit share.
type unitDecoder struct {
	binary  *Binary
	info    *debugInfo
	origins *godwarf.Reader
	isGo    bool
	files   []*godwarf.LineFile
	lines   []lineRow
}

func (b *Binary) decodeUnit(unit *godwarf.Entry) ([]bodyRange, error) {
	info, err := b.dwarf()
	if err != nil {
		return nil, err
	}
	d := &unitDecoder{
		binary: b, info: info, origins: info.Reader(),
		isGo: number(unit, godwarf.AttrLanguage) == languageGo,
	}
	if err := d.readLines(unit); err != nil {
		return nil, err
	}
	bodies, err := d.readBodies(unit)
	slices.SortFunc(bodies, func(x, y bodyRange) int { return cmp.Compare(x.Start, y.Start) })
	return bodies, err
}

func (d *unitDecoder) readLines(unit *godwarf.Entry) error {
	offset, ok := unit.Val(godwarf.AttrStmtList).(int64)
	if !ok {
		return nil
	}
	if err := cmp.Or(d.binary.keep(1), checkLineHeader(d.info.line, offset)); err != nil {
		return err
	}
	r, err := d.info.LineReader(unit)
	if r == nil || err != nil {
		return err
	}
	var entry godwarf.LineEntry
	discarded, inSequence := false, false
	for {
		if err := r.Next(&entry); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if err := d.binary.keep(1); err != nil {
			return err
		}
		if !inSequence {
			discarded = entry.Address <= 1
		}
		inSequence = !entry.EndSequence
		row := lineRow{pc: Addr(entry.Address), end: entry.EndSequence}
		if inSequence && entry.File != nil {
			row.file, row.line = filePath(entry.File), max(0, entry.Line)
		}
		switch last := len(d.lines) - 1; {
		case discarded:
		case last >= 0 && d.lines[last].pc == row.pc && !d.lines[last].end:
			d.lines[last] = row // the earlier row covers no instruction
		default:
			d.lines = append(d.lines, row)
		}
	}
	// Where one sequence ends and another starts, the start must come last.
	slices.SortStableFunc(d.lines, func(x, y lineRow) int {
		if x.pc != y.pc || x.end == y.end {
			return cmp.Compare(x.pc, y.pc)
		} else if x.end {
			return -1
		}
		return 1
	})
	d.files = r.Files()
	return d.binary.keep(len(d.files))
}

func (d *unitDecoder) readBodies(unit *godwarf.Entry) ([]bodyRange, error) {
	r := d.info.Reader()
	r.Seek(unit.Offset)
	type scope struct {
		body *dwarfBody
		call int
	}
	var bodies []bodyRange
	var open []scope
	// An entry takes at least a byte, but a reader that is stuck on damage
	// returns empty ones forever.
	for range d.info.infoSize {
		entry, err := r.Next()
		if entry == nil || err != nil {
			return bodies, err
		}
		current := scope{call: -1}
		if len(open) > 0 {
			current = open[len(open)-1]
		}
		switch entry.Tag {
		case 0:
			open = open[:max(0, len(open)-1)]
		case godwarf.TagCompileUnit:
			if entry.Offset != unit.Offset {
				return bodies, nil
			}
		case godwarf.TagSubprogram, godwarf.TagInlinedSubroutine:
			ranges, err := d.binary.codeRanges(d.info, entry)
			if err != nil {
				return nil, err
			}
			if entry.Tag == godwarf.TagSubprogram {
				current = scope{call: -1}
			}
			if len(ranges) == 0 {
				break
			}
			declared, err := d.declaration(entry)
			if err != nil {
				return nil, err
			}
			if entry.Tag == godwarf.TagSubprogram {
				current.body = d.newBody(declared, ranges[0].Start)
				for _, code := range ranges {
					bodies = append(bodies, bodyRange{code, current.body})
				}
			} else if current.body != nil && len(current.body.calls) < maxInlinedCalls {
				current.call = current.body.addCall(declared, current.call, d.file(entry, godwarf.AttrCallFile), number(entry, godwarf.AttrCallLine), ranges)
			}
		}
		if entry.Children {
			open = append(open, current)
		}
		if len(open) == 0 {
			return bodies, nil
		}
		if len(open) > 4*maxInlineDepth {
			break
		}
	}
	return nil, errors.New("a unit's entries nest too deeply or do not end")
}

func (d *unitDecoder) newBody(declared declaration, entry Addr) *dwarfBody {
	body := &dwarfBody{declaration: declared, entry: entry, lines: d.lines}
	if d.isGo && len(d.files) > 1 && d.files[1] != nil {
		// Go writes no row while the position is the one that a table starts in.
		body.unlisted = lineRow{file: filePath(d.files[1]), line: 1}
	}
	first := body.lineAt(entry)
	body.file, body.line = cmp.Or(body.file, first.file), cmp.Or(body.line, first.line)
	switch {
	case !d.isGo:
		body.flags = FuncNative
	case strings.HasSuffix(first.file, ".s"):
		body.flags = FuncAssembly
	}
	// ABI wrappers lack the attribute that marks the other kinds.
	shim := body.file == generatedFile && !isSynthetic(body.name) && !strings.HasSuffix(body.name, ".init")
	if d.isGo && (declared.wrapper || shim) {
		body.flags |= FuncWrapper
	}
	return body
}

// declaration follows an entry to those that it is an instance or a definition
// of, taking each fact from the first that has it.
func (d *unitDecoder) declaration(entry *godwarf.Entry) (declaration, error) {
	var found declaration
	var linkageName string
	for range maxOriginHops {
		name, _ := entry.Val(godwarf.AttrName).(string)
		linkage, _ := entry.Val(godwarf.AttrLinkageName).(string)
		trampoline, _ := entry.Val(godwarf.AttrTrampoline).(bool)
		found.name, linkageName = cmp.Or(found.name, name), cmp.Or(linkageName, linkage)
		found.wrapper = found.wrapper || trampoline
		found.line = cmp.Or(found.line, number(entry, godwarf.AttrDeclLine))
		// A file's number means something only in its own unit, and Go's abstract
		// entries can be in another.
		if !d.isGo || entry.Val(godwarf.AttrInline) == nil {
			found.file = cmp.Or(found.file, d.file(entry, godwarf.AttrDeclFile))
		}
		origin, ok := cmp.Or(entry.Val(godwarf.AttrAbstractOrigin), entry.Val(godwarf.AttrSpecification)).(godwarf.Offset)
		if !ok {
			break
		}
		d.origins.Seek(origin)
		var err error
		if entry, err = d.origins.Next(); entry == nil || err != nil {
			return found, cmp.Or(err, errors.New("an entry refers past the last one"))
		}
	}
	found.name = cmp.Or(linkageName, found.name)
	return found, d.binary.keep(1 + len(found.name)/64)
}

func (d *unitDecoder) file(entry *godwarf.Entry, attribute godwarf.Attr) string {
	if i, ok := entry.Val(attribute).(int64); ok && i >= 0 && i < int64(len(d.files)) && d.files[i] != nil {
		return filePath(d.files[i])
	}
	return ""
}

// filePath undoes the joining of a directory to a name that is not a path.
func filePath(file *godwarf.LineFile) string {
	if strings.HasSuffix(file.Name, "/"+generatedFile) {
		return generatedFile
	}
	return file.Name
}

func number(entry *godwarf.Entry, attribute godwarf.Attr) int {
	n, _ := entry.Val(attribute).(int64)
	return max(0, int(n))
}
