package uprobe

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/internal/process"
)

// budgetDir has a file for each target that is being probed. Sessions in any
// probe process lock one record in it each, and publish their costs there. The
// kernel drops the lock of a process that dies.
const budgetDir = "/run/probe/targets"

// ErrTooManySessions is the refusal of a session past MaxSessions.
var ErrTooManySessions = fmt.Errorf("%d sessions already probe this process, which is the limit; wait for one to end", MaxSessions)

// The first MaxSessions slots are for sessions, and the rest for allowances.
const (
	maxAllowances = 4
	numSlots      = MaxSessions + maxAllowances
)

// A running session changes its record at every check of the budget. The rates in a record
// that has not changed for staleAfter are ignored. Its session is stopped, and keeps its
// slot but has lost its probes, so the others must not wait for it to drop a function.
const staleAfter = heartbeatTimeout + keeperGrace

var recordSize = int64(binary.Size(spending{}))

// A budgetSlot is the record that one session holds in its target's file. The zero value has no
// file, and sees no other session.
type budgetSlot struct {
	file  *os.File
	index int
	base  time.Duration // what earlier holders of the record spent
	// seen has each record as it was last read, and changed says since when it has been so.
	seen    [numSlots]spending
	changed [numSlots]time.Time
}

func claimSlot(p *process.Process) (budgetSlot, error) {
	return claimSlotAmong(p, 0, MaxSessions, ErrTooManySessions)
}

func claimSlotAmong(p *process.Process, first, end int, errFull error) (budgetSlot, error) {
	ns, err := p.Namespace()
	if err != nil {
		return budgetSlot{}, err
	}
	if err := os.MkdirAll(budgetDir, 0o755); err != nil {
		return budgetSlot{}, err
	}
	removeUnusedFiles()
	path := filepath.Join(budgetDir, fmt.Sprintf("%d-%d-%d", ns.Ino, ns.PID, p.StartTime))
	for range 100 {
		file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			return budgetSlot{}, err
		}
		// While this is held, removeUnusedFiles leaves the file alone.
		var st unix.Stat_t
		if lock(file, unix.F_RDLCK, numSlots, 1) != nil || unix.Fstat(int(file.Fd()), &st) != nil || st.Nlink == 0 {
			file.Close()
			time.Sleep(time.Millisecond)
			continue
		}
		for i := first; i < end; i++ {
			if lock(file, unix.F_WRLCK, i, 1) == nil {
				s := budgetSlot{file: file, index: i}
				s.base = s.read()[i].Total
				return s, nil
			}
		}
		file.Close()
		return budgetSlot{}, errFull
	}
	return budgetSlot{}, errors.New(path + " stays locked")
}

// lock locks n records without waiting. The lock belongs to the open file, so
// it also excludes other sessions of this process.
func lock(file *os.File, kind int16, first, n int) error {
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Start: int64(first) * recordSize, Len: int64(n) * recordSize})
}

// removeUnusedFiles deletes the files in which nobody holds a lock.
func removeUnusedFiles() {
	entries, _ := os.ReadDir(budgetDir)
	for _, entry := range entries {
		path := filepath.Join(budgetDir, entry.Name())
		if file, err := os.OpenFile(path, os.O_RDWR, 0); err == nil {
			var st unix.Stat_t
			if lock(file, unix.F_WRLCK, 0, numSlots+1) == nil && unix.Fstat(int(file.Fd()), &st) == nil && st.Nlink > 0 {
				_ = os.Remove(path)
			}
			file.Close()
		}
	}
}

// publish publishes this session's spending, and returns that of every slot.
func (s *budgetSlot) publish(mine spending) *[numSlots]spending {
	mine.Total += s.base
	all := s.read()
	all[s.index] = mine
	if record, err := binary.Append(nil, binary.NativeEndian, mine); err == nil && s.file != nil {
		// If this fails, each session still keeps within the budget by itself.
		_, _ = s.file.WriteAt(record, int64(s.index)*recordSize)
	}
	return all
}

func (s *budgetSlot) read() *[numSlots]spending {
	var all [numSlots]spending
	if s.file == nil {
		return &all
	}
	records := make([]byte, numSlots*recordSize)
	_, _ = s.file.ReadAt(records, 0) // records past the end of the file are zero
	_, _ = binary.Decode(records, binary.NativeEndian, &all)
	for i := range all {
		if all[i] != s.seen[i] {
			s.seen[i], s.changed[i] = all[i], time.Now()
		} else if time.Since(s.changed[i]) > staleAfter {
			all[i].Rate, all[i].Costliest = 0, 0
		}
		holder := unix.Flock_t{Type: unix.F_WRLCK, Start: int64(i) * recordSize, Len: recordSize}
		if all[i].Rate > 0 && unix.FcntlFlock(s.file.Fd(), unix.F_OFD_GETLK, &holder) == nil && holder.Type == unix.F_UNLCK {
			all[i].Rate, all[i].Costliest = 0, 0 // its session has ended
		}
	}
	return &all
}

func (s *budgetSlot) release() {
	if s.file != nil {
		s.file.Close()
		removeUnusedFiles()
	}
}
