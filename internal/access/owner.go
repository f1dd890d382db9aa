package access

import (
	"os"
	"os/user"
	"strconv"
	"syscall"
)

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
