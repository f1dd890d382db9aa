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
	n, _, errno := unix.Syscall6(unix.SYS_PROCESS_VM_READV, uintptr(p.PID),
		uintptr(unsafe.Pointer(&local)), 1, uintptr(unsafe.Pointer(&ranges[0])), uintptr(len(ranges)), 0)
	switch errno {
	case 0:
		return int(n), nil
	case unix.EFAULT:
		return 0, nil
	case unix.ESRCH:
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
	valid  []int // for each range, the offset in buf up to which it was read
	parts  []part
	buf    []byte
	size   int
}

type part struct{ inRange, start, end int }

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
			return b.addPart(n)
		}
	}
	b.ranges = append(b.ranges, unix.RemoteIovec{Base: uintptr(addr), Len: n})
	return b.addPart(n)
}

func (b *Batch) addPart(n int) int {
	b.parts = append(b.parts, part{len(b.ranges) - 1, b.size, b.size + n})
	b.size += n
	return len(b.parts) - 1
}

// Read reads all that was added. An unmapped range is no error: it only makes
// Bytes return nil.
func (b *Batch) Read(p *Process) error {
	if cap(b.buf) < b.size {
		b.buf = make([]byte, b.size)
	}
	b.valid = b.valid[:0]
	for start := 0; len(b.valid) < len(b.ranges); {
		ranges := b.ranges[len(b.valid):]
		ranges = ranges[:min(len(ranges), maxRanges)]
		n, err := p.readv(b.buf[start:b.size], ranges)
		if err != nil {
			return err
		}
		readTo := start + n
		for _, r := range ranges {
			start += r.Len
			b.valid = append(b.valid, min(start, readTo))
			if start > readTo {
				break // the kernel stopped in this range; go on after it
			}
		}
	}
	return nil
}

// Bytes returns what Read found for one Add, or nil if it was not mapped. The
// result lasts until the next Read.
func (b *Batch) Bytes(i int) []byte {
	p := b.parts[i]
	if p.end > b.valid[p.inRange] {
		return nil
	}
	return b.buf[p.start:p.end]
}
