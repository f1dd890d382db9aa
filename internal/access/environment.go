package access

import (
	"fmt"
	"os"
	"strconv"
	"strings"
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
