package dwarf

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"strings"
)

// The headers are read here, with debug/elf's definitions but not its parser. The
// parser copies what it reads, without limits. It also refuses a file whose section
// headers are damaged, although the kernel never looks at those and would run it.

const (
	programHeaderSize = 56
	sectionHeaderSize = 64
	maxProgramHeaders = 256
	maxSectionName    = 64 // longer names are of no section that is read
)

// Both supported architectures are little-endian.
var le = binary.LittleEndian

type elfFile struct {
	programHeaders []byte
	segments       []segment
	notes          [][]byte
	dynamic        []byte
	frameHeader    segment   // .eh_frame_hdr
	sections       []section // may be empty
}

// segment is the part of a PT_LOAD segment that the file holds.
type segment struct {
	addr   Addr
	offset Offset
	flags  elf.ProgFlag
	data   []byte
}

type section struct {
	name  string
	kind  elf.SectionType
	flags elf.SectionFlag
	link  uint32
	addr  Addr
	data  []byte
}

func (e *elfFile) section(name string) *section {
	for i := range e.sections {
		if s := &e.sections[i]; s.name == name && len(s.data) > 0 {
			return s
		}
	}
	return nil
}

func (b *Binary) readELF() error {
	header, err := readHeader(b.data)
	if err != nil {
		return err
	}
	b.Arch, b.EntryPoint = "amd64", Addr(header.Entry)
	if elf.Machine(header.Machine) == elf.EM_AARCH64 {
		b.Arch = "arm64"
	}
	if err := b.elf.readSegments(b.data, header); err != nil {
		return err
	}
	if !b.elf.readSections(b.data, header) {
		b.warnf("the section headers are damaged or cut off, so symbols and DWARF may be missing")
	}
	return nil
}

func readHeader(data []byte) (*elf.Header64, error) {
	start := data[:min(len(data), 1024)]
	if line, ok := bytes.CutPrefix(start, []byte("#!")); ok {
		line, _, _ = bytes.Cut(line[:min(len(line), 128)], []byte("\n"))
		return nil, fmt.Errorf("%w: it is run by %q; give the executable that it starts", ErrScript, strings.TrimSpace(string(line)))
	}
	if !bytes.HasPrefix(start, []byte(elf.ELFMAG)) {
		return nil, fmt.Errorf("%w; give a program compiled for Linux", ErrNotELF)
	}
	var h elf.Header64
	if _, err := binary.Decode(start, le, &h); err != nil {
		return nil, errTruncated(data, "the ELF header")
	}
	const supported = "only 64-bit amd64 and arm64 programs can be read"
	machine, kind := elf.Machine(h.Machine), elf.Type(h.Type)
	switch {
	case elf.Class(h.Ident[elf.EI_CLASS]) == elf.ELFCLASS32:
		return nil, fmt.Errorf("%w; %s", Err32Bit, supported)
	case elf.Data(h.Ident[elf.EI_DATA]) == elf.ELFDATA2MSB:
		return nil, fmt.Errorf("%w (big-endian); %s", ErrForeignArch, supported)
	case machine != elf.EM_X86_64 && machine != elf.EM_AARCH64:
		return nil, fmt.Errorf("%w (%v); %s", ErrForeignArch, machine, supported)
	case kind != elf.ET_EXEC && kind != elf.ET_DYN:
		return nil, fmt.Errorf("%w: its type is %v; give a linked program or shared library", ErrNotELF, kind)
	case h.Shnum == 0 && bytes.Contains(start, []byte("UPX!")):
		return nil, fmt.Errorf("%w, so its code is not in the file; unpack it with `upx -d` and run that copy", ErrPacked)
	case h.Phentsize != programHeaderSize || h.Phnum == 0 || h.Phnum > maxProgramHeaders:
		return nil, fmt.Errorf("%w: it claims %d program headers of %d bytes; rebuild it or copy it again", ErrNotELF, h.Phnum, h.Phentsize)
	}
	return &h, nil
}

func errTruncated(data []byte, part string) error {
	return fmt.Errorf("%w: it ends after %d bytes, before the end of %s; copy it again", ErrTruncated, len(data), part)
}

func (e *elfFile) readSegments(data []byte, h *elf.Header64) error {
	e.programHeaders = slice(data, h.Phoff, uint64(h.Phnum)*programHeaderSize)
	headers := make([]elf.Prog64, h.Phnum)
	if _, err := binary.Decode(e.programHeaders, le, headers); err != nil {
		return errTruncated(data, "the program headers")
	}
	loaded := 0
	for _, p := range headers {
		if p.Filesz == 0 {
			continue
		}
		content := slice(data, p.Off, p.Filesz)
		switch elf.ProgType(p.Type) {
		case elf.PT_LOAD:
			if content == nil {
				return errTruncated(data, fmt.Sprintf("the segment at %#x", p.Vaddr))
			}
			// Segments that repeat the file's bytes would multiply the cost
			// of every scan, which its size otherwise bounds.
			loaded += len(content)
			if loaded > 2*len(data) || p.Vaddr+p.Filesz < p.Vaddr {
				return fmt.Errorf("%w: its segments overlap or wrap around; rebuild it or copy it again", ErrNotELF)
			}
			e.segments = append(e.segments, segment{Addr(p.Vaddr), Offset(p.Off), elf.ProgFlag(p.Flags), content})
		case elf.PT_NOTE:
			e.notes = append(e.notes, content)
		case elf.PT_DYNAMIC:
			e.dynamic = content
		case elf.PT_GNU_EH_FRAME:
			e.frameHeader = segment{addr: Addr(p.Vaddr), data: content}
		}
	}
	return nil
}

// readSections reads what it can, and reports whether that was everything.
func (e *elfFile) readSections(data []byte, h *elf.Header64) bool {
	if h.Shoff == 0 || h.Shnum == 0 {
		return true
	}
	headers := make([]elf.Section64, h.Shnum)
	_, err := binary.Decode(slice(data, h.Shoff, uint64(h.Shnum)*sectionHeaderSize), le, headers)
	if err != nil || h.Shentsize != sectionHeaderSize || h.Shstrndx >= h.Shnum {
		return false
	}
	names := slice(data, headers[h.Shstrndx].Off, headers[h.Shstrndx].Size)
	intact := true
	e.sections = make([]section, len(headers))
	for i, s := range headers {
		kind := elf.SectionType(s.Type)
		if kind == elf.SHT_NULL || kind == elf.SHT_NOBITS {
			continue
		}
		content := slice(data, s.Off, s.Size)
		intact = intact && content != nil
		name := string(cString(names, s.Name, maxSectionName))
		e.sections[i] = section{name, kind, elf.SectionFlag(s.Flags), s.Link, Addr(s.Addr), content}
	}
	return intact
}

// cString returns the NUL-terminated string at offset, or nil if there is none
// of at most limit bytes.
func cString(table []byte, offset uint32, limit int) []byte {
	if int(offset) >= len(table) {
		return nil
	}
	table = table[offset:]
	if n := bytes.IndexByte(table[:min(len(table), limit+1)], 0); n >= 0 {
		return table[:n]
	}
	return nil
}
