package process

import (
	"encoding/binary"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/probe/probe/internal/dwarf"
)

// Mapping is a range of the process's address space that holds code.
type Mapping struct {
	Start, End Addr
	Offset     dwarf.Offset // of Start in the file
	Path       string       // a file, a name such as [vdso], or empty
}

// Mappings returns the executable mappings, in address order.
func (p *Process) Mappings() ([]Mapping, error) {
	data, err := os.ReadFile(p.file("maps"))
	if err != nil {
		return nil, describe(p.PID, err)
	}
	var mappings []Mapping
	for line := range strings.Lines(string(data)) {
		// start-end perms offset dev inode path
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 6)
		if len(fields) < 6 || !strings.Contains(fields[1], "x") {
			continue
		}
		low, high, _ := strings.Cut(fields[0], "-")
		var numbers [3]uint64
		for i, text := range []string{low, high, fields[2]} {
			if numbers[i], err = strconv.ParseUint(text, 16, 64); err != nil {
				return nil, fmt.Errorf("%s: %w", p.file("maps"), err)
			}
		}
		path := strings.TrimSuffix(strings.TrimLeft(fields[5], " "), " (deleted)")
		mappings = append(mappings, Mapping{Addr(numbers[0]), Addr(numbers[1]), dwarf.Offset(numbers[2]), path})
	}
	return mappings, nil
}

// Image is a process's executable, and where it was loaded.
type Image struct {
	*dwarf.Binary
	Process *Process
	bias    uint64 // run-time address minus link-time address
}

// Image reads the executable that the process runs.
func (p *Process) Image() (*Image, error) {
	f, err := p.Executable()
	if err != nil {
		return nil, err
	}
	bin, err := dwarf.New(f, p.Path)
	if err != nil {
		return nil, err
	}
	// The kernel tells a program where its entry point was loaded, and the ELF
	// header says where it was linked. The difference is the bias, whatever a
	// linker or packaging tool did to the segments.
	const entryField = 24 // e_entry in Elf64_Ehdr
	var linked [8]byte
	loaded, err := p.loadedEntry()
	if err == nil {
		_, err = f.ReadAt(linked[:], entryField)
	}
	if err != nil {
		bin.Close()
		return nil, err
	}
	return &Image{Binary: bin, Process: p, bias: loaded - binary.LittleEndian.Uint64(linked[:])}, nil
}

func (p *Process) loadedEntry() (uint64, error) {
	const atEntry = 9
	auxv, err := os.ReadFile(p.file("auxv"))
	if err != nil {
		return 0, describe(p.PID, err)
	}
	for ; len(auxv) >= 16; auxv = auxv[16:] {
		if binary.LittleEndian.Uint64(auxv) == atEntry {
			return binary.LittleEndian.Uint64(auxv[8:]), nil
		}
	}
	return 0, fmt.Errorf("pid %d has no entry point: %w", p.PID, ErrGone)
}

// Loaded returns where a link-time address is in the process.
func (im *Image) Loaded(a dwarf.Addr) Addr { return Addr(uint64(a) + im.bias) }

// Linked returns the link-time address of an address in the process.
func (im *Image) Linked(a Addr) dwarf.Addr { return dwarf.Addr(uint64(a) - im.bias) }
