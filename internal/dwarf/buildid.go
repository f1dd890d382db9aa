package dwarf

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"slices"
)

const (
	goBuildIDNote  = 4
	gnuBuildIDNote = 3
	maxNotesSize   = 64 << 10
	maxGNUBuildID  = 64
	hashChunkSize  = 32 << 20 // how much of a file is resident while it is hashed
)

// The go command writes four hashes, of which the last is of the linker's
// output (cmd/go/internal/work/buildid.go). Anything else came from -buildid,
// and may be the same for every build.
var goCommandBuildID = regexp.MustCompile(`^[\w-]{20}(/[\w-]{20}){3}$`)

// deriveBuildID derives BuildID. strip and patchelf keep the linker's notes while
// they move code or drop sections, so the file's shape is hashed as well.
func (b *Binary) deriveBuildID() string {
	id := b.linkerID()
	if id == nil {
		return b.ContentID()
	}
	shape := slices.Concat(id, b.elf.programHeaders, le.AppendUint64(nil, uint64(len(b.data))))
	for _, data := range b.debug.mapped {
		shape = le.AppendUint64(shape, uint64(len(data)))
	}
	sum := sha256.Sum256(append(shape, b.nameUsedForFuncs()...))
	return hex.EncodeToString(sum[:16])
}

// nameUsedForFuncs returns the file's name if it is part of any function's, as in
// "libc.so.6+0x1234". A renamed copy then has other functions, and so needs another
// ID. A Go program has too few such functions to matter.
func (b *Binary) nameUsedForFuncs() string {
	if b.Go != nil {
		return ""
	}
	return b.native.file
}

// ContentID is a hash of the whole file and its debug files. Unlike BuildID, it
// cannot be forged by copying another file's linker note.
func (b *Binary) ContentID() string {
	h := sha256.New()
	for _, data := range append([][]byte{b.data}, b.debug.mapped...) {
		for chunk := range slices.Chunk(data, hashChunkSize) {
			h.Write(chunk)
			b.Release()
		}
	}
	h.Write([]byte(b.nameUsedForFuncs()))
	return hex.EncodeToString(h.Sum(nil)[:16])
}

// linkerID returns a note that stands for the file's content, or nil.
func (b *Binary) linkerID() []byte {
	if b.Go != nil {
		// A GNU note is no substitute: since Go 1.24 it is a hash of this one.
		if id := b.elf.note("Go", goBuildIDNote); goCommandBuildID.Match(id) {
			return id
		}
		return nil
	}
	id := b.elf.note("GNU", gnuBuildIDNote)
	if len(id) < 16 || bytes.Count(id, id[:1]) == len(id) {
		return nil // too short for a hash, or a placeholder
	}
	return id
}

// note returns the content of an ELF note, or nil.
func (e *elfFile) note(owner string, kind uint32) []byte {
	areas := e.notes
	// Go's PT_NOTE does not always cover its own note, and a debug file is read
	// by its sections alone.
	for _, name := range []string{".note.go.buildid", ".note.gnu.build-id"} {
		if s := e.section(name); s != nil {
			areas = append(slices.Clip(areas), s.data)
		}
	}
	padded := func(n uint64) uint64 { return (n + 3) &^ 3 }
	for _, area := range areas {
		area = area[:min(len(area), maxNotesSize)]
		for len(area) >= 12 {
			nameSize, size := uint64(le.Uint32(area)), uint64(le.Uint32(area[4:]))
			name, content := slice(area, 12, nameSize), slice(area, 12+padded(nameSize), size)
			if le.Uint32(area[8:]) == kind && string(bytes.TrimRight(name, "\x00")) == owner {
				return content
			}
			area = area[min(uint64(len(area)), 12+padded(nameSize)+padded(size)):]
		}
	}
	return nil
}

// GNUBuildID returns the ID by which other tools know the file, in hex, or "".
func (b *Binary) GNUBuildID() string {
	id := b.elf.note("GNU", gnuBuildIDNote)
	return hex.EncodeToString(id[:min(len(id), maxGNUBuildID)])
}
