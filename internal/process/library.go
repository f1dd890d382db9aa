package process

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/internal/dwarf"
)

// VDSO is the Path of the code that the kernel maps into every process.
const VDSO = "[vdso]"

const (
	maxLibraries       = 1024
	maxVDSOSize        = 1 << 20
	maxLibraryWarnings = 8
)

// libraries opens each file that a process has mapped once, and keeps it open.
// That also keeps its inode's number from being given to another.
type libraries struct {
	process *Process
	root    *root
	options dwarf.Options

	mu       sync.Mutex
	files    map[fileID]*dwarf.Binary // the vDSO has the zero ID; nil once closed
	warnings []string
}

// load returns the file of a mapping and its bias, or nil.
func (l *libraries) load(m Mapping) (*dwarf.Binary, bias) {
	if m.inode == 0 && m.Path != VDSO {
		return nil, 0
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.files == nil {
		return nil, 0
	}
	bin := l.files[m.fileID]
	if bin == nil {
		var err error
		if bin, err = l.read(m); err != nil {
			// A JIT may keep its code in a file, which is not worth a warning.
			text := fmt.Sprintf("the code of %q has no names and cannot be unwound: %v", m.Path, err)
			if !errors.Is(err, dwarf.ErrNotELF) && len(l.warnings) < maxLibraryWarnings && !slices.Contains(l.warnings, text) {
				l.warnings = append(l.warnings, text)
			}
			return nil, 0
		}
		l.files[m.fileID] = bin
	}
	linked, ok := bin.MappedAt(m.Offset, uint64(m.End-m.Start))
	if !ok {
		return nil, 0
	}
	return bin, bias(m.Start) - bias(linked)
}

func (l *libraries) read(m Mapping) (*dwarf.Binary, error) {
	if m.inode == 0 {
		data := make([]byte, min(m.End-m.Start, maxVDSOSize))
		if err := l.process.Read(m.Start, data); err != nil {
			return nil, err
		}
		return dwarf.FromMemory(data, VDSO, l.options)
	}
	if len(l.files) >= maxLibraries {
		return nil, fmt.Errorf("the limit is %d libraries", maxLibraries)
	}
	// map_files reaches a deleted file too, but only with CAP_CHECKPOINT_RESTORE
	// or CAP_SYS_ADMIN, and only while it is mapped.
	path := l.root.ownPath(m.Path)
	link := procFile(l.process.Thread(), fmt.Sprintf("map_files/%x-%x", m.Start, m.firstEnd))
	f, err := m.verified(reopen(unix.Open(link, unix.O_PATH|unix.O_CLOEXEC, 0)))
	if err != nil {
		f, err = m.verified(l.root.open(path))
	}
	if err != nil {
		return nil, fmt.Errorf("%w; reading a deleted or replaced library takes CAP_CHECKPOINT_RESTORE or CAP_SYS_ADMIN", err)
	}
	return dwarf.New(f, path, l.options)
}

// verified takes the result of an open, and refuses it unless the file has this ID.
func (id fileID) verified(f *os.File, err error) (*os.File, error) {
	if err != nil {
		return nil, err
	}
	var st unix.Stat_t
	if unix.Fstat(int(f.Fd()), &st) == nil && (fileID{st.Dev, st.Ino}) == id || mappedID(f) == id {
		return f, nil
	}
	f.Close()
	return nil, errors.New("another file has taken its place")
}

// mappedID returns the ID that a list of mappings shows for a file. On btrfs and
// overlayfs that is not what stat says.
func mappedID(f *os.File) fileID {
	page, err := unix.Mmap(int(f.Fd()), 0, 1, unix.PROT_READ, unix.MAP_PRIVATE)
	if err != nil {
		return fileID{}
	}
	defer func() { _ = unix.Munmap(page) }()
	list, _ := os.ReadFile("/proc/self/maps")
	own, _ := parseMappings(string(list), 'r')
	for _, m := range own {
		if m.Contains(Addr(uintptr(unsafe.Pointer(&page[0])))) {
			return m.fileID
		}
	}
	return fileID{}
}

// LibraryWarnings lists what could not be read of the libraries opened so far.
func (im *Image) LibraryWarnings() []string {
	l := &im.libraries
	l.mu.Lock()
	defer l.mu.Unlock()
	all := slices.Clone(l.warnings)
	for _, bin := range l.files {
		all = append(all, bin.Warnings()...)
	}
	slices.Sort(all)
	return all[:min(len(all), maxLibraryWarnings)]
}
