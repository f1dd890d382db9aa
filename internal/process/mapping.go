package process

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/internal/dwarf"
)

// Mapping is a range of the process's address space that holds code.
type Mapping struct {
	Start, End Addr
	Offset     dwarf.Offset // of Start in the file
	Path       string       // a file, a name such as [vdso], or empty

	fileID
	firstEnd Addr // End, before any neighbour was joined to it
}

// fileID tells files apart. It is zero for memory without one.
type fileID struct{ device, inode uint64 }

// Contains reports whether a is in the mapping.
func (m Mapping) Contains(a Addr) bool { return m.Start <= a && a < m.End }

// same ignores the path, which changes when the file is renamed.
func (m Mapping) same(other Mapping) bool {
	return m.Start == other.Start && m.End == other.End && m.Offset == other.Offset && m.fileID == other.fileID
}

// Mappings returns the executable mappings, in address order.
func (p *Process) Mappings() ([]Mapping, error) {
	data, err := os.ReadFile(p.file("maps"))
	if err != nil {
		return nil, describe(p.PID, err)
	}
	mappings, err := parseMappings(string(data), 'x')
	if err != nil {
		return nil, fmt.Errorf("%s: %w", p.file("maps"), err)
	}
	return mappings, nil
}

// parseMappings returns the mappings that have a permission.
func parseMappings(list string, permission rune) (mappings []Mapping, err error) {
	for line := range strings.Lines(list) {
		// start-end perms offset major:minor inode path
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 6)
		if len(fields) < 6 || !strings.ContainsRune(fields[1], permission) {
			continue
		}
		low, high, _ := strings.Cut(fields[0], "-")
		major, minor, _ := strings.Cut(fields[3], ":")
		var numbers [5]uint64
		for i, text := range []string{low, high, fields[2], major, minor} {
			if numbers[i], err = strconv.ParseUint(text, 16, 64); err != nil {
				return nil, err
			}
		}
		m := Mapping{Start: Addr(numbers[0]), End: Addr(numbers[1]), firstEnd: Addr(numbers[1]), Offset: dwarf.Offset(numbers[2])}
		m.device = unix.Mkdev(uint32(numbers[3]), uint32(numbers[4]))
		if m.inode, err = strconv.ParseUint(fields[4], 10, 64); err != nil {
			return nil, err
		}
		m.Path = strings.Clone(strings.TrimSuffix(strings.TrimLeft(fields[5], " "), " (deleted)"))
		mappings = append(mappings, m)
	}
	return mappings, nil
}
