package access

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Getenv returns a variable as the user had it, also if sudo has dropped it. The user
// chose its value, so it may only name what is opened with the user's rights.
func (u User) Getenv(variable string) string {
	value, set := os.LookupEnv(variable)
	if !set && u.Credential != nil && !u.remote {
		value, _ = u.beforeSudo(variable)
	}
	return value
}

// beforeSudo returns a variable of the nearest ancestor that is sudo or belongs to
// the user. /proc/PID/environ keeps what a process was started with,
// so sudo's has what the user's shell had exported by then.
func (u User) beforeSudo(variable string) (value string, found bool) {
	const maxAncestors = 32
	pid := strconv.Itoa(os.Getppid())
	for range maxAncestors {
		status, err := os.ReadFile("/proc/" + pid + "/status")
		if err != nil {
			break
		}
		fields := map[string]string{}
		for line := range strings.Lines(string(status)) {
			if words := strings.Fields(line); len(words) > 1 {
				fields[words[0]] = words[1]
			}
		}
		if name := fields["Name:"]; name == "sudo" || name == "sudo-rs" || fields["Uid:"] == fmt.Sprint(u.Credential.Uid) {
			environment, _ := os.ReadFile("/proc/" + pid + "/environ")
			for entry := range strings.SplitSeq(string(environment), "\x00") {
				if value, found := strings.CutPrefix(entry, variable+"="); found {
					return value, true
				}
			}
			break
		}
		pid = fields["PPid:"]
	}
	return "", false
}

// systemDirs are those that distributions put in sudo's secure_path.
var systemDirs = []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin", "/snap/bin"}

// SearchPath returns the PATH for a program that is started as the user, and must
// not be used to find one that runs with other rights. Under sudo, which replaces
// PATH, it is the one that the user had. known is false if that cannot be found.
func (u User) SearchPath() (path string, known bool) {
	own := os.Getenv("PATH")
	if u.Credential == nil {
		return own, true
	}
	theirs, known := u.beforeSudo("PATH")
	if !known {
		return own, false
	}
	// What stands before the system's directories was put there on purpose, as by
	// `sudo env PATH=...`, and stays first.
	dirs := filepath.SplitList(own)
	at := slices.IndexFunc(dirs, func(dir string) bool { return slices.Contains(systemDirs, dir) })
	if at < 0 {
		at = len(dirs)
	}
	var merged []string
	for _, dir := range slices.Insert(dirs, at, filepath.SplitList(theirs)...) {
		if !slices.Contains(merged, dir) {
			merged = append(merged, dir)
		}
	}
	return strings.Join(merged, ":"), true
}

// ErrNotOnPath is LookPath's error for a name that no directory has.
var ErrNotOnPath = errors.New("no directory of PATH has it")

// LookPath finds a command in the directories of path as the user's shell would,
// and with the user's rights. A name with a slash is returned as it is.
func (u User) LookPath(name, path string) (file string, err error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	err = u.Do(func() error {
		failure := ErrNotOnPath
		for _, dir := range filepath.SplitList(path) {
			if !filepath.IsAbs(dir) {
				dir = "./" + dir
			}
			file = strings.TrimSuffix(dir, "/") + "/" + name
			if info, err := os.Stat(file); err != nil || info.IsDir() {
				continue
			}
			if unix.Access(file, unix.X_OK) == nil {
				return nil
			}
			failure = fmt.Errorf("%s is not executable: %w", file, fs.ErrPermission)
		}
		return failure
	})
	return file, err
}
