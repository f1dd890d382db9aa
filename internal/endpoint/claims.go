package endpoint

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/internal/process"
)

// claimDir has a file for each process whose requests are being counted for some store. Each
// monitor, in any probe process, writes there which requests it has stored. So measurements that
// overlap store each request once.
const claimDir = "/run/probe/requests"

// maxClaims bounds a file. The oldest claims are dropped, since no period reaches back to them.
const maxClaims = 1024

// Two bytes of a file serve as locks. Every monitor that uses the file holds a shared lock on the
// first, and the one that is changing it holds the second. The kernel drops the locks of a process
// that dies.
const inUse, changing = 0, 1

// interval is the time after From and up to To, in CLOCK_MONOTONIC.
type interval struct{ From, To int64 }

// claim covers the requests that ended in an interval, and began at Since or later.
type claim struct {
	Ended interval
	Since int64
}

type claimList []claim

func (l claimList) cover(start, end int64) bool {
	return slices.ContainsFunc(l, func(c claim) bool { return c.Since <= start && c.Ended.From < end && end <= c.Ended.To })
}

// gapsIn returns the parts of an interval that nobody has claimed, in order. If there is
// none, it returns an empty one at the end.
func (l claimList) gapsIn(whole interval) (parts []interval) {
	from := whole.From
	for _, c := range slices.SortedFunc(slices.Values(l), func(a, b claim) int { return cmp.Compare(a.Ended.From, b.Ended.From) }) {
		if to := min(c.Ended.From, whole.To); to > from {
			parts = append(parts, interval{from, to})
		}
		from = min(max(from, c.Ended.To), whole.To)
	}
	if from < whole.To || len(parts) == 0 {
		parts = append(parts, interval{from, whole.To})
	}
	return parts
}

// claims is one monitor's handle on a file. A nil one sees no other monitor.
type claims struct{ file *os.File }

func openClaims(p *process.Process, store string) (*claims, error) {
	ns, err := p.Namespace()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(claimDir, 0o755); err != nil {
		return nil, err
	}
	removeUnusedClaims()
	hash := sha256.Sum256([]byte(store))
	path := filepath.Join(claimDir, fmt.Sprintf("%d-%d-%d-%x", ns.Ino, ns.PID, p.StartTime, hash[:8]))
	for range 100 {
		file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			return nil, err
		}
		if lockByte(file, unix.F_RDLCK, inUse) == nil && isLinked(file) {
			return &claims{file: file}, nil
		}
		file.Close()
		time.Sleep(time.Millisecond)
	}
	return nil, errors.New(path + " stays locked")
}

// claim takes what is unclaimed of an interval, for requests that began at since or later, and
// returns the earlier claims on it. If the file cannot be used it returns none, because storing a
// request twice is better than losing it.
func (c *claims) claim(period interval, since int64) claimList {
	if c == nil || period.From == period.To {
		return nil
	}
	// The lock is held for microseconds, unless its holder has been stopped.
	for deadline := time.Now().Add(time.Second); lockByte(c.file, unix.F_WRLCK, changing) != nil; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			return nil
		}
	}
	defer func() { _ = lockByte(c.file, unix.F_UNLCK, changing) }()
	size := binary.Size(claim{})
	content, _ := io.ReadAll(io.NewSectionReader(c.file, 0, int64(maxClaims*size)))
	all := make(claimList, len(content)/size)
	_, _ = binary.Decode(content, binary.NativeEndian, all)
	earlier := slices.DeleteFunc(slices.Clone(all), func(c claim) bool { return c.Ended.To <= period.From || c.Ended.From >= period.To })

	if i := slices.IndexFunc(all, func(old claim) bool { return old.Since == since && old.Ended.To == period.From }); i >= 0 {
		all[i].Ended.To = period.To
	} else {
		all = append(all[max(len(all)+1-maxClaims, 0):], claim{period, since})
	}
	if content, err := binary.Append(nil, binary.NativeEndian, all); err == nil {
		_, _ = c.file.WriteAt(content, 0)
	}
	return earlier
}

// shared reports whether another monitor has the file open.
func (c *claims) shared() bool {
	holder := unix.Flock_t{Type: unix.F_WRLCK, Start: inUse, Len: 1}
	return c != nil && unix.FcntlFlock(c.file.Fd(), unix.F_OFD_GETLK, &holder) == nil && holder.Type != unix.F_UNLCK
}

func (c *claims) close() {
	if c != nil {
		c.file.Close()
		removeUnusedClaims()
	}
}

func removeUnusedClaims() {
	entries, _ := os.ReadDir(claimDir)
	for _, entry := range entries {
		path := filepath.Join(claimDir, entry.Name())
		if file, err := os.OpenFile(path, os.O_RDWR, 0); err == nil {
			if lockByte(file, unix.F_WRLCK, inUse) == nil && isLinked(file) {
				_ = os.Remove(path)
			}
			file.Close()
		}
	}
}

func lockByte(file *os.File, kind int16, at int64) error {
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Start: at, Len: 1})
}

func isLinked(file *os.File) bool {
	var st unix.Stat_t
	return unix.Fstat(int(file.Fd()), &st) == nil && st.Nlink > 0
}
