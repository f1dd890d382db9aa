package cfi

import (
	"bytes"
	"math"
)

// entry is a record of a section: a CIE or an FDE.
type entry struct {
	body      reader // ends where the entry does
	isCIE     bool
	cieOffset uint64 // of an FDE
}

func (s *section) entry(offset uint64) (entry, bool) {
	r := newReader(s.data, s.addr)
	r.Bytes(offset)
	length, width := r.Unsigned(4), 4
	if length == math.MaxUint32 {
		length = r.Unsigned(8)
		if !s.isEH {
			width = 8
		}
	}
	if length == 0 || length > uint64(r.Left()) {
		return entry{}, false
	}
	r.Data = r.Data[:r.Pos+int(length)]
	here := uint64(r.Pos)
	id := uint64(r.Signed(width))
	if s.isEH {
		return entry{r, id == 0, here - id}, !r.Failed
	}
	return entry{r, id == math.MaxUint64, id}, !r.Failed
}

// cie is a common information entry: what the FDEs of several functions share.
type cie struct {
	codeFactor   uint64
	dataFactor   int64
	returnColumn uint64
	encoding     byte // of addresses
	augmented    bool // FDEs have a block of further data
	signal       bool
	initial      reader // instructions
}

func (s *section) cie(offset uint64) (cie, bool) {
	const maxAugmentation = 16
	e, ok := s.entry(offset)
	r := &e.body
	version := r.Byte()
	letters := bytes.IndexByte(r.Data[r.Pos:][:min(r.Left(), maxAugmentation)], 0)
	if !ok || !e.isCIE || letters < 0 || version != 1 && version != 3 && version != 4 {
		return cie{}, false
	}
	augmentation := r.Bytes(uint64(letters) + 1)[:letters]
	if version == 4 && (r.Byte() != 8 || r.Byte() != 0) { // sizes of an address and a segment
		return cie{}, false
	}
	c := cie{codeFactor: r.ULEB(), dataFactor: r.SLEB(), encoding: absolute | formatWord}
	if version == 1 {
		c.returnColumn = uint64(r.Byte())
	} else {
		c.returnColumn = r.ULEB()
	}
	ok = c.augment(augmentation, r)
	c.initial = *r
	return c, ok && !r.Failed
}

// augment reads the data that each letter of the augmentation stands for.
func (c *cie) augment(letters []byte, r *reader) bool {
	var data reader
	for i, letter := range letters {
		switch {
		case letter == 'z' && i == 0:
			size := r.ULEB()
			c.augmented, data = true, *r
			r.Bytes(size)
		case letter == 'S':
			c.signal = true
		case letter == 'B', letter == 'G': // arm64's second signing key, and tagged stacks
		case letter == 'R':
			c.encoding = data.Byte()
		case letter == 'L': // the encoding of exception tables
			data.Byte()
		case letter == 'P': // the personality routine
			data.pointer(data.Byte() &^ indirect)
		default:
			return false
		}
	}
	return !data.Failed
}

// fde is a frame description entry: the rules of one range of code.
type fde struct {
	Range
	cie
	instructions reader
	section      []byte
}

func (s *section) fde(offset uint64) (d fde, ok bool) {
	e, ok := s.entry(offset)
	if !ok || e.isCIE {
		return d, false
	}
	d.cie, ok = s.cie(e.cieOffset)
	if !ok {
		return d, false
	}
	r := &e.body
	d.Start = r.pointer(d.encoding)
	d.End = d.Start + r.pointer(d.encoding&formatMask)
	if d.augmented {
		r.Bytes(r.ULEB())
	}
	d.instructions, d.section = *r, s.data
	return d, !r.Failed
}
