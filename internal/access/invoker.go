// Package access decides with whose rights probe acts. Root is for reading the
// target and loading BPF; files are opened as the person who ran the command.
// For the daemon it also identifies, authorises, limits and audits callers.
package access

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/internal/panics"
)

// User is someone on whose behalf probe opens files and starts programs.
type User struct {
	Name string
	Home string
	// Credential is nil when the user is the one that this process runs as.
	Credential *syscall.Credential
	// remote marks a daemon's caller, who did not start this process.
	remote bool
}

// Invoker returns the person who ran the command: under sudo the one who
// typed it, and otherwise the process's own user.
func Invoker() (User, error) {
	id := os.Getenv("SUDO_UID")
	if os.Geteuid() != 0 || id == "" || id == "0" {
		return self(), nil
	}
	uid, err := parseID(id)
	if err != nil {
		return User{}, fmt.Errorf("SUDO_UID: %w; unset it to act as root", err)
	}
	// sudo resets HOME to root's, so the home comes from the passwd entry.
	account, err := user.LookupId(id)
	if err != nil {
		return User{}, fmt.Errorf("looking up the user who ran sudo: %w; unset SUDO_UID to act as root", err)
	}
	credential := &syscall.Credential{Uid: uid}
	if credential.Gid, err = parseID(account.Gid); err != nil {
		return User{}, fmt.Errorf("group of %s: %w", account.Username, err)
	}
	groups, err := account.GroupIds()
	if err != nil {
		return User{}, fmt.Errorf("groups of %s: %w", account.Username, err)
	}
	for _, group := range groups {
		if gid, err := parseID(group); err == nil {
			credential.Groups = append(credential.Groups, gid)
		}
	}
	return User{Name: account.Username, Home: account.HomeDir, Credential: credential}, nil
}

// Self returns the user that the process runs as, also under sudo.
func Self() User {
	u := self()
	if account, err := user.LookupId(strconv.Itoa(os.Geteuid())); err == nil {
		u.Home = account.HomeDir // `sudo -E` leaves HOME the invoker's
	}
	return u
}

func self() User {
	u := User{Name: strconv.Itoa(os.Geteuid()), Home: os.Getenv("HOME")}
	if account, err := user.LookupId(u.Name); err == nil {
		u.Name = account.Username
		if u.Home == "" {
			u.Home = account.HomeDir
		}
	}
	return u
}

func parseID(text string) (uint32, error) {
	// To setresuid and setresgid, 2^32-1 means "leave unchanged".
	id, err := strconv.ParseUint(text, 10, 32)
	if err != nil || id == 1<<32-1 {
		return 0, fmt.Errorf("%q is not a user or group id", text)
	}
	return uint32(id), nil
}

// DataDir returns the user's XDG data directory.
func (u User) DataDir() string { return u.xdg("XDG_DATA_HOME", ".local/share") }

// ConfigDir returns the user's XDG configuration directory.
func (u User) ConfigDir() string { return u.xdg("XDG_CONFIG_HOME", ".config") }

func (u User) xdg(variable, fallback string) string {
	if dir := u.Getenv(variable); filepath.IsAbs(dir) {
		return dir
	}
	return filepath.Join(u.Home, fallback)
}

// Do runs fn with the user's rights and no capabilities. Those hold for the
// goroutine that runs fn and for threads that C code starts from it, but not
// for other goroutines. If fn panics, so does Do, where its caller can recover.
func (u User) Do(fn func() error) error {
	if u.Credential == nil {
		return fn()
	}
	var err error
	if failed := u.onOwnThread(func() error { err = fn(); return nil }); failed != nil {
		if caught, ok := errors.AsType[*panics.Error](failed); ok {
			panic(caught)
		}
		return failed
	}
	return err
}

func (u User) onOwnThread(fn func() error) error {
	done := make(chan error)
	go func() {
		// Linux keeps credentials for each thread. This one is never unlocked,
		// so the runtime destroys it with the goroutine.
		runtime.LockOSThread()
		if unix.Gettid() == os.Getpid() {
			// The main thread cannot be destroyed, and it is the one that /proc/self
			// describes. Holding it here makes the next goroutine take another.
			defer runtime.UnlockOSThread()
			done <- u.onOwnThread(fn)
			return
		}
		if err := u.setThreadCredentials(); err != nil {
			done <- fmt.Errorf("acting as %s: %w", u.Name, err)
			return
		}
		done <- panics.Catch(fn)
	}()
	return <-done
}

// setThreadCredentials changes the calling thread alone. The syscall package's wrappers
// would change every thread, as POSIX demands.
func (u User) setThreadCredentials() error {
	c := u.Credential
	uid, gid := uintptr(c.Uid), uintptr(c.Gid)
	// Whoever is a thread's real or saved user may stop or kill its whole process.
	// So a daemon's caller becomes only the effective user.
	owner := uid
	if u.remote {
		owner = uintptr(os.Getuid())
	}
	if _, _, errno := unix.RawSyscall(unix.SYS_SETGROUPS, uintptr(len(c.Groups)), uintptr(unsafe.Pointer(unsafe.SliceData(c.Groups))), 0); errno != 0 {
		return os.NewSyscallError("setgroups", errno)
	}
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESGID, gid, gid, gid); errno != 0 {
		return os.NewSyscallError("setresgid", errno)
	}
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, owner, uid, owner); errno != 0 {
		return os.NewSyscallError("setresuid", errno)
	}
	// setresuid keeps capabilities while any uid is root, or under SECBIT_NO_SETUID_FIXUP.
	var none [2]unix.CapUserData
	return os.NewSyscallError("capset", unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]))
}

// nogroup is the group of a user who has no account.
const nogroup = 65534

// OwnerOf returns the user who owns a file. Whoever can write source can run
// programs through its analysis, so the daemon analyses it as that user.
func OwnerOf(path string) (User, error) {
	info, err := os.Stat(path)
	if err != nil {
		return User{}, err
	}
	st := info.Sys().(*syscall.Stat_t)
	if int(st.Uid) == os.Geteuid() || os.Geteuid() != 0 {
		return Self(), nil
	}
	u := User{Name: strconv.Itoa(int(st.Uid)), Home: "/nonexistent", Credential: &syscall.Credential{Uid: st.Uid, Gid: nogroup}}
	if account, err := user.LookupId(u.Name); err == nil {
		u.Name, u.Home = account.Username, account.HomeDir
		u.Credential.Gid, err = parseID(account.Gid)
		return u, err
	}
	return u, nil
}
