package cfi

import "github.com/probe/probe/internal/dwarf/cursor"

// reader is a cursor in a section, which can read the pointers that are relative
// to the section's address.
type reader struct {
	cursor.Cursor        // Data starts where the section does
	addr          uint64 // of Data[0]
}

func newReader(data []byte, addr uint64) reader { return reader{cursor.Cursor{Data: data}, addr} }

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
		base = r.addr + uint64(r.Pos)
	case dataRelative:
		base = r.addr
	case aligned:
		r.Bytes(-(r.addr + uint64(r.Pos)) % 8)
	default:
		r.Fail()
	}
	switch width := widthOf(encoding); {
	case encoding&formatMask == formatULEB:
		return base + r.ULEB()
	case encoding&formatMask == formatSLEB:
		return base + uint64(r.SLEB())
	case width == 0:
		r.Fail()
		return 0
	case encoding&formatSigned != 0:
		return base + uint64(r.Signed(width))
	default:
		return base + r.Unsigned(width)
	}
}
