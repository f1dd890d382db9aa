package dwarf

import (
	"bytes"
	"cmp"
	stddwarf "debug/dwarf"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"sync/atomic"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

// ErrNoDWARF is the error of SignatureReader.Read for a file that has none.
var ErrNoDWARF = errors.New("no DWARF debug information")

const (
	maxDWARFSize = 512 << 20 // of a section that has to be decompressed
	// Real sections shrink about fivefold, so a claim far past that is refused
	// before anything is allocated for it.
	maxCompressionRatio = 100
	maxWorkPerByte      = 256 // see debugInfo.workLeft
)

// debugInfo is the DWARF of a file.
type debugInfo struct {
	*stddwarf.Data // nil for a shared file that has only strings
	infoSize       int
	line, strings  []byte       // .debug_line and .debug_str
	shared         *debugInfo   // of the file that dwz made, if any
	units          []*debugUnit // in order of offset, once Binary.units has run
	// workLeft is how many more bytes may be decoded. The section's size is no bound:
	// entries can share a long string or refer to each other, and a reader that is
	// stuck on damage returns empty entries forever.
	workLeft atomic.Int64
}

// loadDWARF decompresses the debug information, without location lists and
// call-frame tables.
func (b *Binary) loadDWARF() (info *debugInfo, err error) {
	if !b.HasDWARF {
		return nil, ErrNoDWARF
	}
	err = b.tryDWARF(func() error {
		if info, err = b.readDebugSections(b.debugSection); err != nil || b.debug.shared == nil {
			return err
		}
		info.shared, err = b.readDebugSections(b.debug.shared.debugSection)
		if err == nil {
			info.workLeft.Add(info.shared.workLeft.Load())
			info.shared.workLeft.Store(info.workLeft.Load())
		}
		return err
	})
	return info, err
}

// tryDWARF runs fn, and turns a failure into a warning. debug/dwarf is not
// hardened against bad input, so that includes a panic.
func (b *Binary) tryDWARF(fn func() error) (err error) {
	defer func() {
		if r := recover(); isFault(r) {
			panic(r)
		} else if r != nil {
			err = fmt.Errorf("%v", r)
		}
		if err != nil {
			b.warnf("cannot read DWARF (%v), so code outside Go's function table may lack lines and inlined calls", err)
		}
	}()
	return fn()
}

// debugSection returns a section of whichever file has the DWARF.
func (b *Binary) debugSection(name string) *section {
	if f := b.debug.separate; f != nil && f.debugSection("info") != nil {
		return f.debugSection(name)
	}
	return b.elf.debugSection(name)
}

func (e *elfFile) debugSection(name string) *section {
	if s := e.section(".debug_" + name); s != nil {
		return s
	}
	return e.section(".zdebug_" + name)
}

func (b *Binary) readDebugSections(find func(name string) *section) (*debugInfo, error) {
	dwarf5 := []string{"addr", "line_str", "str_offsets", "rnglists"}
	content := map[string][]byte{}
	for _, name := range append([]string{"info", "abbrev", "line", "ranges", "str"}, dwarf5...) {
		s := find(name)
		if s == nil {
			continue
		}
		data, err := s.decompress(b.budget)
		if err != nil {
			return nil, fmt.Errorf("section %s: %w", s.name, err)
		}
		content[name] = data
	}
	info := &debugInfo{infoSize: len(content["info"]), line: content["line"], strings: content["str"]}
	info.workLeft.Store(1<<20 + maxWorkPerByte*int64(info.infoSize+len(info.strings)))
	if find("info") == nil {
		return info, nil
	}
	if info.infoSize > math.MaxUint32 {
		return nil, fmt.Errorf("%w: .debug_info is limited to 4 GiB", ErrTooLarge)
	}
	attributes, err := checkAbbreviations(content["info"], content["abbrev"])
	if err := cmp.Or(err, b.chargeItems(attributes/2)); err != nil {
		return nil, err
	}
	info.Data, err = stddwarf.New(content["abbrev"], nil, nil, content["info"], content["line"], nil, content["ranges"], content["str"])
	if err != nil {
		return nil, err
	}
	for _, name := range dwarf5 {
		if err := info.AddSection(".debug_"+name, content[name]); err != nil {
			return nil, err
		}
	}
	return info, nil
}

// decompress returns the section's content. One that is not compressed stays in
// the page cache, and is charged nothing.
func (s *section) decompress(budget *Budget) ([]byte, error) {
	var method elf.CompressionType
	size, stream := uint64(len(s.data)), s.data
	switch {
	case s.flags&elf.SHF_COMPRESSED != 0:
		var h elf.Chdr64
		n, err := binary.Decode(s.data, le, &h)
		if err != nil {
			return nil, err
		}
		method, size, stream = elf.CompressionType(h.Type), h.Size, s.data[n:]
	case strings.HasPrefix(s.name, ".zdebug") && len(s.data) >= 12 && bytes.HasPrefix(s.data, []byte("ZLIB")):
		method, size, stream = elf.COMPRESS_ZLIB, binary.BigEndian.Uint64(s.data[4:]), s.data[12:]
	}
	if method == 0 {
		return stream, nil
	}
	if size > maxDWARFSize {
		return nil, fmt.Errorf("%w: a compressed section is limited to %d MiB", ErrTooLarge, maxDWARFSize>>20)
	}
	if size > maxCompressionRatio*uint64(len(stream))+1<<20 {
		return nil, fmt.Errorf("%w: %d bytes claim to expand to %d", ErrTooLarge, len(stream), size)
	}
	if err := budget.spendOnDWARF(int(size)); err != nil {
		return nil, err
	}
	var r io.Reader
	switch method {
	case elf.COMPRESS_ZLIB:
		z, err := zlib.NewReader(bytes.NewReader(stream))
		if err != nil {
			return nil, err
		}
		r = z
	case elf.COMPRESS_ZSTD:
		// Without concurrency, the mapping is read on the goroutine that Guard protects.
		z, err := zstd.NewReader(bytes.NewReader(stream), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(32<<20))
		if err != nil {
			return nil, err
		}
		defer z.Close()
		r = z
	default:
		return nil, fmt.Errorf("unknown compression %v", method)
	}
	data := make([]byte, size)
	_, err := io.ReadFull(r, data)
	return data, err
}
