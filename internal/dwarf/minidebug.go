package dwarf

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/ulikunitz/xz/lzma"

	"github.com/probe/probe/internal/dwarf/cursor"
)

const maxMiniDebugSize = 64 << 20

var errDamagedXZ = errors.New("it is damaged, or compressed by more than plain xz")

// readMiniDebugInfo reads the symbol table that Fedora and its relatives keep,
// compressed, in stripped files.
func (b *Binary) readMiniDebugInfo() *debugFile {
	s := b.elf.section(".gnu_debugdata")
	if s == nil {
		return nil
	}
	data, err := unpackXZ(s.data, b.budget)
	f := readDebugFile(data, b.Path)
	if f == nil {
		b.warnf("cannot read %s (%v), so some functions have no name", s.name, cmp.Or(err, ErrNotELF))
	}
	return f
}

// unpackXZ reads the xz container itself, and gives the library only the LZMA2
// stream. The library's own container reader allocates whatever dictionary a block
// claims to need, up to 4 GiB.
func unpackXZ(file []byte, budget *Budget) ([]byte, error) {
	stream, size, err := joinXZBlocks(file)
	if err != nil {
		return nil, err
	}
	if size > min(maxMiniDebugSize, maxCompressionRatio*len(file)+1<<20) {
		return nil, fmt.Errorf("%w: %d bytes claim to expand to %d", ErrTooLarge, len(file), size)
	}
	if err := budget.spendOnNames(size); err != nil {
		return nil, err
	}
	r, err := lzma.Reader2Config{DictCap: max(size, lzma.MinDictCap)}.NewReader2(bytes.NewReader(stream))
	if err != nil {
		return nil, err
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(r, data); err != nil {
		return nil, err
	}
	return data, nil
}

// joinXZBlocks returns the chunks of all blocks as one LZMA2 stream, and the size
// of its content. That works because each block starts by resetting the decoder.
func joinXZBlocks(file []byte) (stream []byte, size int, err error) {
	const maxChunks, lzma2Filter = 4096, 0x21
	c := cursor.Cursor{Data: file}
	header := c.Bytes(12)
	if !bytes.HasPrefix(header, []byte("\xfd7zXZ\x00")) {
		return nil, 0, errDamagedXZ
	}
	checkSize := uint64(0)
	if kind := header[7] & 0xf; kind > 0 {
		checkSize = 4 << ((kind - 1) / 3)
	}
	bigEndian := func() int { return int(c.Byte())<<8 | int(c.Byte()) }
	chunks := 0
	for words := c.Unsigned(1); words != 0; words = c.Unsigned(1) { // 0 starts the index
		block := cursor.Cursor{Data: c.Bytes(4*words + 3)}
		flags := block.Unsigned(1)
		for _, hasSize := range []uint64{0x40, 0x80} {
			if flags&hasSize != 0 {
				block.ULEB()
			}
		}
		if flags&3 != 0 || block.ULEB() != lzma2Filter {
			return nil, 0, errDamagedXZ
		}
		start := c.Pos
		for control := int(c.Unsigned(1)); control != 0; control = int(c.Unsigned(1)) {
			unpacked := bigEndian() + 1
			packed := unpacked
			if control >= 0x80 { // compressed
				unpacked += control & 0x1f << 16
				packed = bigEndian() + 1
			}
			if control >= 0xc0 { // with new properties
				packed++
			}
			c.Bytes(uint64(packed))
			size += unpacked
			chunks++
			if chunks > maxChunks {
				return nil, 0, fmt.Errorf("%w: more than %d chunks", ErrTooLarge, maxChunks)
			}
		}
		if c.Failed {
			break
		}
		used := c.Pos - start
		if len(stream)+used > maxMiniDebugSize {
			return nil, 0, ErrTooLarge
		}
		stream = append(stream, file[start:c.Pos-1]...)
		c.Bytes(uint64(-used&3) + checkSize)
	}
	if c.Failed {
		return nil, 0, errDamagedXZ
	}
	return append(stream, 0), size, nil
}
