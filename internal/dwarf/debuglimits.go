package dwarf

import (
	"bytes"
	"errors"
	"fmt"
	"math"

	"github.com/probe/probe/internal/dwarf/cursor"
)

// debug/dwarf allocates by counts that it reads from the file, and running out
// of memory cannot be recovered from. These checks go over those counts first.

const (
	maxUnits          = 1 << 18
	maxAttributes     = 128     // of one kind of entry
	maxAllAttributes  = 8 << 20 // of the abbreviations of all units
	maxLineTablePaths = 1 << 16 // directories or files of one unit
)

// The DW_FORM codes that the checks have to step over.
const (
	formData2         = 0x05
	formData4         = 0x06
	formData8         = 0x07
	formString        = 0x08
	formBlock         = 0x09
	formData1         = 0x0b
	formStrp          = 0x0e
	formUdata         = 0x0f
	formData16        = 0x1e
	formLineStrp      = 0x1f
	formImplicitConst = 0x21
)

// nextUnit splits off the content of a unit, whose length also tells whether its
// offsets have four or eight bytes.
func nextUnit(c *cursor.Cursor) (unit cursor.Cursor, offsetSize int) {
	length, offsetSize := c.Unsigned(4), 4
	if length == math.MaxUint32 {
		length, offsetSize = c.Unsigned(8), 8
	}
	content := c.Bytes(length)
	return cursor.Cursor{Data: content, Failed: c.Failed}, offsetSize
}

// checkAbbreviations bounds the tables that debug/dwarf decodes for each unit,
// which can overlap and so be far larger than their section. It returns how many
// attributes they list.
func checkAbbreviations(info, abbrev []byte) (total int, err error) {
	seen := map[uint64]bool{}
	for units, all := 0, (cursor.Cursor{Data: info}); all.Left() > 0; units++ {
		u, offsetSize := nextUnit(&all)
		if u.Failed {
			return 0, errors.New("a unit runs past the end of its section")
		}
		if units == maxUnits {
			return 0, fmt.Errorf("%w: more than %d units", ErrTooLarge, maxUnits)
		}
		if version := u.Unsigned(2); version >= 5 {
			u.Bytes(2) // the unit's type and address size
		}
		offset := u.Unsigned(offsetSize)
		if u.Failed || seen[offset] {
			continue
		}
		seen[offset] = true
		table := cursor.Cursor{Data: abbrev}
		table.Bytes(offset)
		for table.ULEB() != 0 {
			table.ULEB()   // the tag
			table.Bytes(1) // whether it has children
			for n := 0; ; n++ {
				attribute, form := table.ULEB(), table.ULEB()
				total++
				if n > maxAttributes || total > maxAllAttributes {
					return 0, fmt.Errorf("%w: the abbreviations list too many attributes", ErrTooLarge)
				}
				if attribute == 0 && form == 0 {
					break
				}
				if form == formImplicitConst {
					table.SLEB()
				}
			}
		}
		if table.Failed {
			return 0, errors.New("the abbreviations are damaged")
		}
	}
	return total, nil
}

// checkLineHeader bounds the counts of directories and files that a DWARF 5 line
// table starts with (section 6.2.4 of the standard). Earlier versions have none.
func checkLineHeader(line []byte, offset int64) error {
	section := cursor.Cursor{Data: line}
	section.Bytes(uint64(offset))
	c, offsetSize := nextUnit(&section)
	if version := c.Unsigned(2); version >= 5 {
		c.Bytes(2 + uint64(offsetSize) + 5) // sizes, the header's length and the program's constants
		c.Bytes(c.Unsigned(1) - 1)          // the lengths of the standard opcodes
		for range 2 {                       // directories, and then files
			forms := make([]uint64, c.Unsigned(1))
			for i := range forms {
				c.ULEB() // what the value means
				forms[i] = c.ULEB()
			}
			count := c.ULEB()
			if count > maxLineTablePaths {
				return fmt.Errorf("%w: a line table lists %d paths", ErrTooLarge, count)
			}
			for range count {
				for _, form := range forms {
					skipValue(&c, form, offsetSize)
				}
			}
		}
	}
	if c.Failed {
		return errors.New("the header of a line table is damaged")
	}
	return nil
}

func skipValue(c *cursor.Cursor, form uint64, offsetSize int) {
	switch form {
	case formString:
		c.Bytes(uint64(bytes.IndexByte(c.Data[c.Pos:], 0)))
		c.Byte()
	case formStrp, formLineStrp:
		c.Unsigned(offsetSize)
	case formUdata:
		c.ULEB()
	case formBlock:
		c.Bytes(c.ULEB())
	case formData1:
		c.Byte()
	case formData2, formData4, formData8:
		c.Bytes(2 << (form - formData2))
	case formData16:
		c.Bytes(16)
	default:
		c.Fail()
	}
}
