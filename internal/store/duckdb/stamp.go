package duckdb

import (
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/probe/probe/internal/store"
)

// A file's time moves in steps of the kernel's tick, or on some file systems of whole
// seconds. A write in the same step as the last would not show.
const fineStep, coarseStep = 20 * time.Millisecond, 2 * time.Second

// Stamp returns the state of the file. It is empty during a write, and just after one.
func (s *Store) Stamp() (stamp store.Stamp) {
	_ = s.opts.As(func() error {
		now := time.Now()
		path, _, err := locate(s.opts.Path)
		if err != nil || s.hasSpool() {
			return err
		}
		// A commit is in the log before it is in the file, so the log is looked at first.
		if _, err := os.Lstat(path + logSuffix); !os.IsNotExist(err) {
			return err
		}
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		if age := now.Sub(info.ModTime()); age > coarseStep || age > fineStep && info.ModTime().Nanosecond() != 0 {
			stamp = stampOf(info)
		}
		return nil
	})
	return stamp
}

func stampOf(file fs.FileInfo) store.Stamp {
	id := file.Sys().(*syscall.Stat_t)
	return store.Stamp(fmt.Sprint(id.Dev, id.Ino, file.Size(), file.ModTime().UnixNano()))
}

func unchanged(a, b fs.FileInfo) bool { return stampOf(a) == stampOf(b) }
