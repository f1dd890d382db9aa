package dwarf

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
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

// cursor reads DWARF's encodings. Past the end it yields zeros, and is failed.
type cursor struct {
	data       []byte
	offsetSize uint64
	failed     bool
}

func (c *cursor) take(n uint64) []byte {
	if n > uint64(len(c.data)) {
		c.data, c.failed = nil, true
		return nil
	}
	taken := c.data[:n]
	c.data = c.data[n:]
	return taken
}

func (c *cursor) fixed(size uint64) uint64 {
	var word [8]byte
	copy(word[:], c.take(size))
	return le.Uint64(word[:])
}

func (c *cursor) varint() uint64 {
	value, n := binary.Uvarint(c.data)
	if n <= 0 {
		c.data, c.failed = nil, true
		return 0
	}
	c.data = c.data[n:]
	return value
}

func (c *cursor) skipVarint() {
	for c.fixed(1)&0x80 != 0 {
	}
}

// unit splits off the content of a unit, whose length also tells whether its
// offsets have 32 or 64 bits.
func (c *cursor) unit() cursor {
	length, offsetSize := c.fixed(4), uint64(4)
	if length == 0xffffffff {
		length, offsetSize = c.fixed(8), 8
	}
	content := c.take(length)
	return cursor{data: content, offsetSize: offsetSize, failed: c.failed}
}

// checkAbbreviations bounds the tables that debug/dwarf decodes for each unit,
// which can overlap and so be far larger than their section. It returns how many
// attributes they list.
func checkAbbreviations(info, abbrev []byte) (total int, err error) {
	seen := map[uint64]bool{}
	for units, all := 0, (cursor{data: info}); len(all.data) > 0; units++ {
		u := all.unit()
		if u.failed {
			return 0, errors.New("a unit runs past the end of its section")
		}
		if units == maxUnits {
			return 0, fmt.Errorf("%w: more than %d units", ErrTooLarge, maxUnits)
		}
		if version := u.fixed(2); version >= 5 {
			u.take(2) // the unit's type and address size
		}
		offset := u.fixed(u.offsetSize)
		if u.failed || seen[offset] {
			continue
		}
		seen[offset] = true
		table := cursor{data: abbrev}
		table.take(offset)
		for table.varint() != 0 {
			table.varint() // the tag
			table.take(1)  // whether it has children
			for n := 0; ; n++ {
				attribute, form := table.varint(), table.varint()
				if total++; n > maxAttributes || total > maxAllAttributes {
					return 0, fmt.Errorf("%w: the abbreviations list too many attributes", ErrTooLarge)
				}
				if attribute == 0 && form == 0 {
					break
				}
				if form == formImplicitConst {
					table.skipVarint()
				}
			}
		}
		if table.failed {
			return 0, errors.New("the abbreviations are damaged")
		}
	}
	return total, nil
}

// checkLineHeader bounds the counts of directories and files that a DWARF 5 line
// table starts with (section 6.2.4 of the standard). Earlier versions have none.
func checkLineHeader(line []byte, offset int64) error {
	section := cursor{data: line}
	section.take(uint64(offset))
	c := section.unit()
	if version := c.fixed(2); version >= 5 {
		c.take(2 + c.offsetSize + 5) // sizes, the header's length and the program's constants
		c.take(c.fixed(1) - 1)       // the lengths of the standard opcodes
		for range 2 {
			forms := make([]uint64, c.fixed(1))
			for i := range forms {
				c.varint() // what the value means
				forms[i] = c.varint()
			}
			count := c.varint()
			if count > maxLineTablePaths {
				return fmt.Errorf("%w: a line table lists %d paths", ErrTooLarge, count)
			}
			for range count {
				for _, form := range forms {
					c.skipValue(form)
				}
			}
		}
	}
	if c.failed {
		return errors.New("the header of a line table is damaged")
	}
	return nil
}

func (c *cursor) skipValue(form uint64) {
	switch form {
	case formString:
		c.take(uint64(bytes.IndexByte(c.data, 0)))
		c.take(1)
	case formStrp, formLineStrp:
		c.take(c.offsetSize)
	case formUdata:
		c.varint()
	case formBlock:
		c.take(c.varint())
	case formData1:
		c.take(1)
	case formData2:
		c.take(2)
	case formData4:
		c.take(4)
	case formData8:
		c.take(8)
	case formData16:
		c.take(16)
	default:
		c.failed = true
	}
}
