package access

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

const (
	maxAuditBytes = 16 << 20
	// oldAuditFiles are kept, as PATH.1 (the newest) and so on.
	oldAuditFiles = 4
	// JSON may spend six bytes on one, so these keep a line under 16 KiB.
	maxAuditRequest = 1024
	maxAuditText    = 256
)

// Record is a line of the audit log.
type Record struct {
	Time      time.Time `json:"time"`
	Identity  string    `json:"identity"`
	CallerPID int       `json:"caller_pid,omitempty"`
	Address   string    `json:"address,omitempty"`
	Operation string    `json:"operation"`
	// Request is written as a string of its first bytes if it is long.
	Request any    `json:"request,omitempty"`
	Outcome string `json:"outcome"`
	Error   string `json:"error,omitempty"`
	// Service and PID are what the call reached.
	Service string `json:"service,omitempty"`
	PID     int    `json:"pid,omitempty"`
}

// Audit is a log of who asked the daemon for what. It is safe for concurrent use.
type Audit struct {
	path     string
	user     User
	maxBytes int64

	mu sync.Mutex
}

// OpenAudit checks that the user can write a log at path, and creates it if need be.
func OpenAudit(path string, user User) (*Audit, error) {
	a := &Audit{path: path, user: user, maxBytes: maxAuditBytes}
	if err := user.Do(func() error { return os.MkdirAll(filepath.Dir(path), 0o700) }); err != nil {
		return nil, fmt.Errorf("audit log %s: %w", path, err)
	}
	if err := a.append(nil); err != nil {
		return nil, fmt.Errorf("audit log %s: %w", path, err)
	}
	return a, nil
}

// Write adds a record of something that a caller did. If it cannot, its error
// has the whole line.
func (a *Audit) Write(c Caller, r Record) error {
	r.Time, r.Identity, r.CallerPID, r.Address = time.Now().UTC(), c.Name, c.PID, c.Address
	for _, text := range []*string{&r.Identity, &r.Operation, &r.Error, &r.Service} {
		*text = shorten(*text, maxAuditText)
	}
	if request, err := json.Marshal(r.Request); err != nil || len(request) > maxAuditRequest {
		r.Request = shorten(string(request), maxAuditRequest)
	}
	line, err := json.Marshal(r)
	if err == nil {
		err = a.append(append(line, '\n'))
	}
	if err != nil {
		return fmt.Errorf("audit log %s: %w; it lacks this line: %s", a.path, err, line)
	}
	return nil
}

func shorten(text string, most int) string {
	if len(text) > most {
		return text[:most] + "…"
	}
	return text
}

// append opens the file each time, so that it may be moved away at any moment.
func (a *Audit) append(line []byte) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.user.Do(func() error {
		var rotateErr error
		if info, err := os.Lstat(a.path); err == nil && info.Mode().IsRegular() && info.Size()+int64(len(line)) > a.maxBytes {
			rotateErr = a.rotate()
		}
		f, err := os.OpenFile(a.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0o600)
		if err != nil {
			return err
		}
		defer f.Close()
		info, err := f.Stat()
		switch {
		case err != nil:
			return err
		case !info.Mode().IsRegular():
			return errors.New("not a regular file")
		case info.Mode().Perm() != 0o600:
			if err := f.Chmod(0o600); err != nil {
				return err
			}
		}
		if _, err = f.Write(line); err != nil {
			_ = f.Truncate(info.Size()) // half a line would spoil the next
		}
		return errors.Join(rotateErr, err)
	})
}

func (a *Audit) rotate() error {
	for n := oldAuditFiles; n > 1; n-- {
		if err := os.Rename(fmt.Sprint(a.path, ".", n-1), fmt.Sprint(a.path, ".", n)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return os.Rename(a.path, a.path+".1")
}
