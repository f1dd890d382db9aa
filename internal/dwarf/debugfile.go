package dwarf

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// DebugDirectory is where distributions install debug files.
const DebugDirectory = "/usr/lib/debug"

// debugFiles is what was stripped from a binary and found elsewhere. The places
// are those of "Debugging Information in Separate Files" in GDB's manual.
type debugFiles struct {
	separate   *debugFile // by build ID or .gnu_debuglink
	shared     *debugFile // what dwz moved out of several files, by .gnu_debugaltlink
	symtab     *debugFile // separate, or else MiniDebugInfo
	symtabSize int
	mapped     [][]byte
}

// debugFile is an ELF file of which only the sections mean anything.
type debugFile struct {
	elfFile
	path string
	data []byte
}

func (b *Binary) findDebugFiles(roots []Root) {
	d := &b.debug
	if b.elf.debugSection("info") == nil {
		d.separate = b.findSeparate(roots)
	}
	if b.elf.section(".symtab") == nil {
		d.symtab = d.separate
		if d.symtab == nil || d.symtab.section(".symtab") == nil {
			d.symtab = b.readMiniDebugInfo()
		}
	}
	if d.symtab != nil {
		d.symtabSize = len(d.symtab.data)
	}
	d.shared = b.findShared(roots)
}

func buildIDPaths(id []byte) []string {
	if len(id) < 2 || len(id) > maxGNUBuildID {
		return nil
	}
	return []string{fmt.Sprintf("%s/.build-id/%x/%x.debug", DebugDirectory, id[:1], id[1:])}
}

func (b *Binary) findSeparate(roots []Root) *debugFile {
	id := b.elf.note("GNU", gnuBuildIDNote)
	byID := buildIDPaths(id)
	var byLink []string
	var checksum []byte
	if s := b.elf.section(".gnu_debuglink"); s != nil {
		// A name, padding to 4 bytes, and the CRC of the whole file.
		name := string(cString(s.data, 0, maxPathSize))
		checksum = slice(s.data, uint64(len(name)+4)&^3, 4)
		if dir := filepath.Dir(b.realPath); name != "" && checksum != nil && !strings.Contains(name, "/") {
			byLink = []string{filepath.Join(dir, name), filepath.Join(dir, ".debug", name), filepath.Join(DebugDirectory, dir, name)}
		}
	}
	return b.findDebugFile(roots, slices.Concat(byID, byLink), func(f *debugFile) bool {
		if slices.Contains(byID, f.path) {
			return bytes.Equal(f.note("GNU", gnuBuildIDNote), id)
		}
		return crc(f.data) == le.Uint32(checksum)
	})
}

func (b *Binary) findShared(roots []Root) *debugFile {
	s, from := b.elf.section(".gnu_debugaltlink"), b.realPath
	if f := b.debug.separate; f != nil {
		s, from = f.section(".gnu_debugaltlink"), f.path
	}
	if s == nil {
		return nil
	}
	// A path, and then the build ID.
	path := string(cString(s.data, 0, maxPathSize))
	id := s.data[min(len(path)+1, len(s.data)):]
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(from), path)
	}
	f := b.findDebugFile(roots, append(buildIDPaths(id), path), func(f *debugFile) bool {
		return len(id) > 0 && bytes.Equal(f.note("GNU", gnuBuildIDNote), id)
	})
	if f == nil {
		b.warnf("part of its DWARF is in %q, which is missing, so some inlined calls have no name; install that file", path)
	}
	return f
}

// findDebugFile returns the first file that has debug data and belongs to b.
func (b *Binary) findDebugFile(roots []Root, paths []string, belongs func(*debugFile) bool) *debugFile {
	var stale string
	for _, open := range roots {
		for _, path := range paths {
			file, err := open(path)
			if err != nil {
				continue
			}
			data, err := mapFile(file)
			_ = file.Close()
			if err != nil {
				continue
			}
			b.debug.mapped = append(b.debug.mapped, data) // so that Close unmaps it if reading it faults
			// .gnu_debuglink may name the stripped file itself, which has none of these.
			if f := readDebugFile(data, path); f != nil && (f.section(".symtab") != nil || f.debugSection("info") != nil || f.debugSection("str") != nil) {
				if belongs(f) {
					return f
				}
				stale = path
			}
			b.debug.mapped = b.debug.mapped[:len(b.debug.mapped)-1]
			_ = unix.Munmap(data)
		}
	}
	if stale != "" {
		b.warnf("the debug file %q is of another build, and is not used; install the one that matches", stale)
	}
	return nil
}

// readDebugFile returns nil unless data is a whole 64-bit ELF file.
func readDebugFile(data []byte, path string) *debugFile {
	var h elf.Header64
	if _, err := binary.Decode(data, le, &h); err != nil || !bytes.HasPrefix(data, []byte(elf.ELFMAG)) || elf.Class(h.Ident[elf.EI_CLASS]) != elf.ELFCLASS64 {
		return nil
	}
	f := &debugFile{path: path, data: data}
	if !f.readSections(data, &h) {
		return nil
	}
	return f
}

// crc sums a mapped file, without leaving it resident.
func crc(mapped []byte) (sum uint32) {
	for chunk := range slices.Chunk(mapped, hashChunkSize) {
		sum = crc32.Update(sum, crc32.IEEETable, chunk)
		_ = unix.Madvise(chunk, unix.MADV_DONTNEED) // only advice
	}
	return sum
}
