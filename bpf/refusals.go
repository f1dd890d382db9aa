package bpf

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/features"
	"github.com/cilium/ebpf/rlimit"
	"golang.org/x/sys/unix"

	"github.com/probe/probe/internal/advice"
)

// HasCapability reports whether this process has one of the unix.CAP_ capabilities.
func HasCapability(capability int) bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err == nil && sets[capability/32].Effective&(1<<(capability%32)) != 0
}

// CheckPrivileges reports why this process may not load tracing programs.
func CheckPrivileges() error {
	// Every load begins here, so this is where the limit is lifted. If it cannot be, Explain says so
	// when a load fails.
	_ = CheckMemlock()
	if HasCapability(unix.CAP_SYS_ADMIN) {
		return nil
	}
	var missing []string
	if !HasCapability(unix.CAP_BPF) {
		missing = append(missing, "CAP_BPF")
	}
	if !HasCapability(unix.CAP_PERFMON) {
		missing = append(missing, "CAP_PERFMON")
	}
	switch {
	case len(missing) == 0:
		return nil
	case os.Geteuid() != 0:
		return advice.Errorf("measuring needs root (%w); %v", os.ErrPermission, advice.Privileges)
	}
	return fmt.Errorf("root lacks %s here (%w); in a container, add them with --cap-add", strings.Join(missing, " and "), os.ErrPermission)
}

// CheckMemlock lifts the limit on locked memory as far as it may, and reports a
// limit that still applies to BPF. None does from Linux 5.11.
func CheckMemlock() error { return liftMemlock() }

var liftMemlock = sync.OnceValue(func() error {
	var limit unix.Rlimit
	if rlimit.RemoveMemlock() == nil || unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) != nil {
		return nil
	}
	limit.Cur = limit.Max
	_ = unix.Setrlimit(unix.RLIMIT_MEMLOCK, &limit)
	return fmt.Errorf("this kernel counts BPF against the memlock limit, which is %d KiB; raise it (ulimit -l, --ulimit memlock=-1) or add CAP_SYS_RESOURCE", limit.Max>>10)
})

// CheckLockdown reports a kernel lockdown that forbids BPF to read memory.
func CheckLockdown() error {
	mode, err := os.ReadFile("/sys/kernel/security/lockdown")
	// A container seldom has that file. There lockdown shows by its effect: it disables
	// bpf_probe_read_kernel, and leaves bpf_probe_read_user, which came in the same release.
	helper := func(fn asm.BuiltinFunc) error { return features.HaveProgramHelper(ebpf.RawTracepoint, fn) }
	if strings.Contains(string(mode), "[confidentiality]") ||
		err != nil && errors.Is(helper(asm.FnProbeReadKernel), ebpf.ErrNotSupported) && helper(asm.FnProbeReadUser) == nil {
		return errors.New("kernel lockdown is set to confidentiality, which forbids tracing; boot with lockdown=integrity")
	}
	return nil
}

// checkParanoia reports the setting with which Debian's and Ubuntu's kernels
// keep perf events from CAP_PERFMON.
func checkParanoia() error {
	text, _ := os.ReadFile("/proc/sys/kernel/perf_event_paranoid")
	if level, _ := strconv.Atoi(strings.TrimSpace(string(text))); level > 2 && !HasCapability(unix.CAP_SYS_ADMIN) {
		return fmt.Errorf("kernel.perf_event_paranoid is %d, at which perf events need CAP_SYS_ADMIN; add that, or set it to 2", level)
	}
	return nil
}

// Explain adds the likely cause to the kernel's refusal of an action. It
// returns nil for nil.
func Explain(action string, err error) error {
	if err == nil {
		return nil
	}
	var verifier *ebpf.VerifierError
	// The bpf system call refuses with EPERM, and perf_event_open with EACCES.
	switch {
	case shortage(err) != nil:
		return fmt.Errorf("%s: %w", action, shortage(err))
	case CheckLockdown() != nil:
		return fmt.Errorf("%s: %w", action, CheckLockdown())
	case errors.Is(err, unix.EPERM) && CheckMemlock() != nil:
		return fmt.Errorf("%s: %w", action, CheckMemlock())
	case errors.Is(err, ebpf.ErrNotSupported), errors.As(err, &verifier) && !errors.Is(err, unix.EPERM):
		return advice.Errorf("%s: this kernel lacks a feature (see %v): %w", action, advice.Doctor, err)
	case errors.Is(err, unix.EACCES) && checkParanoia() != nil:
		return fmt.Errorf("%s: %w", action, checkParanoia())
	case errors.Is(err, unix.EACCES) && !HasCapability(unix.CAP_SYS_ADMIN):
		return fmt.Errorf("%s: this kernel wants CAP_SYS_ADMIN for that (%w); in a container, add it with --cap-add", action, os.ErrPermission)
	case errors.Is(err, os.ErrPermission):
		return advice.Errorf("%s: refused despite the capabilities, as by seccomp, a security module or a user namespace (see %v): %w", action, advice.Doctor, err)
	}
	return fmt.Errorf("%s: %w", action, err)
}
