package dwarf

import (
	"errors"
	"fmt"
	"os"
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
	maxFileSize = 8 << 30
	maxWarnings = 16
)

// Binary is an executable or a shared library, mapped into memory. Its methods
// are safe for concurrent use, up to Close.
type Binary struct {
	Path     string
	BuildID  string  // 32 hex digits that differ if code, offsets or debug data do
	Arch     string  // "amd64" or "arm64"
	HasDWARF bool    // the sections are there; DWARF tells whether they decode
	Go       *GoInfo // nil unless this is a Go program

	file   *os.File
	data   []byte
	closed atomic.Bool

	elf         elfFile
	relocations []relocation // sorted by address
	pclntab     *pclntab     // nil if absent or unreadable
	layout      Layout

	funcs   []Func
	aliases map[string]Addr // further names of native functions
	lookups atomic.Int64
	byName  func() []int32 // indexes of funcs

	dwarf      func() (*debugInfo, error)
	units      func() []unitRange
	debugItems atomic.Int64

	mu       sync.Mutex
	warnings []string
}

// Open reads the executable or shared library at path.
func Open(path string) (*Binary, error) {
	// Opening a device can have effects, so look first. O_NONBLOCK covers a
	// FIFO that is put there between the look and the open.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s: %w", path, errNotRegular)
	}
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	return New(f, path)
}

var errNotRegular = fmt.Errorf("%w; give the path of an executable", ErrNotRegular)

// New is Open for a file that is already open, which it owns from then on, even
// if it fails. The path is for messages.
func New(f *os.File, path string) (*Binary, error) {
	b := &Binary{Path: path, file: f}
	if err := b.mapFile(); err != nil {
		_ = f.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if err := b.Guard(b.load); err != nil {
		_ = b.Close()
		return nil, err
	}
	return b, nil
}

func (b *Binary) mapFile() error {
	info, err := b.file.Stat()
	switch {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return errNotRegular
	case info.Size() == 0:
		return fmt.Errorf("%w: the file is empty", ErrNotELF)
	case info.Size() > maxFileSize:
		return fmt.Errorf("%w: %d bytes, and the limit is %d GiB", ErrTooLarge, info.Size(), maxFileSize>>30)
	}
	b.data, err = unix.Mmap(int(b.file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_PRIVATE)
	if err != nil {
		return fmt.Errorf("mapping the file into memory: %w", err)
	}
	return nil
}

func (b *Binary) load() error {
	b.byName = sync.OnceValue(b.sortByName)
	b.dwarf = sync.OnceValues(b.loadDWARF)
	b.units = sync.OnceValue(b.indexUnits)
	for _, step := range []func() error{b.readELF, b.readRelocations, b.readFuncs} {
		if err := step(); err != nil {
			return fmt.Errorf("%s: %w", b.Path, err)
		}
	}
	b.BuildID = b.identify()
	return nil
}

// Close unmaps and closes the file. Strings, and the Func values that hold
// them, stay valid. Byte slices and DWARF data do not, and no method that reads
// the file may be running or be called afterwards.
func (b *Binary) Close() error {
	if b.closed.Swap(true) {
		return nil
	}
	return errors.Join(unix.Munmap(b.data), b.file.Close())
}

// File returns the open file, which is the one that was read even if its path
// has since been given to another.
func (b *Binary) File() *os.File { return b.file }

// Release gives back the pages that reading has made resident. They return from
// the page cache on demand.
func (b *Binary) Release() {
	if !b.closed.Load() {
		_ = unix.Madvise(b.data, unix.MADV_DONTNEED) // only advice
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
