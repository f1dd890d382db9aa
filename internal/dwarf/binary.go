// Package dwarf reads what an executable says of itself: its functions, lines,
// inlined calls and types, from Go's pclntab, from DWARF and from the symbol
// table. Every byte of the file is untrusted.
//
// Files named pclntab*.go read Go's function table, go*.go what else only Go programs
// have, and debug*.go DWARF.
package dwarf

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// The reasons for which Open refuses a file.
var (
	ErrNotRegular  = errors.New("not a regular file")
	ErrNotELF      = errors.New("not an ELF executable")
	ErrScript      = errors.New("a script, not a compiled program")
	ErrTruncated   = errors.New("the file is truncated")
	Err32Bit       = errors.New("a 32-bit program")
	ErrPacked      = errors.New("packed with UPX")
	ErrForeignArch = errors.New("built for an unsupported architecture")
	ErrTooLarge    = errors.New("too large")
	ErrUnknownGo   = errors.New("cannot read this Go program's function table")
)

const (
	maxFileSize  = 8 << 30
	maxWarnings  = 16
	maxFuncs     = 4 << 20
	maxNameTable = 512 << 20
	maxNameSize  = 1 << 20 // generic instances spell out whole struct types
	maxPathSize  = 4096
)

// Binary is an executable or a shared library, mapped into memory. Its methods
// are safe for concurrent use, up to Close.
type Binary struct {
	Path       string
	BuildID    string  // 32 hex digits that differ if code, offsets or debug data do
	Arch       string  // "amd64" or "arm64"
	EntryPoint Addr    // where the program starts
	HasDWARF   bool    // the sections are there, though they may not decode
	Go         *GoInfo // nil unless this is a Go program

	file     *os.File // nil if data is on the heap
	data     []byte
	realPath string // Path without symbolic links, where those are known
	closed   atomic.Bool

	elf         elfFile
	debug       debugFiles
	budget      *Budget
	relocations []relocation // sorted by address
	pclntab     *funcTable   // nil if absent or unreadable
	layout      Layout

	funcs   []Func
	native  nativeNames
	lookups atomic.Int64   // how many there have been by name
	byName  func() []int32 // indexes of funcs, sorted by name

	dwarf      func() (*debugInfo, error)
	units      func() []unitRange
	debugFrame func() []byte
	imports    func() []Import

	mu       sync.Mutex
	warnings []string
}

// Options says where a binary's debug files are, and what it may keep of them.
type Options struct {
	// Roots are searched in order, and only while the Binary is being opened.
	Roots []Root
	// Budget can be shared. Nil gives the binary a DefaultBudget of its own.
	Budget *Budget

	realPath string
}

// Root opens a regular file by its absolute path in some tree of files.
type Root func(path string) (*os.File, error)

// Open reads the executable or shared library at path, and its debug files.
func Open(path string) (*Binary, error) {
	f, err := OpenRegular(path)
	if err != nil {
		return nil, err
	}
	realPath, _ := filepath.Abs(path)
	realPath, _ = filepath.EvalSymlinks(realPath)
	return New(f, path, Options{Roots: []Root{OpenRegular}, realPath: realPath})
}

// OpenRegular opens a file unless it is a device, a FIFO or a directory. It is the
// Root of the caller's own file system.
func OpenRegular(path string) (*os.File, error) {
	// Opening a device can have effects, so look first. O_NONBLOCK covers a
	// FIFO that is put there between the look and the open.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s: %w", path, errNotRegular)
	}
	return os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
}

var errNotRegular = fmt.Errorf("%w; give the path of an executable", ErrNotRegular)

