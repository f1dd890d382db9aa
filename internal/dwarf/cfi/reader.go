package cfi

// reader is a cursor that yields zeros once it has failed, so that a caller
// checks once, at the end.
type reader struct {
	data   []byte // from the start of the section
	addr   uint64 // of data[0]
	at     int
	failed bool
}

func (r *reader) left() int { return len(r.data) - r.at }

func (r *reader) fail() { r.at, r.failed = len(r.data), true }

func (r *reader) bytes(n uint64) []byte {
	if n > uint64(r.left()) {
		r.fail()
		return nil
	}
	r.at += int(n)
	return r.data[r.at-int(n) : r.at]
}

func (r *reader) byte() byte {
	if r.at == len(r.data) {
		r.fail()
		return 0
	}
	r.at++
	return r.data[r.at-1]
}

func (r *reader) unsigned(width int) (v uint64) {
	for i, b := range r.bytes(uint64(width)) {
		v |= uint64(b) << (8 * i)
	}
	return v
}

func (r *reader) signed(width int) int64 {
	unused := 64 - 8*width
	return int64(r.unsigned(width)) << unused >> unused
}

// leb reads a LEB128 number, and says how many bits it had.
func (r *reader) leb() (v uint64, bits int) {
	for bits < 64 {
		b := r.byte()
		v, bits = v|uint64(b&0x7f)<<bits, bits+7
		if b < 0x80 {
			return v, bits
		}
	}
	r.fail()
	return 0, 64
}

func (r *reader) uleb() uint64 {
	v, _ := r.leb()
	return v
}

func (r *reader) sleb() int64 {
	v, bits := r.leb()
	unused := max(64-bits, 0)
	return int64(v) << unused >> unused
}

// A pointer's encoding, DW_EH_PE_*, has a format in its low four bits and what
// it is relative to in the next three.
const (
	formatMask   = 0x0f
	formatWord   = 0x00
	formatULEB   = 0x01
	formatSLEB   = 0x09
	formatSigned = 0x08

	absolute     = 0x00
	pcRelative   = 0x10
	dataRelative = 0x30 // in use only in .eh_frame_hdr, where it means that section
	aligned      = 0x50
	indirect     = 0x80
)

// widthOf returns the size of a pointer, or 0 if that varies or is not known.
func widthOf(encoding byte) int {
	return [8]int{0: 8, 2: 2, 3: 4, 4: 8}[encoding&formatMask&^formatSigned]
}

func (r *reader) pointer(encoding byte) uint64 {
	var base uint64
	switch encoding &^ formatMask {
	case absolute:
	case pcRelative:
		base = r.addr + uint64(r.at)
	case dataRelative:
		base = r.addr
	case aligned:
		r.bytes(-(r.addr + uint64(r.at)) % 8)
	default:
		r.fail()
	}
	switch width := widthOf(encoding); {
	case encoding&formatMask == formatULEB:
		return base + r.uleb()
	case encoding&formatMask == formatSLEB:
		return base + uint64(r.sleb())
	case width == 0:
		r.fail()
		return 0
	case encoding&formatSigned != 0:
		return base + uint64(r.signed(width))
	default:
		return base + r.unsigned(width)
	}
}
