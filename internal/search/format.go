package search

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"sort"
	"sync"
	"unsafe"

	"github.com/probe/probe/internal/dwarf"
)

// A blob is magic, a CRC-32 of the rest, and a table of sections. It is read in
// place. Every read is bounded, so that bad bytes give wrong answers at worst.
//
// The magic's number must change with the layout, and with anything that decides
// terms or their impacts.
const magic = "probe search 2\n\x00"

// The sections.
const (
	entrySection     = iota // entryBytes for each entry, in order of function
	placeSection            // a table of blocks of names and places; see appendPlace
	fileSection             // a table of paths
	packageSection          // a table of import paths
	termSection             // a sorted table of stems
	postingSection          // by term: a postingList
	mentionSection          // by term: the gaps between the messages that have it
	messageSection          // by message: its text
	writerSection           // by message: the gaps between the entries that use it
	termCountSection        // by message: a byte, the number of its terms
	sectionCount
)

const (
	entryBytes     = 11
	placesPerBlock = 16
)

// ErrFormat is returned for a blob that is damaged, or of another version.
var ErrFormat = errors.New("the search index has an unknown format")

// Index finds functions. It is safe for concurrent use.
type Index struct {
	entries, termCounts         []byte
	places, files, packages     table
	terms, postings             table
	mentions, messages, writers table
	accumulators                sync.Pool
}

// Open returns the index in a blob from Build. The blob must not change afterwards.
func Open(blob []byte) (*Index, error) {
	const header = len(magic) + 4
	if len(blob) < header || string(blob[:len(magic)]) != magic {
		return nil, fmt.Errorf("%w: index the service again", ErrFormat)
	}
	sections := openTable(blob[header:])
	if binary.LittleEndian.Uint32(blob[len(magic):]) != crc32.ChecksumIEEE(blob[header:]) || sections.len() != sectionCount {
		return nil, fmt.Errorf("%w, as it is damaged: index the service again", ErrFormat)
	}
	return &Index{
		entries:    sections.at(entrySection),
		termCounts: sections.at(termCountSection),
		places:     openTable(sections.at(placeSection)),
		files:      openTable(sections.at(fileSection)),
		packages:   openTable(sections.at(packageSection)),
		terms:      openTable(sections.at(termSection)),
		postings:   openTable(sections.at(postingSection)),
		mentions:   openTable(sections.at(mentionSection)),
		messages:   openTable(sections.at(messageSection)),
		writers:    openTable(sections.at(writerSection)),
	}, nil
}

func seal(sections [][]byte) []byte {
	blob := appendTable(append([]byte(magic), 0, 0, 0, 0), sections)
	binary.LittleEndian.PutUint32(blob[len(magic):], crc32.ChecksumIEEE(blob[len(magic)+4:]))
	return blob
}

// A table is a list of byte strings: their number n, n+1 offsets, and the bytes.
type table struct{ offsets, data []byte }

func appendTable[T string | []byte](out []byte, items []T) []byte {
	size := 0
	for _, item := range items {
		size += len(item)
	}
	out = append(make([]byte, 0, len(out)+8+4*len(items)+size), out...)
	out = binary.LittleEndian.AppendUint32(out, uint32(len(items)))
	out = binary.LittleEndian.AppendUint32(out, 0)
	end := 0
	for _, item := range items {
		end += len(item)
		out = binary.LittleEndian.AppendUint32(out, uint32(end))
	}
	for _, item := range items {
		out = append(out, item...)
	}
	return out
}

func openTable(b []byte) table {
	if len(b) < 4 {
		return table{}
	}
	end := 8 + 4*uint64(binary.LittleEndian.Uint32(b))
	if end > uint64(len(b)) {
		return table{}
	}
	return table{b[4:end], b[end:]}
}

func (t *table) len() int { return max(len(t.offsets)/4-1, 0) }

// at returns item i, or nil if there is none.
func (t *table) at(i int) []byte {
	if i < 0 || i >= t.len() {
		return nil
	}
	start, end := binary.LittleEndian.Uint32(t.offsets[4*i:]), binary.LittleEndian.Uint32(t.offsets[4*i+4:])
	if start > end || uint64(end) > uint64(len(t.data)) {
		return nil
	}
	return t.data[start:end]
}