// New is Open for a file that is already open, which it owns from then on,
// even if it fails. The path is for messages, and for finding debug files.
func New(f *os.File, path string, options Options) (*Binary, error) {
	data, err := mapFile(f)
	if err != nil {
		_ = f.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return load(&Binary{Path: path, file: f, data: data}, options)
}

// FromMemory is Open for the bytes of a file, such as the vDSO.
func FromMemory(data []byte, name string, options Options) (*Binary, error) {
	return load(&Binary{Path: name, data: data}, options)
}

func mapFile(f *os.File) ([]byte, error) {
	info, err := f.Stat()
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errNotRegular
	case info.Size() == 0:
		return nil, fmt.Errorf("%w: the file is empty", ErrNotELF)
	case info.Size() > maxFileSize:
		return nil, fmt.Errorf("%w: %d bytes, and the limit is %d GiB", ErrTooLarge, info.Size(), maxFileSize>>30)
	}
	data, err := unix.Mmap(int(f.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_PRIVATE)
	if err != nil {
		return nil, fmt.Errorf("mapping the file into memory: %w", err)
	}
	return data, nil
}

func load(b *Binary, options Options) (*Binary, error) {
	b.realPath = cmp.Or(options.realPath, b.Path)
	b.budget = cmp.Or(options.Budget, NewBudget(DefaultBudget))
	b.byName = sync.OnceValue(b.sortByName)
	b.dwarf = sync.OnceValues(b.loadDWARF)
	b.units = sync.OnceValue(b.indexUnits)
	b.debugFrame = sync.OnceValue(b.readDebugFrame)
	b.imports = sync.OnceValue(b.readImports)
	err := b.Guard(func() error {
		if err := b.read(options.Roots); err != nil {
			return fmt.Errorf("%s: %w", b.Path, err)
		}
		return nil
	})
	if err != nil {
		_ = b.Close()
		return nil, err
	}
	return b, nil
}

// read reads the parts of the file that are not left until they are needed.
func (b *Binary) read(roots []Root) error {
	if err := b.readELF(); err != nil {
		return err
	}
	b.findDebugFiles(roots)
	b.HasDWARF = b.debugSection("info") != nil
	if err := b.readRelocations(); err != nil {
		return err
	}
	if err := b.readFuncs(); err != nil {
		return err
	}
	b.BuildID = b.deriveBuildID()
	return nil
}

// Close unmaps and closes the file. Strings, and the Func values that hold
// them, stay valid. Byte slices do not, and no method that reads the file may
// be running or be called afterwards.
func (b *Binary) Close() (err error) {
	if b.closed.Swap(true) {
		return nil
	}
	for _, data := range b.mappings() {
		err = errors.Join(err, unix.Munmap(data))
	}
	if b.file != nil {
		err = errors.Join(err, b.file.Close())
	}
	return err
}

// mappings returns the files that are mapped into memory.
func (b *Binary) mappings() [][]byte {
	if b.file == nil {
		return b.debug.mapped
	}
	return append([][]byte{b.data}, b.debug.mapped...)
}

// File returns the open file, which is the one that was read even if its path
// has since been given to another. It is nil after FromMemory.
func (b *Binary) File() *os.File { return b.file }

// Release gives back the pages that reading has made resident. They return from
// the page cache on demand.
func (b *Binary) Release() {
	if b.closed.Load() {
		return
	}
	for _, data := range b.mappings() {
		_ = unix.Madvise(data, unix.MADV_DONTNEED) // only advice
	}
}

// Guard runs fn, which reads b on the calling goroutine. If the file has shrunk
// under its mapping, which otherwise kills the process with SIGBUS, it returns
// ErrTruncated.
func (b *Binary) Guard(fn func() error) (err error) {
	if b.closed.Load() {
		return fmt.Errorf("%s: %w", b.Path, os.ErrClosed)
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if r := recover(); isFault(r) {
			err = fmt.Errorf("%s: %w: it shrank while it was being read; try again", b.Path, ErrTruncated)
		} else if r != nil {
			panic(r)
		}
	}()
	return fn()
}

// isFault tells the panics of debug.SetPanicOnFault from those of bugs. A nil
// dereference carries no address.
func isFault(recovered any) bool {
	_, ok := recovered.(interface{ Addr() uintptr })
	return ok
}

// Warnings lists what could not be read, and what is missing as a result. DWARF
// is read on demand, so the list can grow.
func (b *Binary) Warnings() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.warnings)
}

func (b *Binary) warnf(format string, args ...any) {
	text := b.Path + ": " + fmt.Sprintf(format, args...)
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.warnings) < maxWarnings && !slices.Contains(b.warnings, text) {
		b.warnings = append(b.warnings, text)
	}
}
