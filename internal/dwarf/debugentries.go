package dwarf

import (
	"cmp"
	stddwarf "debug/dwarf"
	"slices"
	"strings"
)

// unitDecoder holds what the entries of one unit share.
type unitDecoder struct {
	binary    *Binary
	unit      *debugUnit
	isGo, isC bool
	files     []*stddwarf.LineFile
	lines     []lineRow
	readers   map[*debugInfo]*stddwarf.Reader
	declared  map[reference]declaration
}

func (b *Binary) decodeUnit(u *debugUnit) error {
	language := intAttr(u.entry, stddwarf.AttrLanguage)
	d := &unitDecoder{
		binary: b, unit: u, isGo: language == languageGo, isC: slices.Contains(languagesC, language),
		readers: map[*debugInfo]*stddwarf.Reader{}, declared: map[reference]declaration{},
	}
	if err := d.readLines(); err != nil {
		return err
	}
	bodies, err := d.readBodies()
	if err != nil {
		return err
	}
	slices.SortFunc(bodies, func(x, y bodyRange) int { return cmp.Compare(x.Start, y.Start) })
	u.bodies, u.linesOnly = bodies, &dwarfBody{lines: d.lines}
	return nil
}

func (d *unitDecoder) readBodies() ([]bodyRange, error) {
	// The function and the inlined call, or -1, that an entry is inside.
	type place struct {
		body *dwarfBody
		call int
	}
	info := d.unit.info
	var bodies []*dwarfBody
	var parts []bodyRange
	open := []place{{call: -1}}
	err := d.unit.walk(func(entry *stddwarf.Entry) error {
		current := open[len(open)-1]
		switch entry.Tag {
		case 0: // the end of a list of children
			open = open[:len(open)-1]
		case stddwarf.TagSubprogram:
			current = place{call: -1}
			ranges, err := d.binary.codeRanges(info, entry)
			if err != nil {
				return err
			}
			if len(ranges) == 0 {
				break
			}
			declared, err := d.declaration(info, entry, 0)
			if err != nil {
				return err
			}
			current.body = d.newBody(declared, ranges[0].Start)
			bodies = append(bodies, current.body)
			for _, code := range ranges {
				parts = append(parts, bodyRange{code, current.body})
			}
		case stddwarf.TagInlinedSubroutine:
			if current.body == nil || len(current.body.calls) == maxInlinedCalls {
				break
			}
			ranges, err := d.binary.codeRanges(info, entry)
			if err != nil {
				return err
			}
			if len(ranges) == 0 {
				break
			}
			declared, err := d.declarationAt(info.origin(entry), 0)
			if err := cmp.Or(err, d.binary.chargeItems(3)); err != nil {
				return err
			}
			current.call = current.body.addCall(declared, current.call, d.file(info, entry, stddwarf.AttrCallFile), intAttr(entry, stddwarf.AttrCallLine), ranges)
		}
		if entry.Children {
			open = append(open, current)
		}
		return nil
	})
	d.nameCallsAfterSymbols(bodies)
	for _, body := range bodies {
		body.indexCalls()
	}
	return parts, err
}

// nameCallsAfterSymbols names an inlined call after the symbol of its callee, if that
// was also compiled on its own. DWARF alone cannot tell a lambda's number, or which
// of a function's aliases is the public one.
func (d *unitDecoder) nameCallsAfterSymbols(bodies []*dwarfBody) {
	names := map[reference]string{}
	for _, body := range bodies {
		if d.isGo || isMangled(body.symbol) {
			continue
		}
		if f := d.binary.FuncAt(body.entry); f != nil && f.Entry == body.entry && d.binary.SymbolName(f) != "" {
			names[body.first] = f.Name
		}
	}
	for _, body := range bodies {
		for i := range body.calls {
			call := &body.calls[i]
			call.Function = cmp.Or(names[call.callee], call.Function)
		}
	}
}

func (d *unitDecoder) newBody(declared declaration, entry Addr) *dwarfBody {
	body := &dwarfBody{declaration: declared, entry: entry, lines: d.lines}
	if d.isGo && len(d.files) > 1 && d.files[1] != nil {
		// Go writes no row for code at a line table's initial state: file 1, line 1.
		body.defaultRow = lineRow{file: filePath(d.files[1]), line: 1}
	}
	first := body.lineAt(entry)
	body.file, body.line = cmp.Or(body.file, first.file), cmp.Or(body.line, first.line)
	switch {
	case !d.isGo:
		body.flags = FuncNative
	case strings.HasSuffix(first.file, ".s"):
		body.flags = FuncAssembly
	}
	// Other wrappers have DW_AT_trampoline. ABI wrappers are known only by their file.
	isABIWrapper := body.file == generatedFile && !isSynthetic(body.name) && !strings.HasSuffix(body.name, ".init")
	if d.isGo && (declared.wrapper || isABIWrapper) {
		body.flags |= FuncWrapper
	}
	return body
}

func intAttr(entry *stddwarf.Entry, attribute stddwarf.Attr) int {
	n, _ := entry.Val(attribute).(int64)
	return max(0, int(n))
}

func stringAttr(entry *stddwarf.Entry, attribute stddwarf.Attr) string {
	s, _ := entry.Val(attribute).(string)
	return s
}
