package bpf

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/rlimit"
	"golang.org/x/sys/unix"
)

// Target tells the programs which process to measure and how its Go runtime is
// laid out.
type Target = SamplerTarget

// Load loads an object for a target, and fills objects, which is one of the
// generated structs.
func Load(spec *ebpf.CollectionSpec, target Target, objects any) error {
	if err := CheckPrivileges(); err != nil {
		return err
	}
	// This matters only before Linux 5.11, where a failure shows in the load.
	_ = rlimit.RemoveMemlock()
	offsets, err := kernelOffsets()
	if err != nil {
		return err
	}
	if err := errors.Join(spec.Variables["target"].Set(target), spec.Variables["kernel"].Set(offsets)); err != nil {
		return fmt.Errorf("configuring BPF program: %w", err)
	}
	return Explain("loading BPF program", spec.LoadAndAssign(objects, nil))
}

// HasCapability reports whether this process has one of the unix.CAP_ capabilities.
func HasCapability(capability int) bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err == nil && sets[capability/32].Effective&(1<<(capability%32)) != 0
}

// CheckPrivileges reports why this process may not load tracing programs.
func CheckPrivileges() error {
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
		return fmt.Errorf("measuring needs root (%w); run the command with sudo", os.ErrPermission)
	}
	return fmt.Errorf("root lacks %s here (%w); in a container, add them with --cap-add", strings.Join(missing, " and "), os.ErrPermission)
}

// CheckLockdown reports a kernel lockdown that forbids BPF to read memory.
func CheckLockdown() error {
	mode, _ := os.ReadFile("/sys/kernel/security/lockdown")
	if strings.Contains(string(mode), "[confidentiality]") {
		return errors.New("kernel lockdown is set to confidentiality, which forbids tracing; boot with lockdown=integrity")
	}
	return nil
}

// Explain adds the likely cause to the kernel's refusal of an action. It
// returns nil for nil.
func Explain(action string, err error) error {
	var verifier *ebpf.VerifierError
	switch {
	case err == nil:
		return nil
	case CheckLockdown() != nil:
		return fmt.Errorf("%s: %w", action, CheckLockdown())
	case errors.Is(err, ebpf.ErrNotSupported), errors.As(err, &verifier):
		return fmt.Errorf("%s: this kernel lacks a feature (see `probe doctor`): %w", action, err)
	case errors.Is(err, os.ErrPermission):
		return fmt.Errorf("%s: refused despite the capabilities, as by seccomp, a security module or a user namespace (see `probe doctor`): %w", action, err)
	}
	return fmt.Errorf("%s: %w", action, err)
}
