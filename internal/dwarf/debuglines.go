package dwarf

import (
	"cmp"
	stddwarf "debug/dwarf"
	"errors"
	"io"
	"slices"
	"strings"
)

// lineReader returns nil for a unit without a line table.
func (b *Binary) lineReader(u *debugUnit) (*stddwarf.LineReader, error) {
	offset, ok := u.entry.Val(stddwarf.AttrStmtList).(int64)
	if !ok {
		return nil, nil
	}
	if err := cmp.Or(b.keep(1), checkLineHeader(u.info.line, offset)); err != nil {
		return nil, err
	}
	return u.info.LineReader(u.entry)
}

// keepFiles charges a line table's list of files.
func (b *Binary) keepFiles(files []*stddwarf.LineFile) error {
	size := 0
	for _, f := range files {
		if f != nil {
			size += len(f.Name)
		}
	}
	return b.keep(len(files) + size/itemSize)
}

func (d *unitDecoder) readLines() error {
	r, err := d.binary.lineReader(d.unit)
	if r == nil || err != nil {
		return err
	}
	var entry stddwarf.LineEntry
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
	return d.binary.keepFiles(d.files)
}

// unitFiles returns the files of a unit that is not being decoded itself.
func (b *Binary) unitFiles(u *debugUnit) []*stddwarf.LineFile {
	if u == nil {
		return nil
	}
	u.filesOnce.Do(func() {
		_ = b.tryDWARF(func() error {
			r, err := b.lineReader(u)
			if r == nil || err != nil {
				return err
			}
			if err = b.keepFiles(r.Files()); err == nil {
				u.files = r.Files()
			}
			return err
		})
	})
	return u.files
}

// file looks up the number of a file, which means something only in its entry's
// own unit. dwz and link-time optimisation refer to entries of others.
func (d *unitDecoder) file(info *debugInfo, entry *stddwarf.Entry, attribute stddwarf.Attr) string {
	i, ok := entry.Val(attribute).(int64)
	if !ok {
		return ""
	}
	files := d.files
	if u := info.unitAt(entry.Offset); u != d.unit {
		files = d.binary.unitFiles(u)
	}
	if i >= 0 && i < int64(len(files)) && files[i] != nil {
		return filePath(files[i])
	}
	return ""
}

// filePath undoes the joining of a directory to a name that is not a path.
func filePath(file *stddwarf.LineFile) string {
	if strings.HasSuffix(file.Name, "/"+generatedFile) {
		return generatedFile
	}
	return file.Name
}
