package cfi

import (
	"bytes"
	"math"
)

// entry is a record of a section, of either kind.
type entry struct {
	body     reader // ends where the entry does
	isCommon bool
	common   uint64 // otherwise, the offset of its common entry
}

func (s *section) entry(offset uint64) (entry, bool) {
	r := reader{data: s.data, addr: s.addr}
	r.bytes(offset)
	length, width := r.unsigned(4), 4
	if length == math.MaxUint32 {
		length = r.unsigned(8)
		if !s.eh {
			width = 8
		}
	}
	if length == 0 || length > uint64(r.left()) {
		return entry{}, false
	}
	r.data = r.data[:r.at+int(length)]
	here := uint64(r.at)
	id := uint64(r.signed(width))
	if s.eh {
		return entry{r, id == 0, here - id}, !r.failed
	}
	return entry{r, id == math.MaxUint64, id}, !r.failed
}

// common is a CIE: what the descriptions of several functions share.
type common struct {
	codeFactor   uint64
	dataFactor   int64
	returnColumn uint64
	encoding     byte // of addresses
	augmented    bool // descriptions have a block of further data
	signal       bool
	initial      reader // instructions
}

func (s *section) common(offset uint64) (common, bool) {
	const maxAugmentation = 16
	e, ok := s.entry(offset)
	r := &e.body
	version := r.byte()
	letters := bytes.IndexByte(r.data[r.at:][:min(r.left(), maxAugmentation)], 0)
	if !ok || !e.isCommon || letters < 0 || version != 1 && version != 3 && version != 4 {
		return common{}, false
	}
	augmentation := r.bytes(uint64(letters) + 1)[:letters]
	if version == 4 && (r.byte() != 8 || r.byte() != 0) { // sizes of an address and a segment
		return common{}, false
	}
	c := common{codeFactor: r.uleb(), dataFactor: r.sleb(), encoding: absolute | formatWord}
	if version == 1 {
		c.returnColumn = uint64(r.byte())
	} else {
		c.returnColumn = r.uleb()
	}
	ok = c.augment(augmentation, r)
	c.initial = *r
	return c, ok && !r.failed
}

// augment reads the data that each letter of the augmentation stands for.
func (c *common) augment(letters []byte, r *reader) bool {
	var data reader
	for i, letter := range letters {
		switch {
		case letter == 'z' && i == 0:
			size := r.uleb()
			c.augmented, data = true, *r
			r.bytes(size)
		case letter == 'S':
			c.signal = true
		case letter == 'B', letter == 'G': // arm64's second signing key, and tagged stacks
		case letter == 'R':
			c.encoding = data.byte()
		case letter == 'L': // the encoding of exception tables
			data.byte()
		case letter == 'P': // the personality routine
			data.pointer(data.byte() &^ indirect)
		default:
			return false
		}
	}
	return !data.failed
}

// description is an FDE: the rules of one range of code.
type description struct {
	Range
	common
	instructions reader
	section      []byte
}

func (s *section) description(offset uint64) (d description, ok bool) {
	e, ok := s.entry(offset)
	if !ok || e.isCommon {
		return d, false
	}
	if d.common, ok = s.common(e.common); !ok {
		return d, false
	}
	r := &e.body
	d.Start = r.pointer(d.encoding)
	d.End = d.Start + r.pointer(d.encoding&formatMask)
	if d.augmented {
		r.bytes(r.uleb())
	}
	d.instructions, d.section = *r, s.data
	return d, !r.failed
}
