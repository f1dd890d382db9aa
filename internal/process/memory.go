package process

import (
	"encoding/binary"
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ErrUnmapped means that an address is not readable in the process.
var ErrUnmapped = errors.New("address is not mapped")

// Read fills buf from the process's memory, while the process keeps running.
func (p *Process) Read(addr Addr, buf []byte) error {
	n, err := p.readv(buf, []unix.RemoteIovec{{Base: uintptr(addr), Len: len(buf)}})
	if err == nil && n < len(buf) {
		return fmt.Errorf("%d bytes at %#x in pid %d: %w", len(buf), addr, p.PID, ErrUnmapped)
	}
	return err
}

// ReadWord returns the 64-bit word at addr.
func (p *Process) ReadWord(addr Addr) (uint64, error) {
	var word [8]byte
	err := p.Read(addr, word[:])
	return binary.LittleEndian.Uint64(word[:]), err
}

// readv returns how many bytes it read before the first unmapped one.
func (p *Process) readv(buf []byte, ranges []unix.RemoteIovec) (int, error) {
	if len(buf) == 0 {
		return 0, nil
	}
	local := unix.Iovec{Base: &buf[0]}
	local.SetLen(len(buf))
	thread := p.reader.Load()
	// An ordinary system call would wake the runtime's monitor thread, which
	// costs more than a typical read.
	n, _, errno := unix.RawSyscall6(unix.SYS_PROCESS_VM_READV, uintptr(thread),
		uintptr(unsafe.Pointer(&local)), 1, uintptr(unsafe.Pointer(&ranges[0])), uintptr(len(ranges)), 0)
	switch errno {
	case 0:
		return int(n), nil
	case unix.EFAULT:
		return 0, nil
	case unix.ESRCH:
		if other := int64(p.Thread()); other != thread && p.Alive() {
			p.reader.Store(other)
			return p.readv(buf, ranges)
		}
		return 0, fmt.Errorf("pid %d: %w", p.PID, ErrGone)
	}
	return 0, describe(p.PID, errno)
}

const (
	// maxRanges is the kernel's limit on one process_vm_readv (UIO_MAXIOV).
	maxRanges = 1024
	// maxGap is the widest gap that is cheaper to copy than to skip: the kernel
	// pins each range's pages anew. It is under a page, so that a merged range
	// touches no page that its parts do not.
	maxGap = 2048
)

// Batch reads many ranges with few system calls. They are read in the order in
// which they were added. A Batch is reusable, and its zero value is ready.
type Batch struct {
	ranges []unix.RemoteIovec
	parts  []part
	buf    []byte
	size   int
}

// part is what one Add asked for.
type part struct {
	addr       Addr
	inRange    int // an index of ranges
	start, end int // in buf
	mapped     bool
}

// Reset empties the batch.
func (b *Batch) Reset() {
	b.ranges, b.parts, b.size = b.ranges[:0], b.parts[:0], 0
}

// Add asks for n bytes at addr, and returns the number to give to Bytes.
func (b *Batch) Add(addr Addr, n int) int {
	if last := len(b.ranges) - 1; last >= 0 {
		r := &b.ranges[last]
		if gap := uintptr(addr) - (r.Base + uintptr(r.Len)); gap <= maxGap {
			r.Len += int(gap) + n
			b.size += int(gap)
			return b.addPart(addr, n)
		}
	}
	b.ranges = append(b.ranges, unix.RemoteIovec{Base: uintptr(addr), Len: n})
	return b.addPart(addr, n)
}

func (b *Batch) addPart(addr Addr, n int) int {
	b.parts = append(b.parts, part{addr: addr, inRange: len(b.ranges) - 1, start: b.size, end: b.size + n})
	b.size += n
	return len(b.parts) - 1
}

// Read reads all that was added. An unmapped range is no error: it only makes
// Bytes return nil.
func (b *Batch) Read(p *Process) error {
	if cap(b.buf) < b.size {
		b.buf = make([]byte, b.size)
	}
	// The kernel stops at the first unmapped byte, so each call starts at a part,
	// which may be in the middle of a range.
	for parts := b.parts; len(parts) > 0; {
		first := parts[0]
		limit := min(first.inRange+maxRanges, len(b.ranges))
		ranges := b.ranges[first.inRange:limit]
		whole := ranges[0]
		ranges[0] = unix.RemoteIovec{Base: uintptr(first.addr), Len: whole.Len - int(uintptr(first.addr)-whole.Base)}
		n, err := p.readv(b.buf[first.start:b.size], ranges)
		ranges[0] = whole
		if err != nil {
			return err
		}
		for readTo := first.start + n; len(parts) > 0 && parts[0].inRange < limit && parts[0].start <= readTo; {
			mapped := parts[0].end <= readTo
			parts[0].mapped, parts = mapped, parts[1:]
			if !mapped {
				break
			}
		}
	}
	return nil
}

// Bytes returns what Read found for one Add, or nil if it was not mapped. The
// result lasts until the next Read.
func (b *Batch) Bytes(i int) []byte {
	p := b.parts[i]
	if !p.mapped {
		return nil
	}
	return b.buf[p.start:p.end]
}
