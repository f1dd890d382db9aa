package process

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// NoOwner is the owner of a process that belongs to no single user.
const NoOwner = -1

// Owner returns the uid under which every thread of the process runs, or else NoOwner.
// That excludes a process that holds, or has held, more than its user's rights,
// since its memory may have secrets that are not the user's.
func (p *Process) Owner() int {
	threads, err := os.ReadDir(procFile(p.PID, "task"))
	if err != nil {
		return NoOwner
	}
	first, err := readCredentials(p.file("status"))
	if err != nil || first.uid == NoOwner || first.gid == NoOwner || first.hasCapabilities && first.uid != 0 {
		return NoOwner
	}
	// Linux keeps credentials for each thread.
	for _, thread := range threads {
		r, err := readCredentials(procFile(p.PID, "task/"+thread.Name()+"/status"))
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH) {
			continue
		}
		if err != nil || r.uid != first.uid || r.gid != first.gid || r.hasCapabilities && r.uid != 0 {
			return NoOwner
		}
	}
	// The files of a process that is not dumpable belong to root; see proc_pid(5).
	var st syscall.Stat_t
	if err := syscall.Stat(p.file("status"), &st); err != nil || int(st.Uid) != first.uid || !p.Alive() {
		return NoOwner
	}
	return first.uid
}

// credentials are those of one thread. An id is NoOwner unless its real,
// effective, saved and file-system values agree.
type credentials struct {
	uid, gid        int
	hasCapabilities bool
}

func readCredentials(statusFile string) (credentials, error) {
	status, err := readStatus(statusFile)
	permitted, listed := status["CapPrm"]
	return credentials{commonID(status["Uid"]), commonID(status["Gid"]), !listed || strings.Trim(permitted, "0") != ""}, err
}

func commonID(list string) int {
	if ids := slices.Compact(strings.Fields(list)); len(ids) == 1 {
		if id, err := strconv.Atoi(ids[0]); err == nil {
			return id
		}
	}
	return NoOwner
}