// text is at as a string, which shares the blob's memory.
func (t *table) text(i int) string {
	b := t.at(i)
	return unsafe.String(unsafe.SliceData(b), len(b))
}

// find returns where text is, or would be, in a sorted table.
func (t *table) find(text string) (int, bool) {
	i := sort.Search(t.len(), func(i int) bool { return t.text(i) >= text })
	return i, i < t.len() && t.text(i) == text
}

// uvarint takes a number off the front of b. Bad bytes give 0 and an empty rest.
func uvarint(b []byte) (uint64, []byte) {
	v, n := binary.Uvarint(b)
	if n <= 0 {
		return 0, nil
	}
	return v, b[n:]
}

// A gapList builds a rising list of numbers, each stored as its distance from the last.
type gapList struct {
	bytes []byte
	last  int32
}

// add appends n unless it is the last number already, and reports whether it did.
func (l *gapList) add(n int32) bool {
	if len(l.bytes) > 0 && n == l.last {
		return false
	}
	l.bytes = binary.AppendUvarint(l.bytes, uint64(n-l.last))
	l.last = n
	return true
}

// gaps yields the numbers of a gapList that are below limit.
func gaps(b []byte, limit int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for n, gap := uint64(0), uint64(0); len(b) > 0; {
			gap, b = uvarint(b)
			n += gap
			if n >= uint64(limit) || !yield(int(n)) {
				return
			}
		}
	}
}

// An entry is what one hit stands for: a function with its closures and its
// other instantiations. Its function's number is stored before it. That is not a field,
// because the compiler keeps a struct in registers only if it has at most four.
type entry struct {
	pkg        uint32
	nameRarity uint8 // the sum of the rarities of its name's terms, times rarityScale
	logLines   uint8 // of it and its helpers, scaled from 0 to 255
	class      class
}

const rarityScale = 6

func (e entry) append(out []byte, function int32) []byte {
	out = binary.LittleEndian.AppendUint32(out, uint32(function))
	out = binary.LittleEndian.AppendUint32(out, e.pkg)
	return append(out, e.nameRarity, e.logLines, byte(e.class))
}

func (x *Index) size() int { return len(x.entries) / entryBytes }

func (x *Index) entry(i int) entry {
	b := x.entries[i*entryBytes:][:entryBytes]
	return entry{binary.LittleEndian.Uint32(b[4:]), b[8], b[9], class(b[10])}
}

// function returns the index in static.Index.Functions of entry i.
func (x *Index) function(i int) int32 {
	return int32(binary.LittleEndian.Uint32(x.entries[i*entryBytes:]))
}

// appendPlace adds an entry's name and place to a block. Names are sorted, so
// each is stored as the length that it shares with the one before, and the rest.
func appendPlace(block []byte, previous, name string, file, line int, offset dwarf.Offset) []byte {
	shared := 0
	for shared < min(len(previous), len(name)) && previous[shared] == name[shared] {
		shared++
	}
	for _, n := range [...]uint64{uint64(file), uint64(line), uint64(offset), uint64(shared), uint64(len(name) - shared)} {
		block = binary.AppendUvarint(block, n)
	}
	return append(block, name[shared:]...)
}

// place returns the name and place of entry i.
func (x *Index) place(i int) Hit {
	block := x.places.at(i / placesPerBlock)
	name := make([]byte, 0, 256)
	var file, line, offset, shared, rest uint64
	for range i%placesPerBlock + 1 {
		file, block = uvarint(block)
		line, block = uvarint(block)
		offset, block = uvarint(block)
		shared, block = uvarint(block)
		rest, block = uvarint(block)
		rest = min(rest, uint64(len(block)))
		name = append(name[:min(shared, uint64(len(name)))], block[:rest]...)
		block = block[rest:]
	}
	return Hit{Function: x.function(i), Name: string(name), File: x.files.text(int(file)), Line: int(line), Offset: dwarf.Offset(offset)}
}
